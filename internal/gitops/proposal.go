package gitops

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/forge"
	"skeg.dev/skeg/internal/git"
	"skeg.dev/skeg/internal/imageyaml"
)

// maxBranchNames is how many names are tried for the branch of a pull request, since people may have left commits on one.
const maxBranchNames = 5

// branchNames returns the names for the branch of the job's pull request, which all updates
// of one workload and image repository share. A rollback has its own, so that it can be open beside a fix.
func (c *checkout) branchNames(j *job) []string {
	ref, _ := image.Parse(j.Update.Changes[0].To.Image)
	key, kind := j.Workload.Key, "update"
	if j.Update.IsRollback() {
		kind = "rollback"
	}
	sum := sha256.Sum256(fmt.Appendln(nil, c.writer.ClusterName, key, ref.Repository, c.branch, j.dir))
	// Git allows neither two dots in a row nor a name that ends in ".lock".
	words := strings.ReplaceAll(fmt.Sprintf("%.40s-%.40s-%.40s", key.Namespace, key.Name, path.Base(ref.Repository.Path())), ".", "-")
	names := []string{fmt.Sprintf("skeg/%s-%s-%x", kind, words, sum[:4])}
	for n := 2; n <= maxBranchNames; n++ {
		names = append(names, fmt.Sprintf("%s-%d", names[0], n))
	}
	return names
}

// requestBranch is the branch of a pull request. Its snapshot is nil if it does not exist.
type requestBranch struct {
	name     string
	snapshot *git.Snapshot
	// replaceable is true if it has nothing that a person has added.
	replaceable bool
}

func (c *checkout) readRequestBranch(ctx context.Context, name string) (requestBranch, error) {
	snapshot, err := c.fetchBranch(ctx, name, 1)
	if errors.Is(err, git.ErrNoBranch) {
		return requestBranch{name: name, replaceable: true}, nil
	} else if err != nil {
		return requestBranch{}, err
	}
	// A person who amends or rebases the commit keeps its message, and becomes its committer.
	head := snapshot.Head()
	return requestBranch{name, snapshot, hasTrailer(head.Message, baseTrailer, "") && head.Committer == c.target.author}, nil
}

// chooseRequestBranch returns the branch of the request, or the first name that is free if there is no request.
func (c *checkout) chooseRequestBranch(ctx context.Context, j *job, request forge.PullRequest) (requestBranch, error) {
	names := c.branchNames(j)
	if request.Number != 0 {
		return c.readRequestBranch(ctx, request.Head)
	}
	for _, name := range names {
		if branch, err := c.readRequestBranch(ctx, name); err != nil || branch.replaceable {
			return branch, err
		}
	}
	return requestBranch{}, deliver.Refused(fmt.Errorf("people have commits on %s and on its numbered siblings; delete one of those branches", names[0]))
}

// pushProposal puts the edits on the request's branch, and returns its name. It pushes nothing if the branch has them already.
func (c *checkout) pushProposal(ctx context.Context, j *job, request forge.PullRequest, edits []edit) (string, error) {
	branch, err := c.chooseRequestBranch(ctx, j, request)
	if err != nil {
		return "", err
	}
	push := git.Push{Parent: c.snapshot, Branch: branch.name, Message: c.writer.commitMessage([]*job{j})}
	wanted := c.newChanges()
	switch {
	case branch.replaceable:
		push.Message += fmt.Sprintf("%s: %s\n", baseTrailer, c.head())
	case j.owns(request):
		return branch.name, nil // People have added commits for this update, so leave the branch alone.
	default:
		// The newer image goes on top of their commits.
		push.Parent, wanted = branch.snapshot, &changes{Tree: treeOf(branch.snapshot), snapshot: branch.snapshot}
		if edits, err = findEdits(wanted.Tree, j); err != nil || len(edits) == 0 {
			return branch.name, err
		}
	}
	if err := wanted.apply(edits); err != nil {
		return "", err
	}
	if branch.snapshot != nil {
		if push.Expected = branch.snapshot.Head().Hash; branch.isUpToDate(j, wanted.Changes()) {
			return branch.name, nil
		}
	}
	_, err = c.push(ctx, push, wanted.Tree)
	return branch.name, err
}

// isUpToDate is true as long as no one has changed the same files on the base branch, so that reviews are not dismissed for nothing.
func (b requestBranch) isUpToDate(j *job, changes []imageyaml.Change) bool {
	return hasTrailer(b.snapshot.Head().Message, updateTrailer, j.ID()) && !slices.ContainsFunc(changes, func(change imageyaml.Change) bool {
		content, err := b.snapshot.Read(change.Path)
		return err != nil || !bytes.Equal(content, change.After)
	})
}

// deleteProposal only logs a failure, since the next update replaces a branch that is left.
func (c *checkout) deleteProposal(ctx context.Context, name string) {
	branch, err := c.readRequestBranch(ctx, name)
	if err == nil && branch.replaceable && branch.snapshot != nil {
		err = c.remote.DeleteBranch(ctx, name, branch.snapshot.Head().Hash)
	}
	if err != nil {
		c.writer.Log.WithError(err).Debug("the branch of a closed pull request stays")
	}
}
