package ui

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/survey"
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

// update is a record as one viewer sees it.
type update struct {
	Workload   workloadRef       `json:"workload"`
	Record     string            `json:"record"`
	Digests    []string          `json:"digests"`
	Containers []containerChange `json:"containers"`
	Trigger    string            `json:"trigger"`
	By         string            `json:"by,omitempty"`
	RollbackOf string            `json:"rollbackOf,omitempty"`

	Phase   string `json:"phase"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Stalled is a rollout that has met trouble and may yet heal.
	Stalled       bool     `json:"stalled,omitempty"`
	CompletedLate bool     `json:"completedLate,omitempty"`
	Notes         []string `json:"notes"`
	Available     int32    `json:"available"`
	Wanted        int32    `json:"wanted"`

	CreatedAt  time.Time `json:"createdAt"`
	HeldUntil  time.Time `json:"heldUntil,omitzero"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`

	// ApprovalsNeeded is set while the update is pending.
	ApprovalsNeeded int      `json:"approvalsNeeded,omitempty"`
	ApprovedBy      []string `json:"approvedBy"`
	RejectedBy      []string `json:"rejectedBy"`
	Need            need     `json:"need,omitempty"`
	Actions         []verb   `json:"actions"`
}

type containerChange struct {
	Name     string         `json:"name"`
	From     v1alpha1.Image `json:"from"`
	To       v1alpha1.Image `json:"to"`
	LastGood v1alpha1.Image `json:"lastGood"`
}

func describe(s plan.Situation, u *v1alpha1.ImageUpdate, v viewer) update {
	status := &u.Status
	d := update{
		Workload: refOf(s.Key), Record: u.Name, Digests: record.Digests(u), Containers: each(u.Spec.Containers, describeChange),
		Trigger: line(string(u.Spec.Trigger)), By: line(u.Spec.By), RollbackOf: line(u.Spec.RollbackOf),
		Phase: line(string(status.Phase)), Reason: line(status.Reason), Message: line(status.Message),
		Stalled:       status.Phase == v1alpha1.PhaseRolling && rollout.Cause{Reason: rollout.Reason(status.Reason)}.IsTrouble(),
		CompletedLate: status.CompletedLateAt != nil, Notes: each(notes(s, u), line),
		CreatedAt: u.CreationTimestamp.UTC(), HeldUntil: timeOf(status.HeldUntil), FinishedAt: timeOf(status.FinishedAt),
		ApprovedBy: each(record.Voters(u, v1alpha1.DecisionApprove), line), RejectedBy: each(record.Voters(u, v1alpha1.DecisionReject), line),
		Need: needOf(s, u), Actions: offered(s, u, v),
	}
	if status.Phase == v1alpha1.PhasePending {
		d.ApprovalsNeeded = s.Settings.Gates.Approvals()
	}
	if progress := status.Rollout; progress != nil {
		d.StartedAt, d.Available, d.Wanted = progress.StartedAt.UTC(), progress.Available, progress.Wanted
	}
	return d
}

func describeChange(c v1alpha1.ContainerUpdate) containerChange {
	clean := func(i v1alpha1.Image) v1alpha1.Image {
		return v1alpha1.Image{Image: line(i.Image), Tag: line(i.Tag), Digest: line(i.Digest)}
	}
	return containerChange{line(c.Name), clean(c.From), clean(c.To), clean(c.LastGood)}
}

func timeOf(t *metav1.Time) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.UTC()
}

// notes tell what has happened to an update besides its verdict.
func notes(s plan.Situation, u *v1alpha1.ImageUpdate) []string {
	var all []string
	switch request := record.LastRequest(u); request.Action {
	case v1alpha1.ActionRollback:
		all = append(all, "Rollback requested by "+request.By)
	case v1alpha1.ActionRetry:
		all = append(all, "Retry requested by "+request.By)
	}
	if u == s.History.Latest() && record.Bad(u) {
		if slices.ContainsFunc(u.Status.Notices, func(n v1alpha1.Notice) bool { return n.Reason == plan.ReasonRollbackImpossible }) {
			all = append(all, "It cannot be rolled back: the registry has no earlier image to return to")
		} else if s.State.Paused {
			all = append(all, "No rollback begins while the "+string(s.Key.Kind)+" is paused")
		}
	}
	if override := u.Status.Override; override != nil {
		all = append(all, "The image was changed afterwards by "+cmp.Or(override.Manager, "someone else"))
	}
	return all
}

// need is why a person has to act.
type need string

const (
	needFailure  need = "failure"
	needSettings need = "settings"
	needApproval need = "approval"
)

// needOf is empty for an update that Skeg can be left alone with.
func needOf(s plan.Situation, u *v1alpha1.ImageUpdate) need {
	pending := u.Status.Phase == v1alpha1.PhasePending
	switch {
	case record.Failed(u) && standing(s, u):
		return needFailure
	case pending && u.Status.Reason == policy.ReasonAwaitingApproval:
		return needApproval
	case pending && u.Status.Reason == plan.ReasonStrategyCannotWork:
		return needSettings
	}
	return ""
}

// standing reports whether some container still has the image that the update gave it.
func standing(s plan.Situation, u *v1alpha1.ImageUpdate) bool {
	return slices.ContainsFunc(u.Spec.Containers, func(c v1alpha1.ContainerUpdate) bool { return survey.Standing(s, c.Name) == u })
}
