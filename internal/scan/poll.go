package scan

import (
	"context"
	"time"

	"skeg.dev/skeg/internal/update"
)

// maxIdle is a safeguard. A change that requeues nothing, such as a record's growing old, is seen at a poll after this long.
const maxIdle = 30 * time.Minute

// subscriber is one container of one workload.
type subscriber struct {
	*Workload
	*entry
}

// idleEntry is an idle container, with the result that it had when its poll fell due.
type idleEntry struct {
	subscriber
	result *update.Result
}

// poll scans the containers whose poll is due. Nearly every poll finds nothing new, so the idle
// containers are grouped by fingerprint. Each group then costs one comparison, and no reconcile.
func (s *Scanner) poll(subscribers []subscriber, at time.Time) {
	groups := map[fingerprint][]idleEntry{}
	for _, sub := range subscribers {
		sub.mu.Lock()
		switch f, idle := sub.idleFingerprint(); {
		case !idle:
			sub.rescan(at)
		case !sub.comparing:
			sub.comparing, groups[f] = true, append(groups[f], idleEntry{sub, sub.Result})
		}
		sub.mu.Unlock()
	}
	for f, group := range groups {
		s.pool.submit(f.repository, false, func(ctx context.Context) bool {
			unchanged, err := s.Resolver.isUnchanged(ctx, f, at)
			for _, idle := range group {
				idle.finishPoll(at, unchanged)
			}
			return err == nil
		})
	}
}

func (e *entry) idleFingerprint() (fingerprint, bool) {
	if e.idleSince.IsZero() || e.Result == nil {
		return fingerprint{}, false
	}
	return fingerprintOf(e.Query.Expand(), e.Result)
}

// finishPoll renews the cached result if the fingerprint is unchanged, and otherwise has the container scanned.
func (e idleEntry) finishPoll(at time.Time, unchanged bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.comparing = false
	if !unchanged || e.idleSince.IsZero() || e.Result != e.result {
		e.rescan(at)
		return
	}
	e.invalidateBefore(at)
	e.Since = e.validFrom
	if at.Sub(e.idleSince) > maxIdle {
		e.scanner.requeue(e.key)
	}
}

// rescan has the next reconcile start a scan. It drops the backoff, since the registry client honours rate limits itself.
func (s subscriber) rescan(at time.Time) {
	s.invalidateBefore(at)
	s.idleSince, s.RetryAt = time.Time{}, time.Time{}
	s.scanner.requeue(s.key)
}
