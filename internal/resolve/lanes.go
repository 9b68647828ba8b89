package resolve

import (
	"context"
	"sync"
	"time"
)

const (
	// laneWidth is how many requests one host serves at a time. Workloads that
	// share a repository wait on one answer, so far fewer reach the registry.
	laneWidth = 64
	// longestSearch leaves room for a list of many pages.
	longestSearch = 5 * time.Minute
)

// Lanes answers requests in the background, with a queue for each registry
// host, so that a slow one delays no other.
type Lanes struct {
	resolver Resolver
	running  sync.WaitGroup

	mu    sync.Mutex
	hosts map[string]*lane
}

type lane struct {
	urgent, routine []func()
	workers         int
}

// NewLanes returns lanes that have no goroutine until they are given work.
func NewLanes(resolver Resolver) *Lanes {
	return &Lanes{resolver: resolver, hosts: map[string]*lane{}}
}

// Submit returns at once, and calls done from another goroutine.
func (l *Lanes) Submit(ctx context.Context, request *Request, done func(Finding, error)) {
	l.enqueue(ctx, request.Current.Repository.Host(), request.Urgent, func(ctx context.Context) { done(l.resolver.Resolve(ctx, *request)) })
}

// Check returns at once, and tells done from another goroutine whether the registry still bears out a calm.
func (l *Lanes) Check(ctx context.Context, calm Calm, since time.Time, done func(holds bool)) {
	l.enqueue(ctx, calm.repository.Host(), false, func(ctx context.Context) { done(l.resolver.holds(ctx, calm, since)) })
}

func (l *Lanes) enqueue(ctx context.Context, host string, urgent bool, work func(context.Context)) {
	task := func() {
		ctx, cancel := context.WithTimeout(ctx, longestSearch)
		defer cancel()
		work(ctx)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	queue := l.hosts[host]
	if queue == nil {
		queue = &lane{}
		l.hosts[host] = queue
	}
	if urgent {
		queue.urgent = append(queue.urgent, task)
	} else {
		queue.routine = append(queue.routine, task)
	}
	if queue.workers < laneWidth {
		queue.workers++
		l.running.Go(func() {
			for task := l.next(host); task != nil; task = l.next(host) {
				task()
			}
		})
	}
}

// Wait returns once all submitted work is done.
func (l *Lanes) Wait() { l.running.Wait() }

// next returns nil to end the worker that calls it.
func (l *Lanes) next(host string) func() {
	l.mu.Lock()
	defer l.mu.Unlock()
	queue := l.hosts[host]
	for _, tasks := range []*[]func(){&queue.urgent, &queue.routine} {
		if len(*tasks) > 0 {
			task := (*tasks)[0]
			(*tasks)[0], *tasks = nil, (*tasks)[1:]
			return task
		}
	}
	if queue.workers--; queue.workers == 0 {
		delete(l.hosts, host)
	}
	return nil
}
