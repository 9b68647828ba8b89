package scan

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/internal/times"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// maxSightings bounds the images that a query carries over from the previous one. Their pods may be gone by now.
const maxSightings = 8

// Workload has the scans of one workload. Sync, Finish and Close must not be called concurrently.
type Workload struct {
	scanner *Scanner
	key     kubernetes.Key
	uid     types.UID

	// mu guards the rest, which the poller and the pool use too.
	mu      sync.Mutex
	entries []*entry
	// lastCheck is the last value of the check setting.
	lastCheck string
	debouncer debouncer
}

// Add returns the scans of a workload that this scanner has not seen yet.
func (s *Scanner) Add(w *kubernetes.Workload) *Workload {
	added := &Workload{scanner: s, key: w.Key, uid: w.UID, lastCheck: w.Settings.Check}
	// A check that was asked for just before this process started still counts.
	if asked, err := time.Parse(time.RFC3339, w.Settings.Check); err == nil && time.Since(asked) < hintTimeout {
		added.lastCheck = ""
	}
	return added
}

// syncer is one call of Sync or Finish.
type syncer struct {
	*Workload
	state     *update.State
	now       time.Time
	requeueAt time.Time
}

func (s *syncer) requeueBy(t time.Time) { s.requeueAt = times.Earlier(s.requeueAt, t) }

// Sync starts the scans that the state calls for, and returns what is known so far. It never
// waits, since each result requeues the workload. Unless requeueAt is zero, a scan is due then.
func (w *Workload) Sync(state *update.State, now time.Time) (scans map[string]update.Scan, requeueAt time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := &syncer{Workload: w, state: state, now: now}
	s.syncEntries()
	s.readInbox()
	for _, e := range w.entries {
		e.used = nil
		if query, covered := s.ensureScan(e); covered {
			e.used = e.Result
			s.storeBaseline(e, query)
		}
	}
	return w.scansLocked(state), s.requeueAt
}

// Scans returns what is known so far, and starts nothing.
func (w *Workload) Scans(state *update.State) map[string]update.Scan {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.scansLocked(state)
}

func (w *Workload) scansLocked(state *update.State) map[string]update.Scan {
	scans := make(map[string]update.Scan, len(w.entries))
	for _, e := range w.entries {
		img, scan := state.Image(e.container), e.Scan
		neverAsked := e.Result == nil && e.Err == nil && !e.inFlight()
		if img == nil || neverAsked {
			continue
		}
		if scan.Query.Current != img.Spec {
			scan.Result = nil
		}
		scans[e.container] = scan
	}
	return scans
}

// Finish is called with the plan that was made from the last Sync. It starts the scans that the plan needs, and acknowledges
// the hints if plan.ResultsHandled is true. If idle is true too, later polls only compare fingerprints until something changes.
func (w *Workload) Finish(state *update.State, plan *update.Plan, idle bool, now time.Time) (requeueAt time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := &syncer{Workload: w, state: state, now: now}
	for _, e := range w.entries {
		if since, needed := plan.Needs.Scans[e.container]; needed {
			e.invalidateBefore(since)
			s.ensureScan(e)
		}
	}
	if !plan.ResultsHandled {
		return s.requeueAt
	}
	s.acknowledge()
	for _, e := range w.entries {
		if idle && e.isUpToDate() && !e.check {
			e.idleSince = now
		}
	}
	return s.requeueAt
}

// Close ends the scans of a workload that is gone.
func (w *Workload) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range w.entries {
		w.remove(e)
		w.scanner.Baselines.Forget(w.uid, e.container)
	}
	w.scanner.acks.takeMissed(w.key)
}

func (w *Workload) remove(e *entry) {
	w.scanner.poller.Unsubscribe(subscriber{w, e})
	w.scanner.release(e.repository)
}

// syncEntries gives each tracked container an entry and its polls, and removes the other entries.
func (s *syncer) syncEntries() {
	settings := &s.state.Settings
	s.entries = slices.DeleteFunc(s.entries, func(e *entry) bool {
		untracked := s.state.Invalid != nil || s.state.Image(e.container) == nil
		if untracked {
			s.remove(e)
		}
		return untracked
	})
	// A workload that is not polled would otherwise never learn of a push whose hint has expired.
	missedHint := s.state.Invalid == nil && s.scanner.acks.takeMissed(s.key)
	for _, img := range s.state.Tracked() {
		i := slices.IndexFunc(s.entries, func(e *entry) bool { return e.container == img.Name })
		if i < 0 {
			i, s.entries = len(s.entries), append(s.entries, &entry{container: img.Name, validFrom: s.state.SeenAt})
			// The registry client may still have responses from an earlier term as leader.
			s.entries[i].invalidateBefore(s.scanner.started)
		}
		e := s.entries[i]
		if settings.Check != "" && settings.Check != s.lastCheck {
			e.check, e.RetryAt = true, time.Time{}
			e.invalidateBefore(s.state.SeenAt)
		}
		if missedHint {
			e.check = true
			e.invalidateBefore(s.now)
		}
		if settings.Poll {
			s.scanner.poller.Subscribe(subscriber{s.Workload, e}, img.Spec.Repository, settings.Schedule)
		} else {
			s.scanner.poller.Unsubscribe(subscriber{s.Workload, e})
		}
	}
	if s.state.Invalid == nil {
		s.lastCheck = settings.Check
	}
}

// ensureScan starts a scan if one is due. It returns the container's query, and whether the cached result covers it.
func (s *syncer) ensureScan(e *entry) (update.Query, bool) {
	img := s.state.Image(e.container)
	e.idleSince, e.Triggers = time.Time{}, s.triggers(e, img)
	query, wanted := s.state.Query(img, e.Triggers, s.now)
	if !wanted {
		e.Scan = update.Scan{InFlightSince: e.InFlightSince}
		return query, false
	}
	covered := e.covers(query)
	if !covered {
		query.Running = s.sightingsToCompare(e, img, query)
	}
	urgent := e.check || len(query.Hints) > 0 || s.state.HasOpenUpdates()
	switch {
	case e.inFlight() && urgent:
		// The next scan can start only after this one, which may be a routine poll at the end of a long queue.
		s.scanner.pool.makeUrgent(img.Spec.Repository)
	case e.inFlight(), covered && e.isValid():
	case s.now.Before(e.RetryAt):
		s.requeueBy(e.RetryAt)
	default:
		if covered && len(query.Hints) > 0 && e.Result.HasCandidate() {
			// Otherwise a container that other hints keep busy would never get a fresh result.
			e.invalidateBefore(s.now.Add(-time.Second))
		}
		s.start(e, queuedRequest{s.state.Compact(query), e.validFrom, s.stillAbsent(e), e.lastResultFor(query)}, urgent)
	}
	return query, covered
}

func (s *syncer) triggers(e *entry, img *update.ImageState) update.Triggers {
	triggers := update.Triggers{Hints: s.openHints(e), Check: e.check}
	if e.Result != nil && e.Query.Current == img.Spec {
		triggers.Served = e.Result.Served
	}
	if retry := img.Retry; retry != nil && retry.Request.At.Unix() != e.retriedAt {
		// A fix may have been pushed just before the request. Its time is from another clock.
		e.retriedAt = retry.Request.At.Unix()
		e.invalidateBefore(s.now)
	}
	if s.needsBaseline(img) {
		triggers.Baseline = s.scanner.Baselines.Get(s.uid, img.Name, img.Spec)
	}
	for _, u := range s.state.Pending() {
		// No webhook announces a signature, so it has to be polled for.
		if u.Status.Reason == policy.ReasonAwaitingSignature {
			last, next := retryTicks(s.scanner.started, u.CreationTimestamp.Time, s.now)
			e.invalidateBefore(last)
			s.requeueBy(next)
		}
	}
	return triggers
}

// sightingsToCompare returns the images for a new query. It also makes sure that the tag is read
// later than whatever it is compared with, since a pod or a person may know of a push that Skeg does not.
func (s *syncer) sightingsToCompare(e *entry, img *update.ImageState, query update.Query) []rollout.Sighting {
	uncompared := e.uncompared(query.Running)
	for i := range s.state.Pods {
		if sighting, _ := s.state.Pods[i].Sighting(img.Name); slices.Contains(uncompared, sighting) {
			e.invalidateBefore(s.state.Pods[i].SeenAt)
		}
	}
	switch {
	case e.Result == nil:
	case e.Query.Current != img.Spec:
		if !img.IsFromUpdate() {
			e.invalidateBefore(s.state.SeenAt)
		}
	case query.Follow && len(uncompared) > 0 && len(e.Query.Running) < maxSightings:
		// The cache and the API server may show different pods for a while, and one result should cover both.
		return slices.Concat(e.Query.Running, uncompared)
	}
	return query.Running
}

// queuedRequest is a Request that takes little memory, since every container has one in the queue when the daemon starts.
type queuedRequest struct {
	query  update.CompactQuery
	since  time.Time
	absent []string
	last   *update.Result
}

func (r queuedRequest) expand() Request {
	return Request{Query: r.query.Expand(), Since: r.since, Absent: r.absent, Last: r.last}
}

func (w *Workload) start(e *entry, request queuedRequest, urgent bool) {
	scanner := w.scanner
	e.InFlightSince = time.Now()
	e.WaitingSince = cmp.Or(e.WaitingSince, e.InFlightSince)
	scanner.pool.submit(request.query.Current.Repository, urgent, func(ctx context.Context) bool {
		result, err := scanner.resolveOrRecover(ctx, request.expand())
		w.mu.Lock()
		w.debouncer.noteScan(time.Since(e.InFlightSince))
		isNew := e.storeResult(request, &result, err, time.Now())
		firstFailure := e.failures == 1
		w.mu.Unlock()
		if firstFailure && scanner.ctx.Err() == nil {
			scanner.onError(w.key, err)
		}
		if isNew && scanner.OnNewResult != nil {
			scanner.OnNewResult(w.key)
		}
		scanner.requeue(w.key)
		return err == nil
	})
}

func (s *syncer) needsBaseline(img *update.ImageState) bool {
	return img.Rule.FollowsDigest() && s.state.HasNoPodsFor(img)
}

// storeBaseline stores the digest that a followed tag is compared with while there are no pods. That is the
// first digest seen. It is replaced after each update, so that later scans do not compare with an outdated one.
func (s *syncer) storeBaseline(e *entry, query update.Query) {
	img, served := s.state.Image(e.container), e.Result.Served
	// The result may also list sightings that the query no longer has.
	differs := func(sighting rollout.Sighting) bool { return slices.Contains(e.Result.Other, sighting) }
	if !s.needsBaseline(img) || served == "" || slices.ContainsFunc(query.Running, differs) {
		return
	}
	outdated := e.Triggers.Baseline != "" && e.Triggers.Baseline != served
	if len(query.Running) == 0 || outdated {
		s.scanner.Baselines.Put(s.uid, img.Name, img.Spec, served)
	}
}
