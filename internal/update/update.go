package update

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
)

// Update is one ImageUpdate record, with the values that are derived from it.
type Update struct {
	*v1alpha1.ImageUpdate
	Stage Stage
	// Changes has one entry for each of the record's containers.
	Changes   []*Change
	WriteBack WriteBack
}

// ReadUpdate interprets one record on its own. The fields of its changes that depend on the workload are set by Fold.
func ReadUpdate(record *v1alpha1.ImageUpdate) *Update {
	u := &Update{ImageUpdate: record, Stage: stageOf(record), WriteBack: readWriteBack(record)}
	notes := decodeAnnotation[changeNotes](record, changesAnnotation)
	for i, spec := range record.Spec.Containers {
		u.Changes = append(u.Changes, readChange(u, spec, notes[spec.Name], i))
	}
	return u
}

// Change returns the update's change to a container, or nil.
func (u *Update) Change(container string) *Change {
	return last(u.Changes, func(c *Change) bool { return c.Name == container })
}

// Delivered reports whether the update has reached the pod template.
func (u *Update) Delivered() bool { return u.Status.Rollout != nil && u.Status.Rollout.Generation != 0 }

// IsUpdate reports whether the record is meant to change the workload. The others only store a block or a baseline.
func (u *Update) IsUpdate() bool { return !u.IsBlock() && !u.isBaseline() }

func (u *Update) isBaseline() bool { return u.Spec.Trigger == v1alpha1.TriggerBaseline }

// IsRollback reports whether the update undoes another.
func (u *Update) IsRollback() bool { return u.Spec.RollbackOf != "" }

// InPlace reports whether any container still has the image that this update gave it.
func (u *Update) InPlace() bool {
	return u.AnyChange(func(c *Change) bool { return c.InPlace })
}

// EndedWell reports whether the update succeeded, was applied or completed late, and has not turned out bad since.
func (u *Update) EndedWell() bool { return u.AnyChange((*Change).EndedWell) }

// Failure returns the first change whose rollout failed or timed out and has not completed since, or nil.
func (u *Update) Failure() *Change {
	if i := slices.IndexFunc(u.Changes, func(c *Change) bool { return c.RolloutFailed }); i >= 0 {
		return u.Changes[i]
	}
	return nil
}

// MainChange returns the change to show for the whole update: one that failed, or else one that was not superseded.
func (u *Update) MainChange() *Change {
	i := slices.IndexFunc(u.Changes, func(c *Change) bool { return c.Phase != v1alpha1.PhaseSuperseded })
	return cmp.Or(u.Failure(), u.Changes[max(i, 0)])
}

// LastRequest returns the newest request, which may concern only some of the changes. It is zero if there is none.
func (u *Update) LastRequest() v1alpha1.Request {
	if n := len(u.Spec.Requests); n > 0 {
		return u.Spec.Requests[n-1]
	}
	return v1alpha1.Request{}
}

// ChangedAt returns when the record was created, ended or last got a request, whichever is latest.
func (u *Update) ChangedAt() time.Time {
	times := []time.Time{u.CreationTimestamp.Time, u.LastRequest().At.Time}
	if u.Status.FinishedAt != nil {
		times = append(times, u.Status.FinishedAt.Time)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// Digests returns the digests of the targets, which a vote must name.
func (u *Update) Digests() []string {
	digests := make([]string, len(u.Changes))
	for i, c := range u.Changes {
		digests[i] = c.To.Digest
	}
	return digests
}

// Voters names those who voted this way on the update's digests.
func (u *Update) Voters(decision v1alpha1.Decision) []string {
	var voters []string
	for _, vote := range u.Spec.Votes {
		if vote.Decision == decision && u.countsVote(vote) {
			voters = append(voters, vote.By)
		}
	}
	return voters
}

func (u *Update) countsVote(vote v1alpha1.Vote) bool {
	digests := u.Digests()
	if u.Delivered() && len(vote.Digests) > 0 {
		// The first release appended other containers to a record as it began, after the votes had been cast.
		digests = digests[:min(len(digests), len(vote.Digests))]
	}
	return slices.Equal(vote.Digests, digests)
}

// HasUndeliveredNotices reports whether some receiver has yet to get one of the record's notices.
func HasUndeliveredNotices(record *v1alpha1.ImageUpdate) bool {
	return slices.ContainsFunc(record.Status.Notices, func(n v1alpha1.Notice) bool { return len(n.Undelivered) > 0 })
}

func (u *Update) isPending() bool { return u.Stage == Gated || u.Stage == Delivering }

// order is the update's place among the workload's rollouts. The update must have begun.
func (u *Update) order() int64 { return u.Status.Rollout.Order }

func (u *Update) hasResumableChange() bool { return u.AnyChange((*Change).resumable) }

func (u *Update) condition(kind string) *metav1.Condition {
	return meta.FindStatusCondition(u.Status.Conditions, kind)
}

// openChanges returns the changes that still wait for this update's verdict.
func (u *Update) openChanges() []*Change { return filter(u.Changes, (*Change).IsOpen) }

// sameTargets reports whether two updates move the same containers to the same tags and digests.
func (u *Update) sameTargets(other *Update) bool {
	return u.Spec.RollbackOf == other.Spec.RollbackOf && slices.EqualFunc(u.Changes, other.Changes, (*Change).sameTarget)
}

// AnyChange reports whether one of the update's changes passes the test.
func (u *Update) AnyChange(test func(*Change) bool) bool { return slices.ContainsFunc(u.Changes, test) }

// replacedByPrefix begins the message of an update that a newer one has superseded. The newer record's name follows.
const replacedByPrefix = "replaced by "

// Replacement returns the update that has superseded this one. It is nil if there is none, or its record is gone.
func (s *State) Replacement(u *Update) *Update {
	return s.Update(strings.TrimPrefix(u.Status.Message, replacedByPrefix))
}
