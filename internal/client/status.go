package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// requestTimeout is how long the daemon gets to act on a person's request.
const requestTimeout = 30 * time.Second

// Status waits for the verdict on one workload's rollout. An error means that no verdict was reached.
func (c *Client) Status(ctx context.Context, key kubernetes.Key, o FollowOptions) (Report, error) {
	t := &tracker{options: o}
	startBy := time.Now().Add(min(startTimeout, cmp.Or(o.Timeout, startTimeout)))
	return c.follow(ctx, o, func(ctx context.Context, lastError time.Time) (Report, error) {
		w, err := c.Get(ctx, key)
		isFirst := t.first == nil
		switch gone := apierrors.IsNotFound(err); {
		case gone && isFirst:
			message := fmt.Sprintf("there is no %s %q in namespace %s", key.Kind, key.Name, key.Namespace)
			return Report{Result: NoMatch, Message: message, Workloads: []WorkloadReport{}}, nil
		case gone, err == nil && !isFirst && w.UID != t.first.UID:
			deleted := *t.first
			deleted.State.Gone = true
			w = NewWorkload(kubernetes.Snapshot{Workload: &deleted}, nil)
		case err != nil:
			return Report{}, err
		}
		t.lastError = lastError
		r := t.report(w)
		if isFirst && r.isIdle() && w.Settings.Managed() {
			scanCtx, cancel := context.WithTimeout(ctx, startTimeout)
			defer cancel()
			c.Scan(scanCtx, w)
			t.due = dueUpdateOf(w, startBy)
		}
		if r = t.applyDue(w, r); o.Stable {
			r = t.awaitStable(w, r)
		}
		return Report{Result: r.Result, Message: r.Message, Workloads: []WorkloadReport{r}}, nil
	})
}

// tracker follows one workload from poll to poll. It does no I/O.
type tracker struct {
	options   FollowOptions
	first     *kubernetes.Workload
	progress  rollout.Progress
	lastError time.Time
	// followed names the record whose verdict is awaited.
	followed string
	// images are those of a rollout that is followed without a record.
	images []string
	due    dueUpdate
	// soakingSince is when the wait for the soak began, and soakOf names the record that was followed then.
	soakingSince time.Time
	soakOf       string
}

func (t *tracker) applyDue(w *Workload, r WorkloadReport) WorkloadReport {
	r, stillDue := t.due.apply(w, r)
	if stillDue {
		t.images = nil // The due update will change the images, and that must not be reported as Superseded.
	} else {
		t.due = dueUpdate{}
	}
	return r
}

func (t *tracker) report(w *Workload) WorkloadReport {
	if t.first == nil {
		t.first, t.progress = w.Source, progressFrom(w.Now)
	}
	var images []string
	for _, container := range w.Source.Containers {
		images = append(images, container.Image.String())
	}
	switch {
	case w.Rollout.Gone:
		return t.judge(w, nil)
	case t.images != nil && !slices.Equal(t.images, images):
		return t.judge(w, nil).withResult(Superseded, reasonImageChanged, "the image was changed again before the rollout finished")
	}
	if latest := w.Latest; t.options.Stable && t.followed == "" && latest != nil && latest.IsSoaking() && latest.InPlace() && !latest.IsRollback() {
		t.followed = latest.Name // Its regression must be reported even if a rollback follows at once.
	}
	if request := w.RequestedRollback(); request != nil && request.RollbackDelay() == "" && wasJustRequested(w, request) {
		t.images = nil
		return t.judge(w, nil).withResult(Waiting, reasonRequested, "waiting for the daemon to act on the request of "+request.Spec.By)
	} else if request != nil {
		return t.judge(w, nil).withResult(Held, reasonRequested, cmp.Or(request.RollbackDelay(), "no daemon has begun the rollback that "+request.Spec.By+" asked for"))
	}
	u := w.Update(t.followed)
	if u == nil || u.EndedWell() {
		// One container's success must not hide that another's update is still rolling, or has failed.
		u = cmp.Or(updateToReport(w, u != nil), u)
	}
	if u == nil {
		t.images = images
		return t.judge(w, nil)
	}
	if u.Stage != update.Done && u.Name != t.followed {
		t.followed, t.images, t.progress = u.Name, nil, progressFrom(w.Now)
	}
	return t.reportUpdate(w, u)
}

// updateToReport returns nil if the report should come from the pods alone. If followedOne is true, an update has
// already been followed to its end, and only a rolling or a failed one is returned.
func updateToReport(w *Workload, followedOne bool) *update.Update {
	var broken, retried *update.Update
	for _, img := range w.Images {
		if c := img.Current; c != nil && (c.RolloutFailed || c.RollbackRequested) {
			broken = c.Update
		}
		if img.Retry != nil && wasJustRequested(w, img.Retry.Update) {
			retried = img.Retry.Update
		}
	}
	rolling, pending, u := w.InStage(update.Delivering, update.Converging), w.Pending(), cmp.Or(retried, broken)
	switch {
	case len(rolling) > 0:
		u = rolling[len(rolling)-1]
	case followedOne:
		u = broken
	case len(pending) > 0:
		if eligible := w.Eligible(w.Now); len(eligible) > 0 {
			return eligible[0]
		}
		pending = PreferPassedUpstream(pending)
		return pending[len(pending)-1]
	case u == nil && w.Latest != nil && w.Latest.InPlace():
		u = w.Latest
	}
	if u == nil {
		return nil
	}
	// An automatic rollback that went well does not make a success of the update that failed.
	if undone := w.Update(u.Spec.RollbackOf); undone != nil && undone.AnyChange(hasUnansweredFailure) {
		return undone
	}
	if u != retried && u != broken && u.EndedWell() && !waitsForPerson(u.Status.Reason) {
		return nil
	}
	return u
}

// hasUnansweredFailure reports whether the change's rollout failed, and nobody has asked for its retry or its rollback.
func hasUnansweredFailure(c *update.Change) bool { return c.RolloutFailed && c.Request.Action == "" }

func wasJustRequested(w *Workload, u *update.Update) bool {
	return w.Now.Sub(u.LastRequest().At.Time).Abs() < requestTimeout
}

func (t *tracker) reportUpdate(w *Workload, u *update.Update) WorkloadReport {
	r, c, followed := t.judge(w, u), u.MainChange(), u.Name == t.followed
	inPlace := c.InPlace && w.Rollout.Generation >= u.Status.Rollout.Generation
	switch {
	case c.IsOpen() && inPlace && r.Result.IsFailure():
		// The caller's own limits are reached, or no daemon is there to give the verdict.
		return r.withRecord(w, c, r.Result).withResult(r.Result, r.Reason, r.Message)
	case c.IsOpen():
		return r.withOpenChange(w, c)
	case !followed && wasJustRequested(w, u) && u.RollbackDelay() == "":
		return r.withResult(Waiting, reasonRequested, "waiting for the daemon to act on the request of "+u.LastRequest().By)
	case c.EndedWell() && waitsForPerson(c.Reason) && r.Result != Live:
		return r.withRecord(w, c, Held)
	case c.EndedWell() && followed && c.Phase == v1alpha1.PhaseApplied:
		return r.withRecord(w, c, Applied)
	case c.EndedWell() && followed:
		return r.withRecord(w, c, Live)
	case c.EndedWell():
		return r
	case !followed && inPlace && !c.RollbackRequested && !c.Regressed && (r.Result == Live || isRecovering(w, u)):
		return r
	}
	return r.withEndedChange(w, c)
}

// isRecovering reports whether the pods that were created since a failure do better, as after a fix to the configuration.
func isRecovering(w *Workload, u *update.Update) bool {
	anyNew := false
	for i := range w.Pods {
		if pod := &w.Pods[i]; pod.Live() && pod.Current && u.Status.FinishedAt != nil && pod.Created.After(u.Status.FinishedAt.Time) {
			anyNew = true
			if pod.Cause().Reason != "" {
				return false
			}
		}
	}
	return anyNew
}

// judge compares the pods with an update's images, or with the present template if the update is nil.
func (t *tracker) judge(w *Workload, u *update.Update) WorkloadReport {
	goal, container := rollout.Goal{Timeout: w.Settings.Timeout, FailFast: w.Settings.FailFast}, w.Source.Containers[0].Name
	if u != nil {
		goal, container = w.RolloutGoal(u), u.MainChange().Name
	}
	goal.Timeout, goal.FailFast = cmp.Or(t.options.Timeout, goal.Timeout), goal.FailFast || t.options.FailFast
	goal.MaxRestarts, goal.WatchedSince = w.maxRestarts(), t.lastError
	progress, isOpen := t.progress, u != nil && u.Stage != update.Done
	if isOpen && u.Status.Rollout != nil {
		// The daemon knows which of the pods are replacements.
		progress = u.Progress()
		if goal.WatchedSince.Before(t.progress.Started) {
			goal.WatchedSince = t.progress.Started
		}
	}
	outcome := rollout.Judge(w.Rollout, w.Pods, goal, progress, w.Now)
	if !isOpen {
		t.progress = outcome.Progress
	}
	return reportOf(w, container, outcome)
}
