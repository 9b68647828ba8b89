package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
)

// call takes seconds, and may be lost or end in a crash as any write may.
func (p *process) call(what string, do func() (update.Receipt, error)) (receipt update.Receipt, err error) {
	time.Sleep(1500 * time.Millisecond)
	err = p.write(what, func() (err error) {
		if time.Now().Before(p.gitDownUntil) {
			return errors.New("the Git server did not answer")
		}
		receipt, err = do()
		return err
	})
	time.Sleep(time.Second)
	return receipt, err
}

// instead returns the images that the branch holds in place of the change's.
func (w *world) instead(change deliver.ChangeSet) map[string]image.Reference {
	other := map[string]image.Reference{}
	for _, c := range w.containers {
		if to, ok := change.Images[c.name]; ok && w.head()[c.index] != to {
			other[c.name] = w.head()[c.index]
		}
	}
	return other
}

func checkKnown(change deliver.ChangeSet, held map[string]image.Reference) error {
	for name, ref := range held {
		if !slices.Contains(change.Known[name], ref) {
			return deliver.Refused(fmt.Errorf("the branch has %s, which does not run", ref))
		}
	}
	return nil
}

// gitDeliverer answers as the real one does.
type gitDeliverer struct{ *process }

func (d gitDeliverer) Deliver(_ context.Context, change deliver.ChangeSet) (update.Receipt, error) {
	wasCurrent := d.isCurrent(change)
	return d.call("commit", func() (update.Receipt, error) {
		if receipt := d.find(change); receipt.Commit != "" {
			return receipt, nil
		}
		if err := checkKnown(change, d.instead(change)); err != nil {
			return update.Receipt{}, err
		}
		if wasCurrent && change.Workload.ResourceVersion == strconv.Itoa(d.resourceVersion) {
			d.checkPatch(kubernetes.Patch{Images: change.Images})
		}
		return update.Receipt{WriteBack: update.WriteBack{Commit: d.commit(change.Images, change.ID())}}, nil
	})
}

func (p *process) isCurrent(change deliver.ChangeSet) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(change.Images) == 0 || change.RestartFor != "" {
		p.violate("property 16: %s is no change that Git could hold", change.Update.Name)
	}
	return change.Workload.ResourceVersion == strconv.Itoa(p.resourceVersion)
}

// find returns the receipt of a change that the branch has, or has had.
func (d gitDeliverer) find(change deliver.ChangeSet) update.Receipt {
	receipt := update.Receipt{WriteBack: change.Update.WriteBack, Instead: d.instead(change)}
	if i := slices.IndexFunc(d.commits, func(c commit) bool { return c.record == change.ID() }); i >= 0 && change.Repeat {
		receipt.Commit = fmt.Sprint("c", i)
	} else if len(receipt.Instead) == 0 && receipt.Commit == "" {
		receipt.Commit = d.headID()
	}
	if receipt.Commit == "" {
		return update.Receipt{}
	}
	return receipt
}

func (d gitDeliverer) Check(_ context.Context, change deliver.ChangeSet) (update.Receipt, error) {
	return d.call("check", func() (update.Receipt, error) { return d.find(change), nil })
}

func (d gitDeliverer) Cancel(ctx context.Context, change deliver.ChangeSet) (update.Receipt, error) {
	return d.Check(ctx, change)
}

// requestDeliverer answers as the real one for pull requests does.
type requestDeliverer struct{ *process }

func branchOf(change deliver.ChangeSet) string {
	if change.Update.IsRollback() {
		return "rollback " + change.Update.Changes[0].Name
	}
	return change.Update.Changes[0].Name
}

func (d requestDeliverer) find(test func(*pullRequest) bool) *pullRequest {
	for _, request := range slices.Backward(d.requests) {
		if test(request) {
			return request
		}
	}
	return nil
}

// outcome returns the change's own request, and its receipt if the request needs no further work.
func (d requestDeliverer) outcome(change deliver.ChangeSet) (*pullRequest, *update.Receipt) {
	stored := change.Update.WriteBack
	if stored.Commit != "" {
		return nil, &update.Receipt{WriteBack: stored, Instead: d.instead(change)}
	}
	own := d.find(func(r *pullRequest) bool { return r.record == change.ID() })
	switch {
	case own == nil && (stored.PullRequest != 0 || change.Update.Delivered()):
		return nil, &update.Receipt{WriteBack: stored, Replaced: true}
	case own == nil, !own.closed:
		return own, nil
	case own.commit == "":
		return own, &update.Receipt{WriteBack: update.WriteBack{PullRequest: own.number}, DeclinedBy: "someone"}
	}
	return own, &update.Receipt{WriteBack: update.WriteBack{PullRequest: own.number, Commit: own.commit}, Instead: d.instead(change)}
}

func (d requestDeliverer) Deliver(ctx context.Context, change deliver.ChangeSet) (update.Receipt, error) {
	if d.isCurrent(change) {
		d.mu.Lock()
		if d.paused && !change.Update.IsRollback() {
			d.violate("property 5: %s was proposed while updates were paused", change.Update.Name)
		}
		d.mu.Unlock()
	}
	return d.Check(ctx, change)
}

func (d requestDeliverer) Check(_ context.Context, change deliver.ChangeSet) (update.Receipt, error) {
	return d.call("propose", func() (update.Receipt, error) {
		request, receipt := d.outcome(change)
		if receipt != nil {
			return *receipt, nil
		}
		held := d.instead(change)
		if len(held) == 0 {
			if request != nil {
				request.closed, request.record = true, ""
			}
			return update.Receipt{WriteBack: update.WriteBack{Commit: d.headID()}}, nil
		}
		if err := checkKnown(change, held); err != nil {
			return update.Receipt{}, err
		}
		if request == nil {
			request = d.find(func(r *pullRequest) bool { return !r.closed && r.branch == branchOf(change) })
			d.seen["request taken over"] = d.seen["request taken over"] || request != nil
		}
		if request == nil {
			request = &pullRequest{number: len(d.requests) + 1, branch: branchOf(change)}
			d.requests = append(d.requests, request)
		}
		if request.record != change.ID() {
			d.logf("PROPOSE %s in #%d", change.Update.Name, request.number)
		}
		request.record, request.before, request.images = change.ID(), held, change.Images
		return update.Receipt{WriteBack: update.WriteBack{PullRequest: request.number}}, nil
	})
}

func (d requestDeliverer) Cancel(_ context.Context, change deliver.ChangeSet) (update.Receipt, error) {
	return d.call("withdraw", func() (update.Receipt, error) {
		request, receipt := d.outcome(change)
		if receipt != nil && !receipt.Replaced {
			return *receipt, nil
		}
		if request != nil {
			d.logf("WITHDRAW #%d", request.number)
			request.closed, request.record, d.seen["withdrawn request"] = true, "", true
		}
		return update.Receipt{}, nil
	})
}
