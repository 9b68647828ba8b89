package rollout

import (
	"time"

	"skeg.dev/skeg/internal/times"
)

// Verdict is how a rollout stands. Every verdict but Rolling is final.
type Verdict string

// The verdicts.
const (
	Rolling Verdict = "Rolling"
	// Succeeded means that every wanted pod is available on the target and no old pod is left.
	Succeeded Verdict = "Succeeded"
	// Failed means that waiting longer would not help.
	Failed Verdict = "Failed"
	// TimedOut means that there was no progress for the whole timeout.
	TimedOut Verdict = "TimedOut"
	// Applied means that the workload is not meant to run all its pods on the target yet.
	Applied Verdict = "Applied"
	// Superseded means that the one pod being followed gave way to a replacement.
	Superseded Verdict = "Superseded"
)

// Reason is a stable word for a cause.
type Reason string

// The reasons for Succeeded and Applied.
const (
	ReasonPodsReady   Reason = "PodsReady"
	ReasonCompleted   Reason = "Completed"
	ReasonNoPods      Reason = "NoPods"
	ReasonNotYetRun   Reason = "NotYetRun"
	ReasonPartitioned Reason = "Partitioned"
	ReasonOnDelete    Reason = "OnDelete"
)

// The reasons for Rolling. The one that holds at the end is the reason for Failed or TimedOut.
const (
	ReasonProgressing          Reason = "Progressing"
	ReasonPaused               Reason = "Paused"
	ReasonPodNotReady          Reason = "PodNotReady"
	ReasonImagePullFailed      Reason = "ImagePullFailed"
	ReasonInvalidImage         Reason = "InvalidImage"
	ReasonContainerCrashing    Reason = "ContainerCrashing"
	ReasonContainerCannotStart Reason = "ContainerCannotStart"
	ReasonUnschedulable        Reason = "Unschedulable"
	ReasonPodsNotCreated       Reason = "PodsNotCreated"
	ReasonStaleImage           Reason = "StaleImage"
	ReasonEvictionBlocked      Reason = "EvictionBlocked"
	ReasonOldPodsRemain        Reason = "OldPodsRemain"
)

// The reasons that end a wait at once.
const (
	ReasonWorkloadDeleted Reason = "WorkloadDeleted"
	ReasonJobFailed       Reason = "JobFailed"
	ReasonPodFailed       Reason = "PodFailed"
	ReasonPodDisrupted    Reason = "PodDisrupted"
)

// Cause says why a rollout stands as it does. The zero Cause is none.
type Cause struct {
	Reason  Reason
	Message string
	// Pod and Container name the culprit, if there is one.
	Pod, Container string
}

// IsTrouble reports whether the cause is more than the usual wait for pods.
func (c Cause) IsTrouble() bool {
	switch c.Reason {
	case ReasonImagePullFailed, ReasonInvalidImage, ReasonContainerCrashing, ReasonContainerCannotStart,
		ReasonUnschedulable, ReasonPodsNotCreated, ReasonStaleImage, ReasonEvictionBlocked:
		return true
	default:
		return false
	}
}

// Outcome is one judgement.
type Outcome struct {
	Verdict Verdict
	Cause
	Progress Progress
	// Evict lists the pods that may be evicted now, in order.
	Evict []Pod
	// Retry is true if the step is a second try, as after a replacement came back
	// on the old image. With no pod to evict, it asks for a restart.
	Retry bool
	// Outage says why the workload is down. It is zero if a pod is ready, or if the first ones are merely starting.
	Outage Cause
	// Recheck is when the judgement may change though no object does. It may be zero.
	Recheck time.Time
}

func (o *Outcome) recheckBy(t time.Time) { o.Recheck = times.Earlier(o.Recheck, t) }
