package client

import (
	"fmt"
	"time"

	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/rollout"
)

// The reasons of a wait for the soak, besides update.ReasonSoaking.
const (
	reasonStable    = "Stable"
	reasonRegressed = "Regressed"
)

// requireStable makes a report that is Live wait until the selected images have passed their soak.
// It asks the same question as a follower of this workload would.
func (r WorkloadReport) requireStable(w *Workload, selected func(container string) bool) WorkloadReport {
	if r.Result != Live || r.Reason == string(rollout.ReasonCompleted) {
		return r
	}
	upstream := w.AsUpstream("", w.Now)
	if upstream.Problem != "" {
		return r.withResult(Held, update.ReasonSoaking, fmt.Sprintf("no image can pass its soak, since the %s %s", w.Key.Kind, upstream.Problem))
	}
	var waiting string
	found := false
	for _, i := range upstream.Images {
		if !i.InTemplate || !selected(i.Container) {
			continue
		}
		found = true
		switch message := fmt.Sprintf("container %s: %s %s", i.Container, update.Short(i.Tag, i.Digest), i.Why); {
		case i.Stability == update.Refused:
			return r.withResult(Failed, reasonRegressed, message)
		case i.Stability != update.Stable && waiting == "":
			waiting = message + describeSoak(w, i)
		}
	}
	switch {
	case !found:
		return r.withResult(Waiting, update.ReasonSoaking, "no pod has started on the image")
	case waiting != "":
		return r.withResult(Waiting, update.ReasonSoaking, waiting)
	}
	return r.withResult(Live, reasonStable, r.Message+", and the image is stable")
}

// describeSoak gives the end as a time of day, so that the message does not change at every poll.
func describeSoak(w *Workload, i update.UpstreamImage) string {
	if !i.Until.IsZero() {
		return " until " + i.Until.Format(time.RFC3339)
	}
	if img := w.Image(i.Container); img != nil && img.Current != nil {
		if soak := w.Soak(img.Current.Update, w.Now); soak != nil && soak.Waiting != "" {
			return "; " + soak.Describe(w.Now)
		}
	}
	return ""
}

// holdIfNoPods turns Applied into Held, so that a pipeline does not take an image that no pod has run to be stable.
func (r WorkloadReport) holdIfNoPods() WorkloadReport {
	if r.Result != Applied {
		return r
	}
	return r.withResult(Held, r.Reason, r.Message+"; with no pods, the image cannot pass its soak")
}

// awaitStable is the part of status --stable that follows the verdict. Unless the caller has set
// a timeout, it gives up once the soak has overrun by as long as a rollout may make no progress.
func (t *tracker) awaitStable(w *Workload, r WorkloadReport) WorkloadReport {
	r = r.requireStable(w, func(container string) bool { return len(w.Images) == 0 || w.Image(container) != nil }).holdIfNoPods()
	if r.Reason != update.ReasonSoaking || r.Result != Waiting {
		return r
	}
	if t.soakingSince.IsZero() || t.soakOf != t.followed {
		t.soakingSince, t.soakOf = w.Now, t.followed
	}
	if limit := w.Settings.Soak + w.Rollout.Timeout(w.Settings.Timeout); t.options.Timeout == 0 && w.Now.Sub(t.soakingSince) > limit {
		return r.withResult(TimedOut, r.Reason, fmt.Sprintf("not stable after %s: %s", limit, r.Message))
	}
	return r
}
