package scan

import (
	"reflect"
	"slices"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/rollout"
	"skeg.dev/skeg/registry"
)

// The backoff after a failed scan.
const (
	firstBackoff = time.Second
	maxBackoff   = 2 * time.Minute
)

// entry is one container's cached result and its scan in flight. The Workload's mutex guards it.
type entry struct {
	container string
	// Scan is what Decide gets. Its Result is never changed, only replaced.
	update.Scan
	// validFrom marks a result as stale if its Since is earlier.
	validFrom time.Time
	failures  int
	// used is the result that the present reconcile decides on. A newer one may arrive meanwhile.
	used *update.Result

	// check is true while someone waits for the tags to be listed, as after skeg check.
	check bool
	// retriedAt is the Unix time of the last request for a retry that has been seen.
	retriedAt int64
	// hints has this container's view of each hint that the inbox holds for the repository.
	hints      []hintState
	repository image.Repository

	// idleSince is zero unless the last reconcile left nothing to do until the registry or the cluster changes.
	idleSince time.Time
	// comparing is true while a poll compares the fingerprint of an idle entry.
	comparing bool
}

// invalidateBefore makes the entry need a result from no earlier than t.
func (e *entry) invalidateBefore(t time.Time) {
	if t.After(e.validFrom) {
		e.validFrom = t
	}
}

// covers reports whether the cached result answers this query, however old it is.
func (e *entry) covers(query update.Query) bool {
	return e.Result != nil && e.Query.Expand().Covers(query)
}

// lastResultFor returns the cached result if it chose among the tags in the same way as this query would, and otherwise nil.
func (e *entry) lastResultFor(query update.Query) *update.Result {
	last := e.Query.Expand()
	if last.Current == query.Current && reflect.DeepEqual(last.Rule, query.Rule) && reflect.DeepEqual(last.TagOrder, query.TagOrder) {
		return e.Result
	}
	return nil
}

func (e *entry) inFlight() bool { return !e.InFlightSince.IsZero() }

func (e *entry) isValid() bool { return e.Err == nil && !e.Since.Before(e.validFrom) }

// isUpToDate reports whether the present reconcile decides on the newest result that anyone has asked for.
func (e *entry) isUpToDate() bool {
	return e.used != nil && e.used == e.Result && e.isValid() && !e.inFlight()
}

// uncompared returns the sightings that the cached result did not compare with the tag.
func (e *entry) uncompared(running []rollout.Sighting) []rollout.Sighting {
	return slices.DeleteFunc(slices.Clone(running), func(s rollout.Sighting) bool { return slices.Contains(e.Query.Running, s) })
}

// storeResult ends the scan in flight. It reports whether the outcome differs from the previous one.
func (e *entry) storeResult(request queuedRequest, result *update.Result, err error, now time.Time) (isNew bool) {
	started, previous := e.InFlightSince, e.Err
	e.InFlightSince, e.Err = time.Time{}, err
	if err != nil {
		e.RetryAt = now.Add(min(firstBackoff<<min(e.failures, 8), maxBackoff))
		if retryAt, _ := registry.RetryAt(err); retryAt.After(now) {
			e.RetryAt = retryAt
		}
		e.failures++
		return previous == nil || previous.Error() != err.Error()
	}
	isNew = previous != nil || !e.covers(request.query.Expand()) || !reflect.DeepEqual(e.Result, result)
	e.Query, e.Result, e.Since = request.query, result, request.since
	e.failures, e.RetryAt, e.WaitingSince = 0, time.Time{}, time.Time{}
	// The result counts as fresh only if the request ruled out cached responses older than two seconds.
	if started.Sub(request.since) <= 2*time.Second {
		e.FreshUntil = now.Add(update.FreshFor)
	}
	return isNew
}
