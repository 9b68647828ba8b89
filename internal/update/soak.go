package update

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/times"
	"skeg.dev/skeg/provider/rollout"
)

// The soak is the watch that follows a success. It leaves the record's phase alone, and sets the condition Stable:
//
//	 pods ready                      +--> True: the pods have run for the whole soak
//	------------> Unknown (Soaking) -+--> False: the image has regressed
//	                                 +--> Unknown (SoakInterrupted): the image is gone
//
// This file has those transitions, soak_clock.go counts the time, and regression.go weighs the evidence.

// Soak describes a soak that is in progress.
type Soak struct {
	// Until is when the soak will end. It is zero while Waiting says why that is not known.
	Until   time.Time `json:"until,omitzero"`
	Waiting string    `json:"waiting,omitempty"`
}

// Describe says how long the soak has left, or what it waits for.
func (s Soak) Describe(now time.Time) string {
	if s.Waiting != "" {
		return "the soak waits: " + s.Waiting
	}
	return fmt.Sprintf("soaking, %s left", max(time.Second, s.Until.Sub(now).Round(time.Second)))
}

// StableCondition returns the record's condition Stable. It is nil if no soak has begun.
func (u *Update) StableCondition() *metav1.Condition { return u.condition(conditionStable) }

// IsSoaking reports whether the update's soak is in progress.
func (u *Update) IsSoaking() bool {
	condition := u.StableCondition()
	return condition != nil && condition.Reason == ReasonSoaking
}

func (u *Update) hasStableStatus(status metav1.ConditionStatus) bool {
	return meta.IsStatusConditionPresentAndEqual(u.Status.Conditions, conditionStable, status)
}

// IsStable reports whether the change's image has passed its soak.
func (c *Change) IsStable() bool {
	return c.Update.hasStableStatus(metav1.ConditionTrue) && c.verified() && !c.isUnsoaked()
}

func (c *Change) isUnsoaked() bool { return c.note.Unsoaked }

// Soak returns how the update's soak stands, or nil if it is not soaking.
func (s *State) Soak(u *Update, now time.Time) *Soak {
	switch {
	case !u.IsSoaking():
		return nil
	case s.Invalid != nil:
		return &Soak{Waiting: "the settings are invalid"}
	}
	watch := s.watchSoak(u, now)
	until := watch.end(s.Settings.Soak)
	if obstacle, _ := watch.obstacle(); obstacle != "" && !now.Before(until) {
		return &Soak{Waiting: CleanMessage(obstacle)}
	}
	return &Soak{Until: times.Later(until, now).UTC().Truncate(time.Second)}
}

// soakingChanges returns the update's changes that a soak still watches. An image that has been replaced is
// watched for as long as pods have it, so that the rollback of its successor does not return to one that crashes.
func (s *State) soakingChanges(u *Update, progress soakProgress) []*Change {
	return filter(u.Changes, func(c *Change) bool {
		img := s.Image(c.Name)
		if img == nil || c.Health != Ready || c.Reverted() {
			return false
		}
		deployedAgain := img.Last != c && img.Last.To.Digest == c.To.Digest
		hasPods := slices.ContainsFunc(s.Pods, func(pod rollout.Pod) bool { return pod.Live() && progress.runsImage(&pod, c) })
		pulledAnother := !hasPods && slices.ContainsFunc(s.Pods, func(pod rollout.Pod) bool { return pod.Ready() && pod.Current })
		return c.InPlace && !pulledAnother || hasPods && !deployedAgain
	})
}

// startSoak begins the soak of an update whose pods have just been found ready. It goes in the same write as that verdict.
func (d *decision) startSoak(name string) {
	u := d.Update(name)
	if u.hasStableStatus(metav1.ConditionTrue) || u.hasStableStatus(metav1.ConditionFalse) {
		return
	}
	changes := filter(u.Changes, func(c *Change) bool { return c.InPlace && c.Health == Ready })
	d.edit(u, func(record *v1alpha1.ImageUpdate) {
		for _, c := range filter(changes, (*Change).isUnsoaked) {
			editNote(record, c.Name, func(note *changeNote) { note.Unsoaked = false }) // The clock starts again.
		}
	})
	if d.Settings.Soak == 0 && d.Invalid == nil {
		d.passSoak(u, changes, reasonNoSoak, "the soak is turned off")
		return
	}
	d.saveSoak(u, newSoakProgress(&d.Workload, changes, d.now))
}

func (d *decision) saveSoak(u *Update, progress soakProgress) {
	message := "the soak goes on once a pod is ready on the image"
	if !progress.Stopped {
		message = "the pods are watched until " + progress.end(d.Settings.Soak).UTC().Format(time.RFC3339)
	}
	d.edit(u, func(record *v1alpha1.ImageUpdate) {
		encodeAnnotation(record, soakAnnotation, progress)
		setStable(record, metav1.ConditionUnknown, ReasonSoaking, message, d.now)
	})
}

// advanceSoaks judges each update that is soaking. While the settings are invalid, its length and limits are unknown.
func (d *decision) advanceSoaks() {
	d.plan.Local.soaksSeenAt, d.plan.Local.unreadySince = nil, nil
	if d.Invalid != nil {
		return
	}
	for _, u := range filter(d.Updates, (*Update).IsSoaking) {
		d.advanceSoak(d.Update(u.Name))
	}
}

func (d *decision) advanceSoak(u *Update) {
	watch := d.watchSoak(u, d.now)
	if len(filter(watch.changes, (*Change).isUnsoaked)) == len(watch.changes) {
		d.needLiveRead()
		d.edit(u, func(record *v1alpha1.ImageUpdate) {
			setStable(record, metav1.ConditionUnknown, ReasonSoakInterrupted, "the image was replaced, rolled back or untracked during the soak", d.now)
		})
		return
	}
	watch.trackUnready(d.facts.Local.unreadySince)
	maps.Copy(watch.unreadySince, d.plan.Local.unreadySince) // Another update may be soaking too.
	d.plan.Local.unreadySince = watch.unreadySince
	// The pods' status may be out of date until the kubelets have reported after an outage.
	reportedAt := d.facts.WatchedSince.Add(kubeletDelay)
	cause, recheck := watch.regression(reportedAt)
	if cause.Reason != "" {
		d.regress(u, watch.changes, cause)
		return
	}
	d.requeueBy(recheck)
	progress := d.advanceSoakClock(u, watch)
	obstacle, recheck := watch.obstacle()
	switch end := times.Later(progress.end(d.Settings.Soak), reportedAt); {
	case d.Settings.Soak == 0:
		d.passSoak(u, watch.changes, reasonNoSoak, "the soak is turned off")
		return
	case progress.Stopped:
	case d.now.Before(end):
		d.requeueBy(end)
	case obstacle != "":
		d.requeueBy(recheck)
	default:
		d.needLiveRead()
		d.passSoak(u, watch.changes, reasonStayedUp, fmt.Sprintf("the pods ran for %s with no regression", d.Settings.Soak))
		return
	}
	d.leaveOutOthers(u, watch.changes)
	d.saveSoak(u, progress)
}

// passSoak calls the given changes stable, unless they were left out earlier.
func (d *decision) passSoak(u *Update, changes []*Change, reason, message string) {
	d.leaveOutOthers(u, changes)
	d.edit(u, func(record *v1alpha1.ImageUpdate) { setStable(record, metav1.ConditionTrue, reason, message, d.now) })
}

// leaveOutOthers keeps the update's other changes from becoming stable. The clock runs on without
// their images, so one that comes back later has not run for the whole soak.
func (d *decision) leaveOutOthers(u *Update, changes []*Change) {
	others := filter(u.Changes, func(c *Change) bool { return !slices.Contains(changes, c) && !c.isUnsoaked() })
	if len(others) == 0 {
		return
	}
	d.needLiveRead()
	d.edit(u, func(record *v1alpha1.ImageUpdate) {
		for _, c := range others {
			editNote(record, c.Name, func(note *changeNote) { note.Unsoaked = true })
		}
	})
}

// regress fails the changes for good. Containers that changed together are blamed together, as in a rollout.
func (d *decision) regress(u *Update, changes []*Change, cause rollout.Cause) {
	d.needLiveRead()
	d.plan.Culprit = rollout.ContainerKey{Pod: cause.Pod, Container: cause.Container}
	d.edit(u, func(record *v1alpha1.ImageUpdate) {
		for _, c := range changes {
			origin := d.Image(c.Name).neverStableOrigin(c)
			if u.IsRollback() && origin == nil {
				continue
			}
			if u.IsRollback() {
				record.Spec.Containers[slices.Index(u.Changes, c)].LastGood = origin.LastGood
			}
			editNote(record, c.Name, func(note *changeNote) {
				note.Phase, note.Reason, note.Message = v1alpha1.PhaseFailed, string(cause.Reason), CleanMessage("regressed after its success: "+cause.Message)
				note.Regressed, note.Verified, note.Excused = true, false, false
			})
		}
		setStable(record, metav1.ConditionFalse, string(cause.Reason), cause.Message, d.now)
		d.addNotice(record, EventRegressed, string(cause.Reason), cause.Message)
	})
}

// neverStableOrigin returns the last forward change to a rollback's image, if that image has never passed its soak.
// Only such an image is blamed for a regression after a rollback. Otherwise a cause outside the
// image, such as a database that is down, could take the workload back through one version after another.
func (img *ImageState) neverStableOrigin(rollback *Change) *Change {
	same := filter(img.Changes, func(c *Change) bool { return c.To.Digest == rollback.To.Digest })
	if slices.ContainsFunc(same, (*Change).IsStable) {
		return nil
	}
	return last(same, func(c *Change) bool { return !c.Update.IsRollback() && c.Update.StableCondition() != nil })
}

func setStable(record *v1alpha1.ImageUpdate, status metav1.ConditionStatus, reason, message string, now time.Time) {
	if reason != ReasonSoaking {
		delete(record.Annotations, soakAnnotation)
	}
	meta.SetStatusCondition(&record.Status.Conditions, metav1.Condition{
		Type: conditionStable, Status: status, Reason: reason, Message: CleanMessage(message), LastTransitionTime: storedTime(now),
	})
}
