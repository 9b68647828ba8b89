package gitops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"skeg.dev/skeg/internal/forge"
	"skeg.dev/skeg/internal/git"
	"skeg.dev/skeg/internal/imageyaml"
)

const (
	maxCheckouts = 3
	// gitTimeout bounds each exchange with a server.
	gitTimeout = time.Minute
	// historyDepth is how many commits are searched for one that an earlier process has made.
	historyDepth = 50
)

// checkout is one branch, for the time of one batch. Its files are fetched only if a job needs them.
type checkout struct {
	writer   *Writer
	target   *target
	remote   *git.Remote
	branches git.Branches
	branch   string

	snapshot *git.Snapshot
	// tree has the snapshot's files with no edits.
	tree     *imageyaml.Tree
	depth    int
	fetchErr error
	// inMemory is true once this checkout counts towards maxCheckouts.
	inMemory bool
	forge    forge.Forge
	sharing  *sharing
}

// openCheckout lists the branches. A server that does not answer that takes none of the maxCheckouts from the others.
func (w *Writer) openCheckout(ctx context.Context, t *target) (*checkout, error) {
	remote, err := t.open()
	if err != nil {
		return nil, err
	}
	c := &checkout{writer: w, target: t, remote: remote}
	if err := c.refresh(ctx); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *checkout) close() {
	c.remote.Close()
	if c.inMemory {
		c.writer.checkouts.Release(1)
	}
}

// refresh reads the heads of the branches again, and drops what was fetched.
func (c *checkout) refresh(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	c.snapshot, c.tree, c.sharing, c.depth, c.fetchErr = nil, nil, nil, 0, nil
	if c.branches, err = c.remote.Branches(ctx); err != nil {
		return err
	}
	if c.branch = cmp.Or(c.target.branch, c.branches.Default); c.head() == "" {
		return fmt.Errorf("%s: %w: %q; set skeg.dev/git-branch", c.target.remote, git.ErrNoBranch, c.branch)
	}
	return nil
}

func (c *checkout) head() git.Hash {
	if c.snapshot != nil {
		return c.snapshot.Head().Hash
	}
	return c.branches.Heads[c.branch]
}

// fetch makes sure that the snapshot has this many commits, as far as the limit on its size allows.
func (c *checkout) fetch(ctx context.Context, depth int) error {
	if c.depth >= depth || c.fetchErr != nil {
		return c.fetchErr
	}
	snapshot, err := c.fetchBranch(ctx, c.branch, depth)
	if errors.Is(err, git.ErrTooLarge) && depth > 1 {
		snapshot, err = c.fetchBranch(ctx, c.branch, 1)
	}
	if c.fetchErr = err; err == nil {
		c.snapshot, c.tree, c.depth, c.sharing = snapshot, treeOf(snapshot), depth, nil
	}
	return err
}

func (c *checkout) fetchBranch(ctx context.Context, branch string, depth int) (*git.Snapshot, error) {
	if !c.inMemory {
		if err := c.writer.checkouts.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		c.inMemory = true
	}
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	return c.remote.Fetch(ctx, branch, depth)
}

// push commits the tree's edits on top of the parent.
func (c *checkout) push(ctx context.Context, push git.Push, tree *imageyaml.Tree) (git.Hash, error) {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	push.Author, push.Signer, push.Files = c.target.author, c.target.signer, map[string][]byte{}
	for _, change := range tree.Changes() {
		push.Files[change.Path] = change.After
	}
	return c.remote.Push(ctx, push)
}

func treeOf(snapshot *git.Snapshot) *imageyaml.Tree {
	return imageyaml.NewTree(snapshotFiles{snapshot})
}

type snapshotFiles struct{ *git.Snapshot }

func (s snapshotFiles) List(dir string) ([]imageyaml.Entry, error) {
	entries, err := s.Snapshot.List(dir)
	converted := make([]imageyaml.Entry, len(entries))
	for i, entry := range entries {
		converted[i] = imageyaml.Entry(entry)
	}
	return converted, err
}
