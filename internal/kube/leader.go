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

// After the leader dies, a standby takes over within leaseDuration plus two retry periods.
const (
	leaseDuration      = 15 * time.Second
	leaseRenewDeadline = 10 * time.Second
	leaseRetryPeriod   = 2 * time.Second
)

var errNotLeader = errors.New("this replica no longer holds the lease")

// Elector runs leader election on one Lease.
type Elector struct {
	leases   coordinationv1.LeasesGetter
	lease    metav1.ObjectMeta
	identity string
	// lastRenewal is the time at which the last successful write of the Lease was sent. It is nil on a standby.
	lastRenewal atomic.Pointer[time.Time]
}

// NewElector returns an elector with an identity that no other process has.
func NewElector(leases coordinationv1.LeasesGetter, namespace, name string) *Elector {
	host, _ := os.Hostname()
	return &Elector{
		leases: leases, lease: metav1.ObjectMeta{Namespace: namespace, Name: name}, identity: host + "_" + rand.Text()[:8],
	}
}

// Run calls lead each time that this replica becomes the leader, with a context that ends when it stops being the
// leader. A replica that loses the Lease becomes a standby again instead of exiting, so that an outage of the API
// server does not end the process.
func (e *Elector) Run(ctx context.Context, lead func(context.Context)) error {
	for ctx.Err() == nil {
		if err := e.runTerm(ctx, lead); err != nil {
			return err
		}
	}
	e.release(ctx)
	return nil
}

func (e *Elector) runTerm(ctx context.Context, lead func(context.Context)) error {
	ctx, endTerm := context.WithCancel(ctx)
	defer endTerm()
	defer e.lastRenewal.Store(nil)
	var leading sync.Mutex
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          observedLeaseLock{e.lock(), e, endTerm},
		LeaseDuration: leaseDuration, RenewDeadline: leaseRenewDeadline, RetryPeriod: leaseRetryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(termCtx context.Context) {
				leading.Lock()
				defer leading.Unlock()
				if termCtx.Err() == nil {
					lead(termCtx)
				}
			},
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return fmt.Errorf("set up leader election: %w", err)
	}
	elector.Run(ctx)
	// client-go does not wait for OnStartedLeading to return. Wait for it here, so that two calls of lead never
	// overlap.
	leading.Lock()
	defer leading.Unlock()
	return nil
}

func (e *Elector) lock() *resourcelock.LeaseLock {
	return &resourcelock.LeaseLock{
		LeaseMeta: e.lease, Client: e.leases, LockConfig: resourcelock.ResourceLockConfig{Identity: e.identity},
	}
}

// release gives up the Lease, so that a standby can take over at once. client-go's ReleaseOnCancel is not used,
// because it would release the Lease before lead has returned.
func (e *Elector) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	lock := e.lock()
	if record, _, err := lock.Get(ctx); err == nil && record.HolderIdentity == e.identity {
		record.HolderIdentity, record.LeaseDurationSeconds = "", 1
		_ = lock.Update(ctx, *record) // If this fails, the Lease expires.
	}
}

// Held reports whether this replica has renewed the Lease recently enough to act as the leader. It sends no request.
func (e *Elector) Held() bool {
	lastRenewal := e.lastRenewal.Load()
	return lastRenewal != nil && time.Since(*lastRenewal) < leaseRenewDeadline
}

// observedLeaseLock records each renewal, and ends the term as soon as it reads another holder from the Lease. On its
// own, client-go would keep trying to renew until leaseRenewDeadline.
type observedLeaseLock struct {
	*resourcelock.LeaseLock
	elector *Elector
	endTerm func()
}

func (l observedLeaseLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.LeaseLock.Get(ctx)
	if err == nil && record.HolderIdentity != l.elector.identity && l.elector.lastRenewal.Swap(nil) != nil {
		l.endTerm()
	}
	return record, raw, err
}

func (l observedLeaseLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.recordRenewal(time.Now(), l.LeaseLock.Create(ctx, record))
}

func (l observedLeaseLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.recordRenewal(time.Now(), l.LeaseLock.Update(ctx, record))
}

func (l observedLeaseLock) recordRenewal(sent time.Time, err error) error {
	if err == nil {
		l.elector.lastRenewal.Store(&sent)
	}
	return err
}

// Confirm reads the Lease from the API server, and returns an error unless this replica holds it and it is valid for a
// few more seconds. A process that was frozen may not have noticed that it lost the Lease.
func (e *Elector) Confirm(ctx context.Context) error {
	lease, err := e.leases.Leases(e.lease.Namespace).Get(ctx, e.lease.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("read Lease %s/%s: %w", e.lease.Namespace, e.lease.Name, err)
	}
	lastRenewal := ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{})
	if ptr.Deref(lease.Spec.HolderIdentity, "") != e.identity || time.Since(lastRenewal.Time) > leaseRenewDeadline {
		return errNotLeader
	}
	return nil
}
