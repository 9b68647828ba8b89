package gitops

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"skeg.dev/skeg/internal/git"
	"skeg.dev/skeg/internal/update"
)

const (
	// maxPushes is how often a batch is redone after someone else has pushed first. Its jobs then back off.
	maxPushes = 8
	// maxReplicaLag is how long a server may go on showing a branch without a commit that it has accepted.
	maxReplicaLag = time.Minute
)

// commitAll handles the jobs that have no open pull request, with one commit for all that still need one.
func (c *checkout) commitAll(ctx context.Context, jobs []*job) {
	for pushes := 1; len(jobs) > 0; pushes++ {
		writing, commit, err := c.commitOnce(ctx, jobs)
		if errors.Is(err, git.ErrRace) && pushes < maxPushes {
			time.Sleep(rand.N(time.Duration(pushes) * 50 * time.Millisecond)) //nolint:gosec // It only keeps two daemons from racing in step.
			if err = c.refresh(ctx); err == nil {
				jobs = writing
				continue
			}
		}
		if err != nil {
			fail(writing, err)
			return
		}
		for _, j := range writing {
			j.receipt = j.commitReceipt(commit)
			j.receipt.Head = string(commit)
		}
		return
	}
}

// commitOnce returns the jobs that its commit is for. All others have their results.
func (c *checkout) commitOnce(ctx context.Context, jobs []*job) ([]*job, git.Hash, error) {
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool {
		j.receipt, j.err = j.Last, nil
		return j.Last.Commit != "" && j.Last.Head == string(c.head())
	})
	if len(jobs) == 0 {
		return nil, "", nil
	}
	depth := 1
	if slices.ContainsFunc(jobs, (*job).needsHistory) {
		depth = historyDepth
	}
	if err := c.fetch(ctx, depth); err != nil {
		return jobs, "", err
	}
	var writing []*job
	all := c.newChanges()
	for _, j := range jobs {
		var edits []edit
		if j.receipt, edits, j.err = c.inspect(j); len(edits) == 0 || j.kind != update.Deliver {
			continue
		}
		if j.err = c.checkEdits(ctx, j, edits); j.err == nil {
			j.err = all.apply(edits)
		}
		if j.err == nil {
			writing = append(writing, j)
		}
	}
	if len(writing) == 0 {
		return nil, "", nil
	}
	commit, err := c.push(ctx, git.Push{Parent: c.snapshot, Branch: c.branch, Expected: c.head(), Message: c.writer.commitMessage(writing)}, all.Tree)
	return writing, commit, err
}

// needsHistory reports whether the job has to look for its own commit.
func (j *job) needsHistory() bool {
	stored := j.Update.WriteBack
	if stored.Commit == "" {
		return j.Repeat
	}
	return time.Since(stored.At) < maxReplicaLag
}

// inspect returns the receipt of a change that the branch has or has had. For any other it returns the edits to make.
func (c *checkout) inspect(j *job) (update.Receipt, []edit, error) {
	edits, err := findEdits(c.tree, j)
	receipt := update.Receipt{WriteBack: j.Update.WriteBack}
	isOwn := func(commit git.Commit) bool {
		return string(commit.Hash) == receipt.Commit || j.Repeat && hasTrailer(commit.Message, updateTrailer, j.ID())
	}
	own := slices.IndexFunc(c.snapshot.Log(), isOwn)
	switch {
	case receipt.Commit == "" && own >= 0:
		receipt = j.commitReceipt(c.snapshot.Log()[own].Hash)
	case err != nil:
		return update.Receipt{}, nil, err
	case receipt.Commit == "" && len(edits) > 0:
		return update.Receipt{}, edits, nil
	case receipt.Commit == "":
		receipt = j.commitReceipt(c.head()) // Someone else has made the same change.
	case own < 0 && j.needsHistory():
		return receipt, nil, nil // The old value may only mean that the server lags.
	}
	receipt.Head, receipt.Instead = string(c.head()), heldImages(edits)
	return receipt, nil, nil
}
