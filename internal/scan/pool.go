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
	// A repository whose last scan failed after hangsAfter or more waits until fewer than maxActive are overdue.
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
	repositories map[image.Repository]*repositoryQueue
	// These have the repositories that wait for their turn.
	urgent, routine, hanging []*repositoryQueue
	active, overdue          int
}

// repositoryQueue has the scans of one repository. It exists for as long as any waits or runs.
type repositoryQueue struct {
	name  image.Repository
	host  *hostQueue
	tasks []task
	// workers is zero until the repository's turn has come.
	workers             int
	isUrgent, isOverdue bool
	timer               *time.Timer
}

// submit returns at once, and calls work from another goroutine.
func (p *pool) submit(repository image.Repository, urgent bool, work task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	host := p.hosts[repository.Host()]
	if host == nil {
		host = &hostQueue{repositories: map[image.Repository]*repositoryQueue{}}
		p.hosts[repository.Host()] = host
	}
	r, isKnown := host.repositories[repository]
	if !isKnown {
		r = &repositoryQueue{name: repository, host: host}
		host.repositories[repository] = r
	}
	r.tasks = append(r.tasks, work)
	switch {
	case r.workers > 0:
		p.addWorkers(r, 1)
	case !isKnown && p.hanging[repository]:
		host.hanging = append(host.hanging, r)
	case !isKnown:
		host.routine = append(host.routine, r)
	}
	if urgent {
		r.moveAhead()
	}
	p.dispatch(host)
}

// makeUrgent moves the repository's scans ahead, if they still wait for their turn.
func (p *pool) makeUrgent(repository image.Repository) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if host := p.hosts[repository.Host()]; host != nil && host.repositories[repository] != nil {
		host.repositories[repository].moveAhead()
		p.dispatch(host)
	}
}

// moveAhead puts a waiting repository among the urgent ones. One that is known to hang only goes first among those that do.
func (r *repositoryQueue) moveAhead() {
	host := r.host
	if r.workers > 0 || r.isUrgent {
		return
	}
	if i := slices.Index(host.hanging, r); i >= 0 {
		host.hanging = slices.Insert(slices.Delete(host.hanging, i, i+1), 0, r)
		return
	}
	host.routine = slices.DeleteFunc(host.routine, func(other *repositoryQueue) bool { return other == r })
	r.isUrgent, host.urgent = true, append(host.urgent, r)
}

// dispatch starts the repositories for which the host has room.
func (p *pool) dispatch(host *hostQueue) {
	for {
		var r *repositoryQueue
		switch {
		case len(host.urgent) > 0 && host.active < maxActive+urgentReserve:
			r, host.urgent = host.urgent[0], host.urgent[1:]
		case len(host.routine) > 0 && host.active < maxActive:
			r, host.routine = host.routine[0], host.routine[1:]
		case len(host.hanging) > 0 && host.overdue < maxActive:
			r, host.hanging = host.hanging[0], host.hanging[1:]
			r.isOverdue = true
		default:
			return
		}
		if r.isOverdue {
			host.overdue++
		} else {
			host.active++
			r.timer = time.AfterFunc(overdueAfter, func() { p.markOverdue(r) })
		}
		p.addWorkers(r, len(r.tasks))
	}
}

func (p *pool) markOverdue(r *repositoryQueue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.workers > 0 && r.host.overdue < maxOverdue {
		r.isOverdue, r.host.active, r.host.overdue = true, r.host.active-1, r.host.overdue+1
		p.dispatch(r.host)
	}
}

func (p *pool) addWorkers(r *repositoryQueue, wanted int) {
	for range min(wanted, maxScansPerRepository-r.workers) {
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
		host.active--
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
