package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Phase is the stage that an update has reached. Every phase except Pending and Rolling is final.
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
	// PhaseRecorded is the phase of a block or a baseline, which is not an update.
	PhaseRecorded Phase = "Recorded"
)

// ImageUpdateStatus is the progress and the result of an update.
type ImageUpdateStatus struct {
	// Phase is the stage that the update has reached. It is Pending while the update waits to start, and Rolling while
	// it is in progress. The other phases are final: Succeeded (the new pods are available), Failed, TimedOut, Applied
	// (the change was made, but there are no pods to verify or Kubernetes does not replace them all), Superseded
	// (another change replaced the update), Rejected (a user voted against it) and Expired (it was not approved in
	// time). A record whose trigger is "block" or "baseline" changes nothing, and is Recorded.
	Phase Phase `json:"phase,omitempty"`
	// Reason is a CamelCase identifier that says why the update is in its phase, such as AwaitingApproval. It is
	// stable across releases, so programs can rely on it.
	Reason string `json:"reason,omitempty"`
	// Message is a human-readable explanation of the phase. Its wording can change between releases.
	Message string `json:"message,omitempty"`
	// Summary holds short texts for the columns of kubectl get. Programs should read the other fields instead.
	// +optional
	Summary Summary `json:"summary,omitzero"`
	// HeldUntil is the time at which the gate that holds a Pending update opens, or at which its request for approval
	// expires. It is unset if that time is unknown, and in every other phase.
	HeldUntil *metav1.Time `json:"heldUntil,omitempty"`
	// Rollout is the progress of the update. It is unset until the update starts.
	Rollout *Rollout `json:"rollout,omitempty"`
	// FinishedAt is the time at which the update reached a final phase.
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`
	// CompletedLateAt is the time at which the new pods became available, if that happened after the update had ended
	// as Failed or TimedOut. The phase does not change in that case.
	CompletedLateAt *metav1.Time `json:"completedLateAt,omitempty"`
	// Override is set if a user or another tool has changed the image that this update wrote to the workload.
	Override *Override `json:"override,omitempty"`
	// Notices lists the notifications about this update, and the receivers to which each has yet to be delivered.
	Notices []Notice `json:"notices,omitempty"`
	// Conditions holds the conditions Finished, Succeeded and Failed, for use with kubectl wait. An update that timed
	// out through no fault of its image also has the condition Resumable. Once its pods are ready, an update has the
	// condition Stable, which is Unknown during the soak, True after it, and False if the image has regressed.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Summary holds short texts for the columns of kubectl get.
type Summary struct {
	// Workload is the kind and name of the workload, such as "deployment/web".
	Workload string `json:"workload,omitempty"`
	// From is a short form of the previous images, separated by commas.
	From string `json:"from,omitempty"`
	// To is a short form of the target images, separated by commas.
	To string `json:"to,omitempty"`
	// Ready is the number of available pods on the target images and the number that are wanted, such as "2/3".
	Ready string `json:"ready,omitempty"`
}

// Rollout is the progress of an update. It holds what Skeg needs to resume the update after a restart.
type Rollout struct {
	// Order numbers the rollouts of a workload in the order in which they started. It can differ from the order of
	// spec.sequence, because an update that a gate held can start after one that was created later.
	Order int64 `json:"order"`
	// StartedAt is the time at which the rollout started.
	StartedAt metav1.Time `json:"startedAt"`
	// Generation is the workload's generation at which the pod template first showed the change. It is zero before
	// then.
	Generation int64 `json:"generation,omitempty"`
	// Available is the number of available pods that run the target images.
	Available int32 `json:"available"`
	// Wanted is the number of pods that must be available on the target images for the rollout to complete. It changes
	// if the workload is scaled.
	Wanted int32 `json:"wanted"`
	// MostAvailable is the highest number of pods that have been available on the target images at once. Only a number
	// above it counts as progress. It is lowered if the workload is scaled down.
	MostAvailable int32 `json:"mostAvailable,omitempty"`
	// LastProgressAt is the time from which the rollout's timeout is measured. It is reset when mostAvailable
	// increases, and when the timeout resumes after it was suspended.
	LastProgressAt metav1.MicroTime `json:"lastProgressAt"`
	// ClockStopped is true while the timeout is suspended, for example because the workload is paused.
	ClockStopped bool `json:"clockStopped,omitempty"`
	// NewestPodAtStart is the creation time of the newest pod that existed when the rollout started. Pods that were
	// created later count as replacements. Comparing creation times avoids any dependence on Skeg's own clock.
	NewestPodAtStart *metav1.Time `json:"newestPodAtStart,omitempty"`
	// StaleRetries is the number of times since the last progress that Skeg has tried again to replace a pod, for
	// example because its replacement started with the old image.
	StaleRetries int32 `json:"staleRetries,omitempty"`
}

// Override describes a change that a user or another tool made to the image that an update wrote.
type Override struct {
	// Manager is the field manager that made the change. It is empty if it is unknown.
	Manager string `json:"manager,omitempty"`
	// At is the time at which Skeg noticed the change.
	At metav1.Time `json:"at"`
	// Images lists the images that the workload had after the change, in the order of spec.containers.
	Images []string `json:"images,omitempty"`
	// Reverted is true if the change restored an older image, or undid the restart that this update made.
	Reverted bool `json:"reverted,omitempty"`
	// Reapply is true if Skeg may apply the reverted update one more time, because the workload's on-revert setting is
	// "reapply".
	Reapply bool `json:"reapply,omitempty"`
}

// Notice is one notification about an update. Skeg stores it before sending it, so that a restart does not lose it.
type Notice struct {
	// Event is what happened, such as Started, Waiting or RolledBack, or the name of a final phase.
	Event string `json:"event"`
	// Reason is a CamelCase identifier for the cause of the event. It can be empty.
	Reason string `json:"reason,omitempty"`
	// At is the time at which the event happened.
	At metav1.Time `json:"at"`
	// Detail is the human-readable text of the notification. It is removed once no delivery is outstanding.
	Detail string `json:"detail,omitempty"`
	// Undelivered lists the names of the receivers to which the notification has yet to be delivered.
	Undelivered []string `json:"undelivered,omitempty"`
}
