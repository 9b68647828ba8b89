package gitops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/forge"
	"skeg.dev/skeg/internal/update"
)

// requestTimeout bounds all the work on one pull request.
const requestTimeout = 3 * time.Minute

var errRequestEnded = errors.New("the pull request was merged or closed while it was being updated")

// handleRequest opens, refreshes or withdraws the job's pull request, or reports what people have done with it.
func (c *checkout) handleRequest(ctx context.Context, j *job) (update.Receipt, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := c.openForge(ctx); err != nil {
		return update.Receipt{}, err
	}
	request, err := c.findRequest(ctx, j)
	switch isOwn := j.owns(request); {
	case err != nil:
		return update.Receipt{}, err
	case isOwn && request.State != forge.StateOpen:
		return endedReceipt(request), nil
	case j.kind == update.Cancel && isOwn:
		return c.withdraw(ctx, j, request)
	case j.kind == update.Cancel:
		return update.Receipt{}, nil
	case !isOwn && j.wantsNoOtherRequest(request):
		return update.Receipt{WriteBack: j.Update.WriteBack, Replaced: true}, nil
	case isOwn && j.Last.PullRequest == request.Number && j.Last.Head == string(c.head()):
		if deliver.CheckSharing(c.writer.Workloads.State, j.Update.WriteBack.Method, j.Last.SharedWith) == nil {
			return j.Last, nil
		}
	}
	return c.propose(ctx, j, request)
}

func (c *checkout) openForge(ctx context.Context) (err error) {
	if c.forge == nil {
		c.forge, err = forge.Open(ctx, c.remote, c.target.forge, c.target.forgeURL)
	}
	return err
}

// owns reports whether the request is for this update. One that Skeg has withdrawn and closed no longer is.
func (j *job) owns(request forge.PullRequest) bool {
	// A person or a bot may have rewritten the description, and dropped the marker.
	isOnRecord := request.URL != "" && request.URL == j.Update.WriteBack.URL
	lostMarker := isOnRecord && !hasMarker(request.Body, proposedMarker, "") && !hasMarker(request.Body, withdrawnMarker, "")
	if lostMarker || hasMarker(request.Body, proposedMarker, j.ID()) {
		return true
	}
	return hasMarker(request.Body, withdrawnMarker, j.ID()) && request.State != forge.StateClosed
}

// wantsNoOtherRequest reports whether the update must neither take this request over nor open one. A later update has
// taken its request over, or it has reached the template before it had one.
func (j *job) wantsNoOtherRequest(request forge.PullRequest) bool {
	if number := j.Update.WriteBack.PullRequest; number != 0 {
		return request.Number == number
	}
	return j.Update.Delivered()
}

// findRequest returns the request that the record names, else one with the job's marker, else an open one that an
// earlier update has left on the workload's branch. It is zero if there is none.
func (c *checkout) findRequest(ctx context.Context, j *job) (forge.PullRequest, error) {
	if number := j.Update.WriteBack.PullRequest; number != 0 {
		request, err := c.forge.Get(ctx, number)
		// The settings may name another repository or branch by now.
		isElsewhere := errors.Is(err, forge.ErrNotFound) || err == nil && request.Base != c.branch
		wasWithdrawn := hasMarker(request.Body, withdrawnMarker, j.ID()) && request.State == forge.StateClosed
		if !isElsewhere && !wasWithdrawn {
			return request, err
		}
	}
	var reusable forge.PullRequest
	for i, name := range c.branchNames(j) {
		if i > 0 && c.branches.Heads[name] == "" {
			continue
		}
		requests, err := c.forge.List(ctx, name, c.branch)
		if err != nil {
			return forge.PullRequest{}, err
		}
		for _, request := range requests {
			if j.owns(request) {
				return request, nil
			} else if request.State == forge.StateOpen {
				reusable = request
			}
		}
	}
	return reusable, nil
}

func openReceipt(request forge.PullRequest) update.Receipt {
	return update.Receipt{WriteBack: update.WriteBack{PullRequest: request.Number, URL: request.URL}}
}

func endedReceipt(request forge.PullRequest) update.Receipt {
	receipt := openReceipt(request)
	if request.State == forge.StateMerged {
		receipt.Commit = string(cmp.Or(request.MergeCommit, request.HeadCommit))
	} else {
		receipt.DeclinedBy = cmp.Or(request.ClosedBy, "someone")
	}
	return receipt
}

// propose brings the pull request up to date with the job and the base branch. If the request is zero, it opens one.
func (c *checkout) propose(ctx context.Context, j *job, request forge.PullRequest) (update.Receipt, error) {
	if err := c.fetch(ctx, 1); err != nil {
		return update.Receipt{}, err
	}
	edits, err := findEdits(c.tree, j)
	if err == nil && len(edits) == 0 {
		return c.closeUnneeded(ctx, j, request)
	}
	if err == nil {
		err = c.checkEdits(ctx, j, edits)
	}
	if errors.As(err, new(*deliver.WaitError)) && j.owns(request) {
		// To merge it would give the image to a workload that no longer wants it.
		if receipt, err := c.withdraw(ctx, j, request); err != nil || receipt.Commit != "" {
			return receipt, err
		}
	}
	if err != nil {
		return update.Receipt{}, err
	}
	branch, err := c.pushProposal(ctx, j, request, edits)
	if err != nil {
		return update.Receipt{}, err
	}
	title, body := c.writer.title(j), requestBody(j, proposedMarker)
	if request.Number == 0 {
		request, err = c.forge.Create(ctx, branch, c.branch, title, body)
	} else if !hasMarker(request.Body, proposedMarker, j.ID()) {
		err = c.takeOver(ctx, request.Number, title, body)
	}
	receipt := openReceipt(request)
	receipt.Head, receipt.SharedWith = string(c.head()), j.sharedWith
	return receipt, err
}

// takeOver gives a request another update's text. It first checks that the request is still open, because one that
// was merged before the push would otherwise seem to have delivered that update.
func (c *checkout) takeOver(ctx context.Context, number int, title, body string) error {
	request, err := c.forge.Get(ctx, number)
	if err != nil {
		return err
	} else if request.State != forge.StateOpen {
		return errRequestEnded
	}
	return c.forge.Update(ctx, number, title, body)
}

// closeUnneeded is for a change that the branch has already, as when a person has made it by hand.
func (c *checkout) closeUnneeded(ctx context.Context, j *job, request forge.PullRequest) (update.Receipt, error) {
	if j.owns(request) {
		if receipt, err := c.withdraw(ctx, j, request); err != nil || receipt.Commit != "" {
			return receipt, err
		}
	}
	return j.commitReceipt(c.head()), nil
}

// withdraw closes the request. It returns a receipt if someone has merged it first.
func (c *checkout) withdraw(ctx context.Context, j *job, request forge.PullRequest) (update.Receipt, error) {
	request, err := c.forge.Get(ctx, request.Number)
	if err != nil {
		return update.Receipt{}, err
	} else if request.State != forge.StateOpen {
		return endedReceipt(request), nil
	}
	if err := c.forge.Update(ctx, request.Number, request.Title, requestBody(j, withdrawnMarker)); err != nil {
		return update.Receipt{}, err
	}
	closeErr := c.forge.Close(ctx, request.Number)
	switch after, err := c.forge.Get(ctx, request.Number); {
	case err != nil:
		return update.Receipt{}, err
	case after.State == forge.StateMerged:
		return endedReceipt(after), nil
	case after.State == forge.StateOpen:
		return update.Receipt{}, cmp.Or(closeErr, fmt.Errorf("pull request #%d is still open", request.Number))
	}
	c.deleteProposal(ctx, request.Head)
	return update.Receipt{}, nil
}
