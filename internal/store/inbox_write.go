package store

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	inboxFieldManager = "skeg"
	// inboxRemovalDelay is how long a removal waits, so that it can share a write with other removals or with a Put.
	inboxRemovalDelay    = 250 * time.Millisecond
	maxInboxRetryDelay   = 8 * time.Second
	inboxWriteTimeout    = 5 * time.Second
	inboxShutdownTimeout = time.Second
)

// Writes are rate-limited by size, because etcd keeps a whole copy of the ConfigMap for each write until the next
// compaction. Without a limit, a flood of webhooks on a large inbox could fill etcd.
const (
	inboxBytesPerSecond = 512 << 10
	inboxBurstBytes     = 4 << 20
	// maxInboxWriteCost caps what one write counts against the limit, so that a Put waits at most about half a second.
	maxInboxWriteCost = inboxBytesPerSecond / 2
)

// inboxWrite is one write of the ConfigMap. Every Put since the start of the previous write waits for it.
type inboxWrite struct {
	finished chan struct{}
	err      error
}

func newInboxWrite() *inboxWrite { return &inboxWrite{finished: make(chan struct{})} }

func (w *inboxWrite) wait(ctx context.Context, stopped <-chan struct{}) error {
	err := errInboxStopped
	select {
	case <-w.finished:
	case <-stopped:
	case <-ctx.Done():
		err = ctx.Err()
	}
	select {
	case <-w.finished:
		return w.err
	default:
		return err
	}
}

// runWriter writes pending changes until ctx ends. It is the only writer, so the removal of a key is never sent before
// the write that added it.
func (i *Inbox) runWriter(ctx context.Context) {
	var due <-chan time.Time
	delay := inboxRemovalDelay
	for {
		select {
		case <-ctx.Done():
			i.flushOnShutdown(ctx)
			return
		case <-i.writeSoon:
			if due == nil {
				due = time.After(delay)
			}
			continue
		case <-i.writeNow:
		case <-due:
		}
		i.waitForRateLimit(ctx)
		err := i.flush(ctx, inboxWriteTimeout)
		if err == nil {
			due, delay = nil, inboxRemovalDelay
			continue
		}
		if delay == inboxRemovalDelay && ctx.Err() == nil {
			i.log.WithError(err).Warn("cannot write the webhook inbox; trying again")
		}
		due, delay = time.After(delay), min(2*delay, maxInboxRetryDelay)
	}
}

// waitForRateLimit waits until the rate limit allows another write. It returns at once except during a flood.
func (i *Inbox) waitForRateLimit(ctx context.Context) {
	if delay := time.Until(i.throttledUntil); delay > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(delay):
		}
	}
}

func (i *Inbox) recordWriteCost(stored *corev1.ConfigMap) {
	now := time.Now()
	i.throttledUntil = now.Add(i.writeLimiter.ReserveN(now, min(stored.Size(), maxInboxWriteCost)).DelayFrom(now))
}

// flushOnShutdown writes the last removals, so that the next process does not handle those hints again.
func (i *Inbox) flushOnShutdown(ctx context.Context) {
	if err := i.flush(context.WithoutCancel(ctx), inboxShutdownTimeout); err != nil {
		i.log.WithError(err).Warn("cannot write the webhook inbox before stopping")
	}
}

func (i *Inbox) flush(ctx context.Context, timeout time.Duration) error {
	i.mu.Lock()
	sent, write := i.state.takePending(), i.nextWrite
	i.nextWrite = newInboxWrite()
	i.mu.Unlock()
	defer close(write.finished)
	if len(sent) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var resourceVersion string
	resourceVersion, write.err = i.applyPatch(ctx, sent)
	i.mu.Lock()
	if write.err == nil {
		i.state.writeSucceeded(sent, resourceVersion)
	} else {
		i.state.writeFailed(sent)
	}
	i.unlockAndNotify()
	return write.err
}

// applyPatch patches the ConfigMap, or creates it if it is missing, and returns its new resourceVersion.
func (i *Inbox) applyPatch(ctx context.Context, sent inboxPatch) (string, error) {
	stored, err := i.patch(ctx, sent)
	if apierrors.IsNotFound(err) {
		first := i.newConfigMap(sent)
		if len(first.Data) == 0 {
			return "", nil
		}
		stored, err = i.client.Create(ctx, first, metav1.CreateOptions{FieldManager: inboxFieldManager})
		if apierrors.IsAlreadyExists(err) {
			stored, err = i.patch(ctx, sent)
		}
	}
	if err != nil {
		return "", err
	}
	i.recordWriteCost(stored)
	return stored.ResourceVersion, nil
}

func (i *Inbox) patch(ctx context.Context, sent inboxPatch) (*corev1.ConfigMap, error) {
	patch, err := json.Marshal(struct {
		Data inboxPatch `json:"data"`
	}{sent})
	if err != nil {
		return nil, err
	}
	return i.client.Patch(ctx, i.name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: inboxFieldManager})
}

func (i *Inbox) newConfigMap(sent inboxPatch) *corev1.ConfigMap {
	data := map[string]string{}
	for key, value := range sent {
		if value != nil {
			data[key] = *value
		}
	}
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: i.name, Labels: map[string]string{
			"app.kubernetes.io/managed-by": inboxFieldManager,
			"app.kubernetes.io/component":  "inbox",
		}},
		Data: data,
	}
}
