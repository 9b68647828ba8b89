package scan

import (
	"context"
	"slices"
	"sync"
	"time"

	"skeg.dev/skeg/image"
)

// These limit the repositories of one registry that are scanned at once.
const (
	// maxActive is the usual limit. An urgent scan may pass it by urgentReserve.
	maxActive     = 64
	urgentReserve = 16
	// A repository that takes longer than overdueAfter stops counting as active, so that it cannot hold up the
	// healthy ones. Up to maxOverdue may do so. That bounds the connections to a registry that answers nothing.
	overdueAfter = time.Second
	maxOverdue   = 512
	// Repositories whose last scan failed after hangsAfter or more have a queue of their own, with the same limits.
	hangsAfter = 10 * time.Second
)

const (
	// maxScansPerRepository bounds the workloads that work on one repository's answers at once. They share its requests.
	maxScansPerRepository = 16
	// scanTimeout leaves room for a list of many pages.
	scanTimeout = 5 * time.Minute
)

// task is one scan. It reports whether the registry is known to have answered.
type task func(context.Context) (answered bool)

// pool runs scans in the background. It has a queue for each registry host, so that a slow one delays no other.
type pool struct {
	ctx     context.Context
	running sync.WaitGroup

	mu    sync.Mutex
	hosts map[string]*hostQueue
	// hanging has the repositories whose last scan hung.
	hanging map[image.Repository]bool
}

func newPool(ctx context.Context) *pool {
	return &pool{ctx: ctx, hosts: map[string]*hostQueue{}, hanging: map[image.Repository]bool{}}
}

type hostQueue struct {
	repositories     map[image.Repository]*repositoryQueue
	healthy, hanging waitList
	// overdue counts the healthy repositories that run and no longer count as active.
	overdue int
}

// waitList has the repositories that wait for their turn.
type waitList struct {
	urgent, routine []*repositoryQueue
	active          int
}

// next takes a repository for which there is room off the queue. It returns nil if there is none.
func (q *waitList) next() (r *repositoryQueue) {
	switch {
	case len(q.urgent) > 0 && q.active < maxActive+urgentReserve:
		r, q.urgent = q.urgent[0], q.urgent[1:]
	case len(q.routine) > 0 && q.active < maxActive:
		r, q.routine = q.routine[0], q.routine[1:]
	}
	return r
}

// repositoryQueue has the scans of one repository. It exists for as long as any waits or runs.
type repositoryQueue struct {
	name                         image.Repository
	host                         *hostQueue
	list                         *waitList
	tasks                        []task
	workers                      int
	hasTurn, isUrgent, isOverdue bool
	// timer is nil unless the repository is healthy and its turn has come.
	timer *time.Timer
}

// submit returns at once, and calls work from another goroutine.
func (p *pool) submit(repository image.Repository, urgent bool, work task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.queueOf(repository)
	if r.tasks = append(r.tasks, work); urgent {
		r.makeUrgent()
	}
	p.addWorkers(r)
	p.dispatch(r.host)
}

// queueOf returns the repository's queue. A new one waits behind the routine scans.
func (p *pool) queueOf(repository image.Repository) *repositoryQueue {
	host := p.hosts[repository.Host()]
	if host == nil {
		host = &hostQueue{repositories: map[image.Repository]*repositoryQueue{}}
		p.hosts[repository.Host()] = host
	}
	r := host.repositories[repository]
	if r == nil {
		r = &repositoryQueue{name: repository, host: host, list: &host.healthy}
		if p.hanging[repository] {
			r.list = &host.hanging
		}
		host.repositories[repository], r.list.routine = r, append(r.list.routine, r)
	}
	return r
}

// makeUrgent moves the repository's scans ahead, if they still wait for their turn.
func (p *pool) makeUrgent(repository image.Repository) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if host := p.hosts[repository.Host()]; host != nil && host.repositories[repository] != nil {
		host.repositories[repository].makeUrgent()
		p.addWorkers(host.repositories[repository])
		p.dispatch(host)
	}
}

func (r *repositoryQueue) makeUrgent() {
	if !r.hasTurn && !r.isUrgent {
		r.list.routine = slices.DeleteFunc(r.list.routine, func(other *repositoryQueue) bool { return other == r })
		r.list.urgent = append(r.list.urgent, r)
	}
	r.isUrgent = true
}

// dispatch starts the repositories for which the host has room.
func (p *pool) dispatch(host *hostQueue) {
	for _, list := range []*waitList{&host.healthy, &host.hanging} {
		for r := list.next(); r != nil; r = list.next() {
			if r.hasTurn, list.active = true, list.active+1; list == &host.healthy {
				r.timer = time.AfterFunc(overdueAfter, func() { p.markOverdue(r) })
			}
			p.addWorkers(r)
		}
	}
}

func (p *pool) markOverdue(r *repositoryQueue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.workers > 0 && r.host.overdue < maxOverdue {
		r.isOverdue, r.list.active, r.host.overdue = true, r.list.active-1, r.host.overdue+1
		p.addWorkers(r)
		p.dispatch(r.host)
	}
}

// addWorkers starts the scans of a repository whose turn has come. Routine ones run one after another for as long as
// that is quick, since the first usually fetches what the others need, and they would only take memory while they wait.
func (p *pool) addWorkers(r *repositoryQueue) {
	limit := maxScansPerRepository
	switch {
	case !r.hasTurn:
		return
	case r.list == &r.host.healthy && !r.isUrgent && !r.isOverdue:
		limit = 1
	}
	for range min(len(r.tasks), limit-r.workers) {
		r.workers++
		p.running.Go(func() {
			for work := p.next(r); work != nil; work = p.next(r) {
				p.run(r.name, work)
			}
		})
	}
}

func (p *pool) run(repository image.Repository, work task) {
	ctx, cancel := context.WithTimeout(p.ctx, scanTimeout)
	defer cancel()
	began := time.Now()
	answered := work(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	if answered {
		delete(p.hanging, repository)
	} else if time.Since(began) >= hangsAfter {
		p.hanging[repository] = true
	}
}

// next returns nil to end the worker that calls it. The last worker of a repository gives up its turn.
func (p *pool) next(r *repositoryQueue) (work task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(r.tasks) > 0 {
		work, r.tasks[0] = r.tasks[0], nil
		r.tasks = r.tasks[1:]
		return work
	}
	if r.workers--; r.workers > 0 {
		return nil
	}
	host := r.host
	if r.isOverdue {
		host.overdue--
	} else {
		r.list.active--
	}
	if r.timer != nil {
		r.timer.Stop()
	}
	if delete(host.repositories, r.name); len(host.repositories) == 0 {
		delete(p.hosts, r.name.Host())
	}
	p.dispatch(host)
	return nil
}

// forget drops what is known about a repository that no workload tracks any more.
func (p *pool) forget(repository image.Repository) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.hanging, repository)
}
