package update

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/provider/rollout"
)

// These facts are stored in annotations and conditions, and not in fields, because the first release's command line
// writes a record back without the fields that it does not know. A value that cannot be parsed counts as none.
const (
	changesAnnotation         = "skeg.dev/changes"
	claimedActorAnnotation    = "skeg.dev/claimed-actor"
	crashedAfterAnnotation    = "skeg.dev/crashed-after"
	earlierRestartsAnnotation = "skeg.dev/earlier-restarts"
	exitsByDesignAnnotation   = "skeg.dev/exits-by-design"
	lastFlipAnnotation        = "skeg.dev/last-flip"
	seenTagsAnnotation        = "skeg.dev/seen-tags"
	tagOrderAnnotation        = "skeg.dev/tag-order"
	writeBackAnnotation       = "skeg.dev/write-back"
	soakAnnotation            = "skeg.dev/soak-progress"
)

// The conditions that a record has only while they are true.
const (
	conditionApprovalRequested = "ApprovalRequested"
	conditionPassedUpstream    = "PassedUpstream"
	conditionPinMissing        = "PinMissing"
	conditionRequestClosed     = "RequestClosed"
	conditionResumable         = "Resumable"
	conditionRollbackDelayed   = "RollbackDelayed"
	conditionStaleImage        = "StaleImage"
)

// conditionStable is the outcome of the soak. A record has it once its pods have been ready.
const conditionStable = "Stable"

// changeNotes has, by container, where a change differs from its record's status.
type changeNotes map[string]changeNote

type changeNote struct {
	// Phase, Reason and Message are set if the change has another verdict than its record.
	Phase   v1alpha1.Phase `json:"phase,omitempty"`
	Reason  string         `json:"reason,omitempty"`
	Message string         `json:"message,omitempty"`
	// Verified is true if the pods were seen ready on the image after the verdict.
	Verified bool `json:"verified,omitempty"`
	// Excused is true if the rollout failed because of another update's container.
	Excused  bool         `json:"excused,omitempty"`
	Override overrideKind `json:"override,omitempty"`
	// Regressed is true if the failure in this note was found during the soak.
	Regressed bool `json:"regressed,omitempty"`
	// Unsoaked is true if the condition Stable is about the record's other changes only.
	Unsoaked bool `json:"unsoaked,omitempty"`
	// CrashedLater is true if the image kept crashing after it had passed its soak.
	CrashedLater bool `json:"crashedLater,omitempty"`
	// FromStable is true if the image that this change replaced had no soak on record, and its pods had been ready for one.
	FromStable bool `json:"fromStable,omitempty"`
}

// overrideKind classifies someone else's edit of an image that Skeg wrote. Reverted means that they put an older
// image back, Reapply is a revert that Skeg may undo once, and Replaced is any other edit.
type overrideKind string

const (
	overrideReplaced overrideKind = "Replaced"
	overrideReverted overrideKind = "Reverted"
	overrideReapply  overrideKind = "Reapply"
)

func editNote(record *v1alpha1.ImageUpdate, container string, edit func(*changeNote)) {
	notes := changeNotes{}
	maps.Copy(notes, decodeAnnotation[changeNotes](record, changesAnnotation))
	note := notes[container]
	edit(&note)
	notes[container] = note
	encodeAnnotation(record, changesAnnotation, notes)
}

// Progress returns the stored progress of an update that has begun.
func (u *Update) Progress() rollout.Progress {
	stored := u.Status.Rollout
	progress := rollout.Progress{
		Started: stored.StartedAt.Time, LastProgress: stored.LastProgressAt.Time,
		Available: stored.Available, Wanted: stored.Wanted, MostAvailable: stored.MostAvailable,
		ClockStopped: stored.ClockStopped, StaleRetries: stored.StaleRetries,
		CrashedAfter: u.crashedAfter(), ExitsByDesign: u.ExitsByDesign(),
	}
	if stored.NewestPodAtStart != nil {
		progress.NewestPodAtStart = stored.NewestPodAtStart.Time
	}
	return progress
}

func setProgress(record *v1alpha1.ImageUpdate, progress rollout.Progress) {
	stored := record.Status.Rollout
	stored.StartedAt, stored.LastProgressAt = storedTime(progress.Started), metav1.NewMicroTime(progress.LastProgress)
	stored.Available, stored.Wanted, stored.MostAvailable = progress.Available, progress.Wanted, progress.MostAvailable
	stored.ClockStopped, stored.StaleRetries = progress.ClockStopped, progress.StaleRetries
	if !progress.NewestPodAtStart.IsZero() {
		stored.NewestPodAtStart = new(metav1.NewTime(progress.NewestPodAtStart))
	}
	setCrashedAfter(record, progress.CrashedAfter)
	if progress.ExitsByDesign {
		metav1.SetMetaDataAnnotation(&record.ObjectMeta, exitsByDesignAnnotation, "true")
	}
}

// ClaimedActor returns who the webhook's caller said has pushed the image. It may be empty.
func (u *Update) ClaimedActor() string { return u.Annotations[claimedActorAnnotation] }

// ExitsByDesign reports whether the last good image kept exiting with code 0 when the update began.
func (u *Update) ExitsByDesign() bool { return u.Annotations[exitsByDesignAnnotation] == "true" }

func (u *Update) crashedAfter() time.Duration {
	run, _ := time.ParseDuration(u.Annotations[crashedAfterAnnotation])
	return run
}

func setCrashedAfter(record *v1alpha1.ImageUpdate, run time.Duration) {
	if run > 0 {
		metav1.SetMetaDataAnnotation(&record.ObjectMeta, crashedAfterAnnotation, run.String())
	}
}

// maxEarlierRestarts keeps the record of a large workload small. One crashing container is enough for a verdict.
const maxEarlierRestarts = 20

type restartCount struct {
	rollout.ContainerKey
	Restarts int32 `json:"restarts"`
}

// earlierRestarts returns the restart counts of the containers that were crashing when the rollout began.
func (u *Update) earlierRestarts() map[rollout.ContainerKey]int32 {
	restarts := map[rollout.ContainerKey]int32{}
	for _, count := range decodeAnnotation[[]restartCount](u.ImageUpdate, earlierRestartsAnnotation) {
		restarts[count.ContainerKey] = count.Restarts
	}
	return restarts
}

// setEarlierRestarts stores the lowest of the counts, since the kubelet restarts those containers soonest.
func setEarlierRestarts(record *v1alpha1.ImageUpdate, restarts map[rollout.ContainerKey]int32) {
	var counts []restartCount
	for key, n := range restarts {
		counts = append(counts, restartCount{key, n})
	}
	slices.SortFunc(counts, func(a, b restartCount) int {
		return cmp.Or(cmp.Compare(a.Restarts, b.Restarts), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Container, b.Container))
	})
	if counts != nil {
		encodeAnnotation(record, earlierRestartsAnnotation, counts[:min(len(counts), maxEarlierRestarts)])
	}
}

func decodeAnnotation[T any](record *v1alpha1.ImageUpdate, key string) T {
	var none T
	text, ok := record.Annotations[key]
	if !ok {
		return none
	}
	var value T
	if json.Unmarshal([]byte(text), &value) != nil {
		return none
	}
	return value
}

func encodeAnnotation[T any](record *v1alpha1.ImageUpdate, key string, value T) {
	text, _ := json.Marshal(value) // The types that are stored always encode.
	metav1.SetMetaDataAnnotation(&record.ObjectMeta, key, string(text))
}
