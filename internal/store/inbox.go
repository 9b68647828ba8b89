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
	// errInboxFull means that the inbox has reached its limit on tags, either in total or for one repository.
	errInboxFull    = errors.New("the inbox is full")
	errInboxStopped = errors.New("the inbox has stopped")
)

// InboxOptions configures an Inbox.
type InboxOptions struct {
	// Client is already namespaced. If it is nil, hints are kept in memory only.
	Client corev1client.ConfigMapInterface
	// Name is the name of the ConfigMap.
	Name string
	// OnHint is called once for each new version of a hint, as soon as Hints returns that version. It may be called
	// from any goroutine, with no lock held, and should not block.
	OnHint func(image.Hint)
	Log    logrus.FieldLogger
}

// Inbox holds the hints (accepted webhooks) that the leader has not yet finished processing.
//
// The hints are stored in one ConfigMap of bounded size, so that a push that any replica has acknowledged reaches the
// leader and survives a crash. Each version of a hint has its own key. Additions and removals are therefore merge
// patches that cannot conflict, and removing one version never removes a newer one.
type Inbox struct {
	client corev1client.ConfigMapInterface
	name   string
	onHint func(image.Hint)
	log    logrus.FieldLogger

	writeNow  chan struct{}
	writeSoon chan struct{}
	stopped   chan struct{}
	synced    atomic.Bool
	// writeLimiter and throttledUntil are used only by the goroutine of runWriter, so they need no lock.
	writeLimiter   *rate.Limiter
	throttledUntil time.Time

	mu    sync.RWMutex
	state *inboxState
	// nextWrite is the write that will store the state's pending changes.
	nextWrite *inboxWrite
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
		client:       options.Client,
		name:         options.Name,
		onHint:       options.OnHint,
		log:          options.Log.WithField("inbox", options.Name),
		writeNow:     make(chan struct{}, 1),
		writeSoon:    make(chan struct{}, 1),
		stopped:      make(chan struct{}),
		writeLimiter: rate.NewLimiter(inboxBytesPerSecond, inboxBurstBytes),
		state:        newInboxState(options.Client != nil),
		nextWrite:    newInboxWrite(),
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
	i.runWriter(ctx)
	group.Wait()
	return nil
}

// Synced reports whether the hints that were stored at start have been read.
func (i *Inbox) Synced() bool { return i.client == nil || i.synced.Load() }

// Put returns nil once the hints are stored in the ConfigMap, or have already been passed to Done. Hints returns them,
// and OnHint is called for them, before the write begins.
//
// Many senders never retry a webhook, so an error does not undo the call: the hints that fitted in the inbox stay
// visible, and their write is retried. A hint's Received time is moved forward if that is needed to make it the newest
// for its tag.
func (i *Inbox) Put(ctx context.Context, hints []image.Hint) error {
	if len(hints) == 0 {
		return nil
	}
	var putErr error
	i.mu.Lock()
	for _, hint := range hints {
		if err := i.state.put(hint, time.Now()); err != nil {
			putErr = fmt.Errorf("store the webhook for %s:%s: %w", hint.Repository, hint.Tag, err)
		}
	}
	write := i.nextWrite
	i.unlockAndNotify()
	if i.client == nil {
		return putErr
	}
	wakeWriter(i.writeNow)
	if putErr != nil {
		return putErr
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
	return sortHintsNewestFirst(i.state.appendHints(nil, repository))
}

// All returns the hints of every repository, newest first.
func (i *Inbox) All() []image.Hint {
	i.mu.RLock()
	defer i.mu.RUnlock()
	var hints []image.Hint
	for repository := range i.state.repositories {
		hints = i.state.appendHints(hints, repository)
	}
	return sortHintsNewestFirst(hints)
}

// Done hides this version of a hint at once and removes it from the ConfigMap
// soon after. A newer version stays. Done neither blocks nor calls OnHint.
func (i *Inbox) Done(hint image.Hint) {
	i.mu.Lock()
	i.state.done(hint)
	i.mu.Unlock()
	wakeWriter(i.writeSoon)
}

func (i *Inbox) unlockAndNotify() {
	hints := i.state.takeNewHints()
	i.mu.Unlock()
	for _, hint := range hints {
		i.onHint(hint)
	}
}

func sortHintsNewestFirst(hints []image.Hint) []image.Hint {
	slices.SortFunc(hints, func(a, b image.Hint) int { return compareHints(b, a) })
	return hints
}

// wakeWriter never blocks, since one waiting signal is enough.
func wakeWriter(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
