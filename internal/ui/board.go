package ui

import (
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"time"

	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/survey"
	"skeg.dev/skeg/provider/kubernetes"
)

const (
	// coalesce is how long all viewers share one view, whatever changes meanwhile.
	coalesce = 250 * time.Millisecond
	// viewLife is how long a view is patched. Then it is dropped, and only a viewer brings another.
	viewLife = time.Minute
)

// view is the rows of all workloads at one revision, trouble first. It never changes.
type view struct {
	revision string
	made     time.Time
	// rows are pointers, so that the next view shares those that have not changed.
	rows      []*survey.Row
	workloads int
}

// board keeps a view while someone looks, and reads again only the workloads that have changed.
type board struct {
	options   *Options
	situation func(kubernetes.Key) (plan.Situation, bool)
	// process tells this board's revisions from those of another replica.
	process    string
	unanswered unanswered

	// making is held while a view is made, so that the watches need not wait for that.
	making sync.Mutex
	view   *view

	mu      sync.Mutex
	changes uint64
	// stale is nil while there is no view.
	stale map[kubernetes.Key]bool
}

func newBoard(options *Options, situation func(kubernetes.Key) (plan.Situation, bool)) *board {
	return &board{options: options, situation: situation, process: rand.Text()[:8]}
}

func (b *board) changed(key kubernetes.Key) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.changes++
	if b.stale != nil {
		b.stale[key] = true
	}
}

// revision is read before the data that it is to stand for, so that no change is missed.
func (b *board) revision() string {
	b.unanswered.renew(b.options.Daemon, b.changed)
	b.mu.Lock()
	defer b.mu.Unlock()
	return fmt.Sprintf("%s-%d", b.process, b.changes)
}

func (b *board) current() *view {
	b.making.Lock()
	defer b.making.Unlock()
	revision := b.revision()
	if b.view != nil && (b.view.revision == revision || time.Since(b.view.made) < coalesce) {
		return b.view
	}
	stale := b.swapStale(map[kubernetes.Key]bool{})
	if b.view == nil {
		time.AfterFunc(viewLife, b.drop)
		b.view, stale = &view{}, b.everything()
	}
	b.view = b.reread(b.view, stale, revision)
	return b.view
}

// reread returns a view like old, with fresh rows for the stale workloads.
func (b *board) reread(old *view, stale map[kubernetes.Key]bool, revision string) *view {
	next := &view{revision: revision, rows: make([]*survey.Row, 0, len(old.rows)+len(stale))}
	dropped := map[kubernetes.Key]bool{}
	for _, row := range old.rows {
		if key := keyOf(row); stale[key] {
			dropped[key] = true
		} else {
			next.rows = append(next.rows, row)
		}
	}
	next.workloads = old.workloads - len(dropped)
	for key := range stale {
		s, ok := b.situation(key)
		if !ok {
			continue
		}
		rows := b.unanswered.mark(survey.Rows(s, nil))
		for i := range rows {
			next.rows = append(next.rows, &rows[i])
		}
		if len(rows) > 0 {
			next.workloads++
		}
	}
	slices.SortFunc(next.rows, survey.Compare)
	next.made = time.Now()
	return next
}

func (b *board) everything() map[kubernetes.Key]bool {
	all := map[kubernetes.Key]bool{}
	for _, w := range b.options.Workloads.Workloads() {
		if w.HasSettings() {
			all[w.Key] = true
		}
	}
	return all
}

func (b *board) swapStale(next map[kubernetes.Key]bool) map[kubernetes.Key]bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	stale := b.stale
	b.stale = next
	return stale
}

func (b *board) drop() {
	b.making.Lock()
	defer b.making.Unlock()
	b.view = nil
	b.swapStale(nil)
}

func keyOf(row *survey.Row) kubernetes.Key {
	return kubernetes.Key{Kind: row.Kind, Namespace: row.Namespace, Name: row.Name}
}
