package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// The reasons, beyond the tracker's own, for which a rollout makes no move.
const (
	ReasonTagMoved        rollout.Reason = "TagMoved"
	ReasonInvalidSettings rollout.Reason = "InvalidSettings"
)

// maxCleanExitAge matches the longest run whose end counts as a crash. A worker with longer runs needs no exception.
const maxCleanExitAge = time.Hour

// Goal returns what the record's rollout must reach.
func (s Situation) Goal(u *v1alpha1.ImageUpdate, answers Answers) rollout.Goal {
	goal := rollout.Goal{
		Terminate: s.terminates(), Timeout: s.Settings.Timeout, MaxRestarts: s.Settings.MaxRestarts, FailFast: s.Settings.FailFast,
		EarlierRestarts: record.EarlierRestarts(u),
		// One timeout has told of the refusal. More of them would only repeat that.
		WaitForEviction: s.WouldResume(u) && slices.ContainsFunc(s.earlierTries(u), record.Resumable),
	}
	switch {
	case s.Invalid != nil:
		goal.Paused = rollout.Cause{Reason: ReasonInvalidSettings, Message: s.Invalid.Error()}
		goal.Terminate = true // The strategy is unknown, so an OnDelete workload is not Applied yet.
	case s.Settings.Gates.Paused() && !record.IsRollback(u):
		goal.Paused = rollout.Cause{Reason: rollout.ReasonPaused, Message: "updates are paused"}
	}
	tagMissing := false
	for _, change := range u.Spec.Containers {
		container, _ := s.Container(change.Name)
		target := rollout.Target{
			Container: change.Name, Digest: image.Digest(change.To.Digest),
			Pinned: string(container.Image.Digest) == change.To.Digest || container.Role == policy.RoleVolume,
		}
		switch answer, answered := answers[change.Name]; {
		case target.Pinned || !answered:
		case answer.Finding.Served == "":
			tagMissing = true
		case tagLeft(change, answer.Finding):
			message := fmt.Sprintf("tag %s has moved on to %s", change.To.Tag, answer.Finding.Served.Short())
			goal.Withheld = rollout.Cause{Reason: ReasonTagMoved, Message: message}
		default:
			target.Same, target.Other = answer.Finding.Same, answer.Finding.Other
		}
		goal.Targets = append(goal.Targets, target)
	}
	if tagMissing {
		// A replacement could not be pulled, so no pod may go. The deadline holds.
		for i := range goal.Targets {
			goal.Targets[i].Other = nil
		}
	}
	return goal
}

// WouldResume reports whether the update would go on if a refused eviction made it time out now. Such a
// timeout says nothing against the image. It counts as a failure only if there are new pods and the owner wants them rolled back.
func (s Situation) WouldResume(u *v1alpha1.ImageUpdate) bool {
	noPodRanIt := u.Status.Rollout == nil || u.Status.Rollout.MostAvailable == 0
	return !record.IsRollback(u) && (noPodRanIt || s.Settings.OnFailure != policy.OnFailureRollback)
}

// Resumed returns the timed-out record that this one takes up again, or nil. Its gates were open for the same images.
func (s Situation) Resumed(u *v1alpha1.ImageUpdate) *v1alpha1.ImageUpdate {
	// A rejection since then takes the record's place as the one that is reopened, and a revert is noted on it.
	earlier := s.History.Reopened(u.Spec.Containers[0].Name)
	if earlier == nil || !record.Resumable(earlier) || earlier.Status.Override != nil || !slices.Equal(record.Digests(earlier), record.Digests(u)) {
		return nil
	}
	return earlier
}

// earlierTries returns the other records that were for one of this record's images.
func (s Situation) earlierTries(u *v1alpha1.ImageUpdate) record.History {
	return s.History.Where(func(other *v1alpha1.ImageUpdate) bool {
		return other.Name != u.Name && slices.ContainsFunc(u.Spec.Containers, func(change v1alpha1.ContainerUpdate) bool {
			earlier := record.Change(other, change.Name)
			return earlier != nil && earlier.To.Digest == change.To.Digest
		})
	})
}

// BeginProgress writes the progress of a rollout that starts now into its record.
func (s Situation) BeginProgress(u *v1alpha1.ImageUpdate) {
	progress := rollout.Begin(s.Pods, s.Now)
	progress.Wanted = s.State.Replicas
	progress.ExitsByDesign = slices.ContainsFunc(u.Spec.Containers, s.exitsCleanly)
	for _, earlier := range s.earlierTries(u) {
		progress.ExitsByDesign = progress.ExitsByDesign || record.ExitsByDesign(earlier)
		progress.CrashedAfter = max(progress.CrashedAfter, record.CrashedAfter(earlier))
	}
	SetProgress(u, progress)
	if _, replacesPods := s.Patch(u); !replacesPods {
		record.SetEarlierRestarts(u, rollout.CrashingContainers(s.Pods))
	}
}

// exitsCleanly reports whether the last good image keeps exiting with code 0. One such exit, or an old one, shows
// no design: a container that is stopped for a failed liveness probe may well exit so.
func (s Situation) exitsCleanly(change v1alpha1.ContainerUpdate) bool {
	if change.From.Digest != change.LastGood.Digest || change.From.Digest == change.To.Digest {
		return false
	}
	return slices.ContainsFunc(s.Pods, func(pod rollout.Pod) bool {
		container, _ := pod.Container(change.Name)
		// A runtime may report a pinned index by one of its manifests.
		isOld := string(image.DigestOfImageID(container.ImageID)) == change.From.Digest || strings.HasSuffix(container.Image, "@"+change.From.Digest)
		run := container.LastRun
		keepsExiting := run != nil && run.ExitCode == 0 && container.Restarts >= 2 && s.Now.Sub(run.Ended) < maxCleanExitAge
		return isOld && pod.Live() && keepsExiting
	})
}

// ProgressOf reads a rollout's progress from its record.
func ProgressOf(u *v1alpha1.ImageUpdate) rollout.Progress {
	stored := u.Status.Rollout
	progress := rollout.Progress{
		Started: stored.StartedAt.Time, Available: stored.Available, Wanted: stored.Wanted, MostAvailable: stored.MostAvailable,
		LastProgress: stored.LastProgressAt.Time, ClockStopped: stored.ClockStopped, StaleRetries: stored.StaleRetries,
		CrashedAfter: record.CrashedAfter(u), ExitsByDesign: record.ExitsByDesign(u),
	}
	if stored.NewestPodAtStart != nil {
		progress.NewestPodAtStart = stored.NewestPodAtStart.Time
	}
	return progress
}

// SetProgress writes a rollout's progress into its record.
func SetProgress(u *v1alpha1.ImageUpdate, progress rollout.Progress) {
	stored := u.Status.Rollout
	stored.StartedAt, stored.LastProgressAt = metav1.NewTime(progress.Started).Rfc3339Copy(), metav1.NewMicroTime(progress.LastProgress)
	stored.Available, stored.Wanted, stored.MostAvailable = progress.Available, progress.Wanted, progress.MostAvailable
	stored.ClockStopped, stored.StaleRetries = progress.ClockStopped, progress.StaleRetries
	record.SetCrashedAfter(u, progress.CrashedAfter)
	if progress.ExitsByDesign {
		record.SetExitsByDesign(u)
	}
	if !progress.NewestPodAtStart.IsZero() {
		stored.NewestPodAtStart = new(metav1.NewTime(progress.NewestPodAtStart))
	}
}
