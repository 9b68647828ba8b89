package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"skeg.dev/skeg/image"
)

var (
	// errFull means that the inbox, or one repository's share of it, has no room for another tag.
	errFull    = errors.New("the inbox is full")
	errStopped = errors.New("the inbox has stopped")
)

// InboxOptions configures an Inbox.
type InboxOptions struct {
	// Client is already namespaced. If it is nil, hints are kept in memory only.
	Client corev1client.ConfigMapInterface
	// Name is the ConfigMap's.
	Name string
	// OnHint is called once for each version of a hint that Hints begins to
	// return, from any goroutine and with no lock held. It should not block.
	OnHint func(image.Hint)
	Log    logrus.FieldLogger
}

// Inbox holds the hints that the leader has not finished with.
//
// The hints are in one bounded ConfigMap, so that a push that any replica has acknowledged reaches the
// leader and survives a crash. Each version of a hint has a key of its own. Adding and removing are then
// merge patches that cannot conflict, and removing one version cannot take a newer one with it.
type Inbox struct {
	client corev1client.ConfigMapInterface
	name   string
	onHint func(image.Hint)
	log    logrus.FieldLogger

	writeNow  chan struct{}
	writeSoon chan struct{}
	stopped   chan struct{}
	synced    atomic.Bool
	// budget and restUntil belong to the writer.
	budget    *rate.Limiter
	restUntil time.Time

	mu     sync.RWMutex
	ledger *ledger
	// next is the write that will carry the ledger's unsent changes.
	next *commit
}

// NewInbox returns an empty Inbox. It stores nothing until Run is called.
func NewInbox(options InboxOptions) *Inbox {
	if options.Log == nil {
		options.Log = logrus.New()
	}
	if options.OnHint == nil {
		options.OnHint = func(image.Hint) {}
	}
	return &Inbox{
		client:    options.Client,
		name:      options.Name,
		onHint:    options.OnHint,
		log:       options.Log.WithField("inbox", options.Name),
		writeNow:  make(chan struct{}, 1),
		writeSoon: make(chan struct{}, 1),
		stopped:   make(chan struct{}),
		budget:    rate.NewLimiter(bytesPerSecond, burstBytes),
		ledger:    newLedger(options.Client != nil),
		next:      newCommit(),
	}
}

// Run watches the ConfigMap and writes to it until ctx ends. API errors are
// logged and retried. Call it once.
func (i *Inbox) Run(ctx context.Context) error {
	defer close(i.stopped)
	if i.client == nil {
		<-ctx.Done()
		return nil
	}
	informer, err := i.newInformer()
	if err != nil {
		return fmt.Errorf("watch ConfigMap %q: %w", i.name, err)
	}
	var group sync.WaitGroup
	group.Go(func() { informer.run(ctx, &i.synced) })
	i.writeUntilDone(ctx)
	group.Wait()
	return nil
}

// Synced reports whether the hints that were stored at start have been read.
func (i *Inbox) Synced() bool { return i.client == nil || i.synced.Load() }

// Put returns nil once the hints are stored, or already done with. They are
// visible, and OnHint has been called, before the write begins.
//
// An error withdraws nothing, since many senders never try again: the hints
// that had room stay visible, and their write is retried. A hint's Received is
// moved forward if that is needed to make it the newest for its tag.
func (i *Inbox) Put(ctx context.Context, hints []image.Hint) error {
	if len(hints) == 0 {
		return nil
	}
	var refused error
	i.mu.Lock()
	for _, hint := range hints {
		if err := i.ledger.put(hint, time.Now()); err != nil {
			refused = fmt.Errorf("keep hint for %s:%s: %w", hint.Repository, hint.Tag, err)
		}
	}
	write := i.next
	i.unlockAndAnnounce()
	if i.client == nil {
		return refused
	}
	signal(i.writeNow)
	if refused != nil {
		return refused
	}
	if err := write.wait(ctx, i.stopped); err != nil {
		return fmt.Errorf("write ConfigMap %q: %w", i.name, err)
	}
	return nil
}

// Hints returns a repository's hints, one per tag, newest first.
func (i *Inbox) Hints(repository image.Repository) []image.Hint {
	i.mu.RLock()
	defer i.mu.RUnlock()
	return newestFirst(i.ledger.appendHints(nil, repository))
}

// All returns the hints of every repository, newest first.
func (i *Inbox) All() []image.Hint {
	i.mu.RLock()
	defer i.mu.RUnlock()
	var hints []image.Hint
	for repository := range i.ledger.repositories {
		hints = i.ledger.appendHints(hints, repository)
	}
	return newestFirst(hints)
}

// Done hides this version of a hint at once and removes it from the ConfigMap
// soon after. A newer version stays. Done neither blocks nor calls OnHint.
func (i *Inbox) Done(hint image.Hint) {
	i.mu.Lock()
	i.ledger.done(hint)
	i.mu.Unlock()
	signal(i.writeSoon)
}

func (i *Inbox) unlockAndAnnounce() {
	news := i.ledger.takeNews()
	i.mu.Unlock()
	for _, hint := range news {
		i.onHint(hint)
	}
}

func newestFirst(hints []image.Hint) []image.Hint {
	slices.SortFunc(hints, func(a, b image.Hint) int { return compareHints(b, a) })
	return hints
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
