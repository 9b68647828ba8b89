package ui

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

type workloadRef struct {
	Namespace string       `json:"namespace"`
	Kind      rollout.Kind `json:"kind"`
	Name      string       `json:"name"`
}

func refOf(key kubernetes.Key) workloadRef { return workloadRef{key.Namespace, key.Kind, key.Name} }

// updateView is a record as one viewer sees it.
type updateView struct {
	Workload   workloadRef       `json:"workload"`
	Record     string            `json:"record"`
	Sequence   int64             `json:"sequence"`
	Digests    []string          `json:"digests"`
	Containers []containerChange `json:"containers"`
	Trigger    string            `json:"trigger"`
	By         string            `json:"by,omitempty"`
	RollbackOf string            `json:"rollbackOf,omitempty"`
	// ClaimedActor is who the webhook's caller said has pushed the image. Nothing has checked that.
	ClaimedActor string `json:"claimedActor,omitempty"`
	// Source names the commit, the pull request or the Helm revision. SourceURL may be empty.
	Source    string `json:"source,omitempty"`
	SourceURL string `json:"sourceURL,omitempty"`

	Phase   string `json:"phase"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// ReplacedBy names the images of the update that has superseded this one.
	ReplacedBy string `json:"replacedBy,omitempty"`
	// Crash is set while the update's pods crash.
	Crash *crash `json:"crash,omitempty"`
	// Stalled is a rollout that has met trouble and may yet heal.
	Stalled       bool `json:"stalled,omitempty"`
	CompletedLate bool `json:"completedLate,omitempty"`
	// Stable is the status of the record's condition, and Soak is set while that is in progress.
	Stable    metav1.ConditionStatus `json:"stable,omitempty"`
	Soak      *update.Soak           `json:"soak,omitempty"`
	Notes     []string               `json:"notes"`
	Available int32                  `json:"available"`
	Wanted    int32                  `json:"wanted"`
	// OldServing counts the ready pods that lack the update's images, while it is under way or has failed.
	OldServing int32 `json:"oldServing,omitempty"`

	CreatedAt  time.Time `json:"createdAt"`
	HeldUntil  time.Time `json:"heldUntil,omitzero"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`

	// ApprovalsNeeded is set while the update is pending.
	ApprovalsNeeded int          `json:"approvalsNeeded,omitempty"`
	ApprovedBy      []string     `json:"approvedBy"`
	RejectedBy      []string     `json:"rejectedBy"`
	Need            need         `json:"need,omitempty"`
	Actions         []actionKind `json:"actions"`
	// Denied says why the viewer lacks actions that are possible.
	Denied string `json:"denied,omitempty"`
}

type containerChange struct {
	Name     string         `json:"name"`
	From     v1alpha1.Image `json:"from"`
	To       v1alpha1.Image `json:"to"`
	LastGood v1alpha1.Image `json:"lastGood"`
}

func describeUpdate(w *client.Workload, u *update.Update, v viewer) updateView {
	status, main := &u.Status, u.MainChange()
	view := updateView{
		Workload: refOf(w.Key), Record: u.Name, Sequence: u.Spec.Sequence,
		Digests: u.Digests(), Containers: mapSlice(u.Spec.Containers, describeChange),
		Trigger: update.CleanMessage(string(u.Spec.Trigger)), By: update.CleanMessage(u.Spec.By), RollbackOf: update.CleanMessage(u.Spec.RollbackOf),
		Source: u.WriteBack.String(), SourceURL: u.WriteBack.URL,
		Phase: update.CleanMessage(string(main.Phase)), Reason: update.CleanMessage(main.Reason), Message: update.CleanMessage(main.Message),
		Stalled: u.IsStalled(), CompletedLate: status.CompletedLateAt != nil && u.Failure() == nil,
		CreatedAt: u.CreationTimestamp.UTC(), HeldUntil: timeOf(status.HeldUntil), FinishedAt: timeOf(status.FinishedAt),
		ApprovedBy: mapSlice(u.Voters(v1alpha1.DecisionApprove), update.CleanMessage),
		RejectedBy: mapSlice(u.Voters(v1alpha1.DecisionReject), update.CleanMessage),
		Notes:      mapSlice(notes(w, u), update.CleanMessage), Need: needOf(u), ClaimedActor: update.CleanMessage(u.ClaimedActor()),
	}
	view.Actions, view.Denied = availableActions(w, u, v, actionReject, actionApprove, actionRetry, actionRollback)
	if status.Phase == v1alpha1.PhaseSuperseded && status.Reason == update.ReasonNewerImage {
		view.ReplacedBy = update.CleanMessage(replacement(w, u))
	}
	if stable := u.StableCondition(); stable != nil {
		view.Stable, view.Soak = stable.Status, w.Soak(u, w.Now)
	}
	if view.Stable == metav1.ConditionFalse {
		// A regression leaves the record's phase as it is.
		view.Phase, view.Message = update.CleanMessage(string(status.Phase)), update.CleanMessage(u.StableCondition().Message)
	}
	if u.Stage == update.Gated && !u.AwaitsUpstream() && !u.IsProposed() {
		view.ApprovalsNeeded = w.Settings.Gates.Approvals()
	}
	if progress := status.Rollout; progress != nil {
		view.StartedAt, view.Available, view.Wanted = progress.StartedAt.UTC(), progress.Available, progress.Wanted
	}
	if status.Phase == v1alpha1.PhaseRolling || view.Need == needFailure {
		view.OldServing = w.OldServing(u)
		if u.InPlace() && (view.Stalled || view.Need == needFailure) {
			view.Crash = crashOf(w)
		}
	}
	return view
}

// replacement returns the images of the record that a superseded update's message names. It is empty if that is gone.
func replacement(w *client.Workload, u *update.Update) string {
	if next := w.Replacement(u); next != nil {
		return targets(next)
	}
	return ""
}

func describeChange(c v1alpha1.ContainerUpdate) containerChange {
	clean := func(i v1alpha1.Image) v1alpha1.Image {
		return v1alpha1.Image{Image: update.CleanMessage(i.Image), Tag: update.CleanMessage(i.Tag), Digest: update.CleanMessage(i.Digest)}
	}
	return containerChange{update.CleanMessage(c.Name), clean(c.From), clean(c.To), clean(c.LastGood)}
}

func timeOf(t *metav1.Time) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.UTC()
}

// notes say what has happened to an update besides its verdict, and what to do next.
func notes(w *client.Workload, u *update.Update) []string {
	var all []string
	switch request := u.LastRequest(); request.Action {
	case v1alpha1.ActionRollback:
		all = append(all, "Rollback requested by "+request.By)
	case v1alpha1.ActionRetry:
		all = append(all, "Retry requested by "+update.DescribeRequester(request))
	}
	if delay := u.RollbackDelay(); delay != "" {
		all = append(all, delay)
	} else if w.AwaitsRollback(u) {
		all = append(all, "A rollback is due")
	}
	if override := u.Status.Override; override != nil {
		all = append(all, "The image was changed afterwards by "+cmp.Or(override.Manager, "someone else"))
	}
	if u.AnyChange(func(c *update.Change) bool { return c.Health == update.Failed && c.Blocked && !c.Outdated }) {
		all = append(all, "This image stays blocked, so push a fix to go forward")
	}
	return all
}

// need is the reason why a person has to act.
type need string

const (
	needDown     need = "down"
	needRollback need = "rollback"
	needFailure  need = "failure"
	needSettings need = "settings"
	needApproval need = "approval"
)

// needOf is empty for an update that needs nobody.
func needOf(u *update.Update) need {
	switch gated := u.Stage == update.Gated; {
	case u.AnyChange(func(c *update.Change) bool { return c.RolloutFailed && c.InPlace }):
		return needFailure
	case gated && u.Status.Reason == policy.ReasonAwaitingApproval, u.IsRollback() && u.AwaitsMerge():
		return needApproval
	case gated && u.Status.Reason == update.ReasonStrategyCannotWork, gated && u.IsStalled():
		return needSettings
	}
	return ""
}
