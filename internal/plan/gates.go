package plan

import (
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/resolve"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

const (
	// ReasonStrategyCannotWork holds an update that the chosen strategy could not deliver.
	ReasonStrategyCannotWork = "StrategyCannotWork"
	// ReasonQueued holds an update while too many others roll.
	ReasonQueued = "Queued"
	// ReasonNewerImage ends a record whose place a later one has taken.
	ReasonNewerImage = "NewerImage"
	// ReasonFlappedBack ends a record whose flapping tag has come to rest on the image that runs.
	ReasonFlappedBack = "FlappedBack"
	// ReasonRollbackImpossible warns that the registry has no earlier image to return to.
	ReasonRollbackImpossible = "RollbackImpossible"
)

// Hold returns what keeps the record from beginning. The proposal is nil for
// one that queues behind the policy's present choice. Nothing holds a rollback.
func (s Situation) Hold(u *v1alpha1.ImageUpdate, p *Proposal) (policy.Hold, bool) {
	if record.IsRollback(u) {
		return policy.Hold{}, false
	}
	// Stored times are rounded down to a second.
	askedAt := s.askedAt(u).Add(time.Second)
	// A daemon that was down at the deadline finds late votes beside those that came in time.
	inTime := *u
	inTime.Spec.Votes = slices.DeleteFunc(slices.Clone(u.Spec.Votes), func(vote v1alpha1.Vote) bool {
		// A date that is still to come shows only that the voter's clock is wrong.
		return vote.At.After(askedAt.Add(s.Settings.Gates.ApprovalDeadline())) && !vote.At.After(s.Now)
	})
	candidate := policy.Candidate{
		FirstSeen:   s.firstSeen(u).Add(time.Second),
		AskedAt:     askedAt,
		Approvers:   record.Voters(&inTime, v1alpha1.DecisionApprove),
		SteadyUntil: s.steadyUntil(u),
	}
	if p != nil {
		candidate.Unverified = p.unverified
	}
	if hold, held := s.Settings.Gates.Hold(candidate, s.Now); held {
		return hold, true
	}
	if s.State.Paused {
		return policy.Hold{Reason: string(rollout.ReasonPaused), Message: "the " + string(s.Key.Kind) + " is paused"}, true
	}
	if p != nil && p.unworkable != "" {
		return policy.Hold{Reason: ReasonStrategyCannotWork, Message: p.unworkable}, true
	}
	return policy.Hold{}, false
}

// firstSeen is when the youngest of the record's images was seen. One that waited beside others keeps its age.
func (s Situation) firstSeen(u *v1alpha1.ImageUpdate) time.Time {
	if resumed := s.Resumed(u); resumed != nil {
		return resumed.CreationTimestamp.Time
	}
	var youngest time.Time
	for _, change := range u.Spec.Containers {
		seen := u.CreationTimestamp.Time
		for _, earlier := range s.History {
			same := record.Change(earlier, change.Name)
			if same != nil && len(earlier.Spec.Containers) > 1 && versionOf(same.To) == versionOf(change.To) && earlier.CreationTimestamp.Time.Before(seen) {
				seen = earlier.CreationTimestamp.Time
			}
		}
		if seen.After(youngest) {
			youngest = seen
		}
	}
	return youngest
}

// askedAt is when people were first asked. Another gate may have held the record long before.
func (s Situation) askedAt(u *v1alpha1.ImageUpdate) time.Time {
	for _, notice := range u.Status.Notices {
		if notice.Reason == policy.ReasonAwaitingApproval {
			return notice.At.Time
		}
	}
	return s.Now.Truncate(time.Second)
}

// Ripe returns the newest record that has waited out min-age and every other gate, or nil.
func (s Situation) Ripe() *v1alpha1.ImageUpdate {
	if s.Settings.Gates.MinAge() == 0 {
		return nil
	}
	var unsigned record.History
	for _, u := range slices.Backward(s.History.Waiting()) {
		switch _, held := s.Hold(u, nil); {
		case held || record.IsRollback(u):
		case u.Status.Reason == policy.ReasonAwaitingSignature:
			unsigned = append(unsigned, u)
		default:
			return u
		}
	}
	if len(unsigned) == 0 {
		return nil
	}
	// Any of them may be signed later, so they take turns. The odd length of a turn keeps it out of step with the polls.
	const turn = 31
	return unsigned[s.Now.Unix()/turn%int64(len(unsigned))]
}

func (s Situation) queued(container string) resolve.Version {
	if change := record.Change(s.Ripe(), container); change != nil {
		return versionOf(change.To)
	}
	return resolve.Version{}
}
