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
	fieldManager = "skeg"
	// removalDelay lets removals share a write, with each other or with a Put.
	removalDelay     = 250 * time.Millisecond
	maxRetryDelay    = 8 * time.Second
	writeTimeout     = 5 * time.Second
	lastWriteTimeout = time.Second
)

// Each write puts a whole copy of the ConfigMap in etcd, until the next
// compaction. Unpaced, a flood of webhooks on a crowded inbox could fill etcd.
const (
	bytesPerSecond = 512 << 10
	burstBytes     = 4 << 20
	// maxChargeBytes keeps a pause short enough for a Put that waits for it.
	maxChargeBytes = bytesPerSecond / 2
)

// commit is one write, shared by every Put that came since the last began.
type commit struct {
	finished chan struct{}
	err      error
}

func newCommit() *commit { return &commit{finished: make(chan struct{})} }

func (c *commit) wait(ctx context.Context, stopped <-chan struct{}) error {
	err := errStopped
	select {
	case <-c.finished:
	case <-stopped:
	case <-ctx.Done():
		err = ctx.Err()
	}
	select {
	case <-c.finished:
		return c.err
	default:
		return err
	}
}

// writeUntilDone is the only writer, so a removal never overtakes the write
// that added its key.
func (i *Inbox) writeUntilDone(ctx context.Context) {
	var due <-chan time.Time
	delay := removalDelay
	for {
		select {
		case <-ctx.Done():
			i.flushAtStop(ctx)
			return
		case <-i.writeSoon:
			if due == nil {
				due = time.After(delay)
			}
			continue
		case <-i.writeNow:
		case <-due:
		}
		i.rest(ctx)
		err := i.flush(ctx, writeTimeout)
		if err == nil {
			due, delay = nil, removalDelay
			continue
		}
		if delay == removalDelay && ctx.Err() == nil {
			i.log.WithError(err).Warn("cannot write the webhook inbox; trying again")
		}
		due, delay = time.After(delay), min(2*delay, maxRetryDelay)
	}
}

// rest waits until the earlier writes are paid for, which takes no time outside a flood.
func (i *Inbox) rest(ctx context.Context) {
	if pause := time.Until(i.restUntil); pause > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func (i *Inbox) charge(stored *corev1.ConfigMap) {
	now := time.Now()
	i.restUntil = now.Add(i.budget.ReserveN(now, min(stored.Size(), maxChargeBytes)).DelayFrom(now))
}

// flushAtStop spares the next process the hints that this one has finished with.
func (i *Inbox) flushAtStop(ctx context.Context) {
	if err := i.flush(context.WithoutCancel(ctx), lastWriteTimeout); err != nil {
		i.log.WithError(err).Warn("cannot write the webhook inbox before stopping")
	}
}

func (i *Inbox) flush(ctx context.Context, timeout time.Duration) error {
	i.mu.Lock()
	sent, write := i.ledger.takeUnsent(), i.next
	i.next = newCommit()
	i.mu.Unlock()
	defer close(write.finished)
	if len(sent) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var resourceVersion string
	resourceVersion, write.err = i.store(ctx, sent)
	i.mu.Lock()
	if write.err == nil {
		i.ledger.wrote(sent, resourceVersion)
	} else {
		i.ledger.failed(sent)
	}
	i.unlockAndAnnounce()
	return write.err
}

// store applies changes and returns the ConfigMap's new resourceVersion.
func (i *Inbox) store(ctx context.Context, sent changes) (string, error) {
	stored, err := i.patch(ctx, sent)
	if apierrors.IsNotFound(err) {
		first := i.newConfigMap(sent)
		if len(first.Data) == 0 {
			return "", nil
		}
		stored, err = i.client.Create(ctx, first, metav1.CreateOptions{FieldManager: fieldManager})
		if apierrors.IsAlreadyExists(err) {
			stored, err = i.patch(ctx, sent)
		}
	}
	if err != nil {
		return "", err
	}
	i.charge(stored)
	return stored.ResourceVersion, nil
}

func (i *Inbox) patch(ctx context.Context, sent changes) (*corev1.ConfigMap, error) {
	patch, err := json.Marshal(struct {
		Data changes `json:"data"`
	}{sent})
	if err != nil {
		return nil, err
	}
	return i.client.Patch(ctx, i.name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
}

func (i *Inbox) newConfigMap(sent changes) *corev1.ConfigMap {
	data := map[string]string{}
	for key, value := range sent {
		if value != nil {
			data[key] = *value
		}
	}
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: i.name, Labels: map[string]string{
			"app.kubernetes.io/managed-by": fieldManager,
			"app.kubernetes.io/component":  "inbox",
		}},
		Data: data,
	}
}
