package controller

import (
	"slices"
	"sync"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/provider/kubernetes"
)

// slots limits how many workloads roll at once. The others take turns in the order that they came.
type slots struct {
	limit int
	wake  func(kubernetes.Key)

	mu      sync.Mutex
	rolling map[kubernetes.Key]bool
	queue   []kubernetes.Key
}

func newSlots(limit int, wake func(kubernetes.Key)) *slots {
	return &slots{limit: limit, wake: wake, rolling: map[kubernetes.Key]bool{}}
}

func (s *slots) mayTake(key kubernetes.Key) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hasTurn(key)
}

func (s *slots) take(key kubernetes.Key) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.hasTurn(key) {
		return false
	}
	s.rolling[key] = true
	s.leaveQueue(key)
	return true
}

func (s *slots) hasTurn(key kubernetes.Key) bool {
	ahead := slices.Index(s.queue, key)
	if ahead < 0 {
		ahead = len(s.queue)
	}
	return s.rolling[key] || len(s.rolling)+ahead < s.limit
}

func (s *slots) leaveQueue(key kubernetes.Key) {
	s.queue = slices.DeleteFunc(s.queue, func(k kubernetes.Key) bool { return k == key })
}

// update sets what a workload is doing, and wakes those whose turn that makes it.
func (s *slots) update(key kubernetes.Key, rolling, queued bool) {
	if s.limit == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if rolling == s.rolling[key] && queued == slices.Contains(s.queue, key) {
		return
	}
	delete(s.rolling, key)
	s.leaveQueue(key)
	if rolling {
		s.rolling[key] = true
	} else if queued {
		s.queue = append(s.queue, key)
	}
	for _, next := range s.queue[:max(0, min(len(s.queue), s.limit-len(s.rolling)))] {
		s.wake(next)
	}
}

// needsSlot is false for a rollback, which must not wait, and where no pod will restart.
func (p *pass) needsSlot(u *v1alpha1.ImageUpdate) bool {
	return p.MaxRollouts > 0 && !record.IsRollback(u) && p.State.Replicas > 0
}

// holdsSlot is false for a rollout that is held with no deadline, as by a pause, or it could stop all others.
func (p *pass) holdsSlot() bool {
	return slices.ContainsFunc(p.History, func(u *v1alpha1.ImageUpdate) bool {
		return u.Status.Phase == v1alpha1.PhaseRolling && u.Status.Rollout != nil && !u.Status.Rollout.ClockStopped
	})
}

// wantsSlot is false for a workload that could not use its turn, so that it holds up no other.
func (p *pass) wantsSlot() bool {
	return p.Invalid == nil && slices.ContainsFunc(p.History.Waiting(), func(u *v1alpha1.ImageUpdate) bool {
		return u.Status.Reason == plan.ReasonQueued && p.registryError(u) == nil
	})
}
