package simulation

import (
	"context"
	"slices"
	"strconv"
	"time"

	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/provider/kubernetes"
)

// delivery is a change on its way to the template. Like a commit, it outlives the daemon that made it.
type delivery struct {
	update   string
	patch    kubernetes.Patch
	arriveAt time.Time
}

// slowDeliverer takes seconds to return, and its changes arrive up to 20 seconds later, whatever the workload is by then.
type slowDeliverer struct{ *process }

func (d slowDeliverer) Deliver(_ context.Context, change deliver.ChangeSet) (deliver.Receipt, error) {
	err := d.write("deliver", func() error {
		if slices.ContainsFunc(d.deliveries, func(other delivery) bool { return other.update == change.Update }) {
			return nil
		}
		patch := kubernetes.Patch{Images: change.Images, RestartFor: change.RestartFor}
		if change.Workload.ResourceVersion == strconv.Itoa(d.resourceVersion) {
			d.checkPatch(patch)
		}
		d.logf("DELIVER %s", change.Update)
		d.deliveries = append(d.deliveries, delivery{change.Update, patch, time.Now().Add(time.Duration(d.version%20) * time.Second)})
		d.seen["slow delivery"] = true
		return nil
	})
	time.Sleep(2500 * time.Millisecond)
	return deliver.Receipt{}, err
}

func (d slowDeliverer) Cancel(_ context.Context, change deliver.ChangeSet) error {
	time.Sleep(1500 * time.Millisecond)
	return d.write("cancel", func() error {
		d.logf("CANCEL %s", change.Update)
		d.deliveries = without(d.deliveries, func(other delivery) bool { return other.update == change.Update })
		d.seen["cancelled delivery"] = true
		return nil
	})
}

func (w *world) syncDeliveries() {
	w.deliveries = without(w.deliveries, func(d delivery) bool {
		arrives := !time.Now().Before(d.arriveAt)
		if arrives {
			w.applyPatch(d.patch, "argocd-controller")
		}
		return arrives
	})
}
