package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Phase is where an update stands. Every phase but Pending and Rolling is final.
type Phase string

// The phases.
const (
	PhasePending    Phase = "Pending"
	PhaseRolling    Phase = "Rolling"
	PhaseSucceeded  Phase = "Succeeded"
	PhaseFailed     Phase = "Failed"
	PhaseTimedOut   Phase = "TimedOut"
	PhaseApplied    Phase = "Applied"
	PhaseSuperseded Phase = "Superseded"
	PhaseRejected   Phase = "Rejected"
	PhaseExpired    Phase = "Expired"
)

// ImageUpdateStatus is what Skeg has observed and done.
type ImageUpdateStatus struct {
	Phase Phase `json:"phase,omitempty"`
	// Reason is a stable word for why the update is in its phase.
	Reason string `json:"reason,omitempty"`
	// Message gives the cause in plain words.
	Message string `json:"message,omitempty"`
	// +optional
	Summary Summary `json:"summary,omitzero"`
	// HeldUntil is when the gate that holds a Pending update opens or expires, if that is known.
	HeldUntil *metav1.Time `json:"heldUntil,omitempty"`
	// Rollout is set once the update has begun.
	Rollout    *Rollout     `json:"rollout,omitempty"`
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`
	// CompletedLateAt is when the pods became ready after all, following Failed or TimedOut.
	CompletedLateAt *metav1.Time `json:"completedLateAt,omitempty"`
	// Override is set once someone else has changed the image that this update wrote.
	Override *Override `json:"override,omitempty"`
	// Notices lists what was announced, and who has yet to receive it.
	Notices []Notice `json:"notices,omitempty"`
	// Conditions has Finished, Succeeded and Failed, for kubectl wait.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Summary is short text for kubectl's columns. Programs should read the other fields.
type Summary struct {
	Workload string `json:"workload,omitempty"`
	From     string `json:"from,omitempty"`
	To       string `json:"to,omitempty"`
	Ready    string `json:"ready,omitempty"`
}

// Rollout is the progress of an update, with all that another process needs to carry on.
type Rollout struct {
	// Order numbers a workload's rollouts as they began. A held record can begin after a later one.
	Order     int64       `json:"order"`
	StartedAt metav1.Time `json:"startedAt"`
	// Generation is the workload's once the update was applied, and zero before.
	Generation int64 `json:"generation,omitempty"`
	// Available counts the pods that are available on the target.
	Available int32 `json:"available"`
	Wanted    int32 `json:"wanted"`
	// MostAvailable is the highest Available so far.
	MostAvailable int32 `json:"mostAvailable,omitempty"`
	// LastProgressAt is when MostAvailable last rose, or a hold ended. The timeout counts from it.
	LastProgressAt metav1.MicroTime `json:"lastProgressAt"`
	// ClockStopped is true while the timeout does not count, as under a pause.
	ClockStopped bool `json:"clockStopped,omitempty"`
	// NewestPodAtStart tells replacements from the pods that were there before, by the API server's clock.
	NewestPodAtStart *metav1.Time `json:"newestPodAtStart,omitempty"`
	// StaleRetries counts the retries since the last progress, as for a replacement that came back on the old image.
	StaleRetries int32 `json:"staleRetries,omitempty"`
}

// Override describes someone else's change to the image.
type Override struct {
	// Manager is the field manager that made it.
	Manager string      `json:"manager,omitempty"`
	At      metav1.Time `json:"at"`
	// Images are what the workload had then, in the order of spec.containers.
	Images []string `json:"images,omitempty"`
	// Reverted is true if it put an older image back.
	Reverted bool `json:"reverted,omitempty"`
	// Reapply is true if Skeg may update once more.
	Reapply bool `json:"reapply,omitempty"`
}

// Notice is one announcement. It is stored before it is sent, so it survives a restart.
type Notice struct {
	Event  string      `json:"event"`
	Reason string      `json:"reason,omitempty"`
	At     metav1.Time `json:"at"`
	// Detail is kept until every receiver has the notice.
	Detail string `json:"detail,omitempty"`
	// Undelivered names the receivers that have not taken it yet.
	Undelivered []string `json:"undelivered,omitempty"`
}
