package plan

import (
	"slices"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/resolve"
	"skeg.dev/skeg/provider/rollout"
)

// Proposal is the update that the policy calls for.
type Proposal struct {
	Containers []v1alpha1.ContainerUpdate
	Strategy   v1alpha1.Strategy
	// Trigger and By are set only where the history, not a poll or a webhook, is the cause.
	Trigger    v1alpha1.Trigger
	By         string
	RollbackOf string
	// unverified says why a required signature does not hold.
	unverified string
	// unworkable says why the strategy that the user chose cannot deliver the image.
	unworkable string
}

// Matches reports whether the record is for the very images that are proposed.
func (p *Proposal) Matches(u *v1alpha1.ImageUpdate) bool {
	own := u.Spec.Containers
	if u.Status.Rollout != nil {
		// As it began, it took on the unfinished changes of the rollout before it.
		own = own[:min(len(own), len(p.Containers))]
	}
	return p.RollbackOf == u.Spec.RollbackOf && slices.EqualFunc(p.Containers, own, func(a, b v1alpha1.ContainerUpdate) bool {
		return a.Name == b.Name && versionOf(a.To) == versionOf(b.To)
	})
}

// Propose returns what should happen next: a rollback, else an update. It is nil if nothing should.
func (s Situation) Propose(answers Answers) *Proposal {
	if rollback := s.proposeRollback(answers); rollback != nil {
		return rollback
	}
	return s.propose(answers, s.choose)
}

// ProposeQueued returns the update that a waiting record describes, if the registry still bears it out.
func (s Situation) ProposeQueued(u *v1alpha1.ImageUpdate, answers Answers) *Proposal {
	proposal := s.propose(answers, func(c Tracked, answer Answer) *resolve.Candidate {
		if record.Change(u, c.Name) == nil {
			return nil
		}
		return answer.Finding.Queued
	})
	if proposal == nil || !proposal.Matches(u) {
		return nil
	}
	return proposal
}

func (s Situation) propose(answers Answers, choose func(Tracked, Answer) *resolve.Candidate) *Proposal {
	var p Proposal
	for _, c := range s.Tracked() {
		answer, ok := answers[c.Name]
		if !ok {
			continue
		}
		candidate := choose(c, answer)
		if candidate == nil {
			continue
		}
		p.Containers = append(p.Containers, s.change(c, answer, candidate.Version))
		if candidate.Unverified != "" {
			p.unverified = candidate.Unverified
		}
		if u := s.History.Reopened(c.Name); u != nil && versionOf(record.Change(u, c.Name).To) == candidate.Version {
			p.Trigger, p.By = v1alpha1.TriggerReapply, ""
			if record.Retried(u) || record.Resumable(u) {
				p.Trigger, p.By = v1alpha1.TriggerRetry, record.LastRequest(u).By
			}
		}
	}
	if p.Containers == nil {
		return nil
	}
	s.chooseStrategy(&p, answers)
	return &p
}

// choose returns the image that a container should move to, or nil.
func (s Situation) choose(c Tracked, answer Answer) *resolve.Candidate {
	found := answer.Finding
	if found.Best != nil {
		return found.Best
	}
	u, change := s.standing(c.Name)
	if u != nil && u == s.History.Reopened(c.Name) && record.Failed(u) && !tagLeft(*change, found) && found.Served != "" {
		// The failed image is still in place. To retry it is to judge it afresh.
		return &resolve.Candidate{Version: versionOf(change.To)}
	}
	if found.Moved == nil || !slices.ContainsFunc(answer.Query.Running, isIn(found.Other)) {
		return nil
	}
	if u != nil && !tagLeft(*change, found) && s.covers(u, c, found) && !s.needsPin(c) {
		return nil
	}
	return found.Moved
}

// covers reports whether an earlier update to the served image is all that the old pods will get.
func (s Situation) covers(u *v1alpha1.ImageUpdate, c Tracked, found resolve.Finding) bool {
	if record.Open(u) || record.IsRollback(u) && record.Failed(u) {
		return true
	}
	return u.Status.Phase == v1alpha1.PhaseApplied && !slices.ContainsFunc(s.oldPods(c, found), func(pod *rollout.Pod) bool {
		// Pods of an older template are for the workload's own controller to replace, and those of
		// a workload that was scaled to zero for it to remove.
		return s.State.Replicas > 0 && rollout.Replaceable(s.State, pod, s.terminates()) && (pod.Current || s.State.OnDelete)
	})
}

// tagLeft reports whether the tag now serves another image than the change was for.
func tagLeft(change v1alpha1.ContainerUpdate, found resolve.Finding) bool {
	target := rollout.Sighting{ImageID: change.To.Digest}
	return found.Served != "" && string(found.Served) != change.To.Digest && !slices.Contains(found.Same, target)
}

func (s Situation) oldPods(c Tracked, found resolve.Finding) []*rollout.Pod {
	return slices.DeleteFunc(s.comparablePods(c), func(pod *rollout.Pod) bool {
		sighting, _ := pod.Sighting(c.Name)
		return !slices.Contains(found.Other, sighting)
	})
}

func isIn(set []rollout.Sighting) func(rollout.Sighting) bool {
	return func(sighting rollout.Sighting) bool { return slices.Contains(set, sighting) }
}
