package controller

import (
	"slices"
	"sync"

	"skeg.dev/skeg/provider/kubernetes"
)

// rolloutLimiter limits how many workloads roll at once. The others take turns in the order in which they came.
type rolloutLimiter struct {
	limit   int
	requeue func(kubernetes.Key)

	mu      sync.Mutex
	rolling map[kubernetes.Key]bool
	queue   []kubernetes.Key
}

func newRolloutLimiter(limit int, requeue func(kubernetes.Key)) *rolloutLimiter {
	return &rolloutLimiter{limit: limit, requeue: requeue, rolling: map[kubernetes.Key]bool{}}
}

func (l *rolloutLimiter) mayTake(key kubernetes.Key) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.hasTurn(key)
}

func (l *rolloutLimiter) take(key kubernetes.Key) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.hasTurn(key) {
		return false
	}
	l.rolling[key] = true
	l.leaveQueue(key)
	return true
}

func (l *rolloutLimiter) hasTurn(key kubernetes.Key) bool {
	ahead := slices.Index(l.queue, key)
	if ahead < 0 {
		ahead = len(l.queue)
	}
	return l.rolling[key] || len(l.rolling)+ahead < l.limit
}

func (l *rolloutLimiter) leaveQueue(key kubernetes.Key) {
	l.queue = slices.DeleteFunc(l.queue, func(k kubernetes.Key) bool { return k == key })
}

// set records whether a workload is rolling or waiting, and requeues the workloads whose turn has come.
func (l *rolloutLimiter) set(key kubernetes.Key, rolling, queued bool) {
	if l.limit == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if rolling == l.rolling[key] && queued == slices.Contains(l.queue, key) {
		return
	}
	delete(l.rolling, key)
	l.leaveQueue(key)
	if rolling {
		l.rolling[key] = true
	} else if queued {
		l.queue = append(l.queue, key)
	}
	for _, next := range l.queue[:max(0, min(len(l.queue), l.limit-len(l.rolling)))] {
		l.requeue(next)
	}
}
