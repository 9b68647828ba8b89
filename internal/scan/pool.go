package scan

import (
	"context"
	"sync"
	"time"
)

const (
	// maxWorkersPerHost bounds the concurrent scans of one registry. Workloads that
	// share a repository wait for the same response, so far fewer requests reach it.
	maxWorkersPerHost = 64
	// scanTimeout leaves room for a list of many pages.
	scanTimeout = 5 * time.Minute
)

// pool runs scans in the background. It has a queue for each registry host, so that a slow one delays no other.
// The zero pool is ready to use, and has no goroutine until it is given work.
type pool struct {
	running sync.WaitGroup

	mu    sync.Mutex
	hosts map[string]*hostQueue
}

type hostQueue struct {
	urgent, routine []func()
	workers         int
}

// submit returns at once, and calls work from another goroutine.
func (p *pool) submit(ctx context.Context, host string, urgent bool, work func(context.Context)) {
	task := func() {
		ctx, cancel := context.WithTimeout(ctx, scanTimeout)
		defer cancel()
		work(ctx)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hosts == nil {
		p.hosts = map[string]*hostQueue{}
	}
	queue := p.hosts[host]
	if queue == nil {
		queue = &hostQueue{}
		p.hosts[host] = queue
	}
	if urgent {
		queue.urgent = append(queue.urgent, task)
	} else {
		queue.routine = append(queue.routine, task)
	}
	if queue.workers < maxWorkersPerHost {
		queue.workers++
		p.running.Go(func() {
			for task := p.next(host); task != nil; task = p.next(host) {
				task()
			}
		})
	}
}

// next returns nil to end the worker that calls it.
func (p *pool) next(host string) func() {
	p.mu.Lock()
	defer p.mu.Unlock()
	queue := p.hosts[host]
	for _, tasks := range []*[]func(){&queue.urgent, &queue.routine} {
		if len(*tasks) > 0 {
			task := (*tasks)[0]
			(*tasks)[0], *tasks = nil, (*tasks)[1:]
			return task
		}
	}
	if queue.workers--; queue.workers == 0 {
		delete(p.hosts, host)
	}
	return nil
}
