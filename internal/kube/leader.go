package kube

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/ptr"
)

// A standby takes over within leaseDuration and two retries of the leader's death.
const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

var errNotLeading = errors.New("this replica no longer holds the lease")

// Elector campaigns for one Lease.
type Elector struct {
	leases   coordinationv1.LeasesGetter
	lease    metav1.ObjectMeta
	identity string
	// renewed is when the last write of the Lease that succeeded was sent, or nil.
	renewed atomic.Pointer[time.Time]
}

// NewElector returns an elector with an identity that no other process has.
func NewElector(leases coordinationv1.LeasesGetter, namespace, name string) *Elector {
	host, _ := os.Hostname()
	return &Elector{leases: leases, lease: metav1.ObjectMeta{Namespace: namespace, Name: name}, identity: host + "_" + rand.Text()[:8]}
}

// Run calls lead for each term that it wins, with a context that ends with the
// term. A lost lease makes it a standby again, so an outage ends no process.
func (e *Elector) Run(ctx context.Context, lead func(context.Context)) error {
	for ctx.Err() == nil {
		if err := e.term(ctx, lead); err != nil {
			return err
		}
	}
	e.release(ctx)
	return nil
}

func (e *Elector) term(ctx context.Context, lead func(context.Context)) error {
	ctx, depose := context.WithCancel(ctx)
	defer depose()
	defer e.renewed.Store(nil)
	var working sync.Mutex
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          watchedLock{e.lock(), e, depose},
		LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) {
				working.Lock()
				defer working.Unlock()
				if term.Err() == nil {
					lead(term)
				}
			},
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return fmt.Errorf("set up leader election: %w", err)
	}
	elector.Run(ctx)
	// The elector does not wait for its callback, and two terms must not overlap.
	working.Lock()
	defer working.Unlock()
	return nil
}

func (e *Elector) lock() *resourcelock.LeaseLock {
	return &resourcelock.LeaseLock{LeaseMeta: e.lease, Client: e.leases, LockConfig: resourcelock.ResourceLockConfig{Identity: e.identity}}
}

// release hands over at once. The elector's own would do so before the work has stopped.
func (e *Elector) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	lock := e.lock()
	if held, _, err := lock.Get(ctx); err == nil && held.HolderIdentity == e.identity {
		held.HolderIdentity, held.LeaseDurationSeconds = "", 1
		_ = lock.Update(ctx, *held) // It expires by itself otherwise.
	}
}

// Held reports, with no request, whether this replica has renewed the Lease recently enough to act.
func (e *Elector) Held() bool {
	renewed := e.renewed.Load()
	return renewed != nil && time.Since(*renewed) < renewDeadline
}

// watchedLock notes renewals, and ends the term once another holder shows.
// The elector alone would go on trying for all of renewDeadline.
type watchedLock struct {
	*resourcelock.LeaseLock
	elector *Elector
	depose  func()
}

func (l watchedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	held, raw, err := l.LeaseLock.Get(ctx)
	if err == nil && held.HolderIdentity != l.elector.identity && l.elector.renewed.Swap(nil) != nil {
		l.depose()
	}
	return held, raw, err
}

func (l watchedLock) Create(ctx context.Context, held resourcelock.LeaderElectionRecord) error {
	return l.noteRenewal(time.Now(), l.LeaseLock.Create(ctx, held))
}

func (l watchedLock) Update(ctx context.Context, held resourcelock.LeaderElectionRecord) error {
	return l.noteRenewal(time.Now(), l.LeaseLock.Update(ctx, held))
}

func (l watchedLock) noteRenewal(sent time.Time, err error) error {
	if err == nil {
		l.elector.renewed.Store(&sent)
	}
	return err
}

// Confirm asks the API server whether this replica leads, and will for some
// seconds yet. A process that was frozen may not have noticed its loss.
func (e *Elector) Confirm(ctx context.Context) error {
	lease, err := e.leases.Leases(e.lease.Namespace).Get(ctx, e.lease.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("read Lease %s/%s: %w", e.lease.Namespace, e.lease.Name, err)
	}
	renewed := ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{})
	if ptr.Deref(lease.Spec.HolderIdentity, "") != e.identity || time.Since(renewed.Time) > renewDeadline {
		return errNotLeading
	}
	return nil
}
