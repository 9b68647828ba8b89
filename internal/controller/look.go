package controller

import (
	"reflect"
	"slices"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/resolve"
	"skeg.dev/skeg/provider/rollout"
)

// look is the conversation with the registry about one container.
type look struct {
	container string
	// since is the earliest start of a request whose answer will do.
	since time.Time
	// check is true while someone waits for the tags to be listed.
	check bool
	// restingSince is zero unless the last pass left nothing to do until the registry or the cluster changes.
	restingSince time.Time
	// checking is true while a poll compares the answer that it rests on.
	checking bool
	// hints has what this workload has made of each hint that the inbox still holds.
	hints []hintState
	// repository is the one that those hints are about.
	repository image.Repository

	// answered is the last request that got an answer, and finding that answer.
	answered   *resolve.Request
	finding    resolve.Finding
	freshUntil time.Time
	// used is the answered request that the present pass acts on. A newer reply may come in meanwhile.
	used *resolve.Request

	// askedAt is zero unless a request is in flight.
	askedAt time.Time
	// err is the last request's.
	err      error
	failures int
	retryAt  time.Time
	// reported is true once the present run of failures has been made known.
	reported bool
}

func (m *memory) look(container string) *look {
	for _, l := range m.looks {
		if l.container == container {
			return l
		}
	}
	return nil
}

// raise asks for an answer from no earlier than t.
func (l *look) raise(t time.Time) {
	if t.After(l.since) {
		l.since = t
	}
}

// covers reports whether the last answer holds for this query. It may be due for renewal all the same.
func (l *look) covers(query resolve.Query) bool {
	if l.answered == nil || len(l.unseen(query.Running)) > 0 {
		return false
	}
	// Pods that turn ready or unready do not outdate an answer. The next poll takes them into account.
	query.Running, query.Ready = l.answered.Running, l.answered.Ready
	return reflect.DeepEqual(query, l.answered.Query)
}

// unseen returns the sightings that the last answer did not compare.
func (l *look) unseen(running []rollout.Sighting) []rollout.Sighting {
	var unseen []rollout.Sighting
	for _, sighting := range running {
		if l.answered == nil || !slices.Contains(l.answered.Running, sighting) {
			unseen = append(unseen, sighting)
		}
	}
	return unseen
}

// upToDate reports whether the present pass acts on the newest answer that anyone has asked for.
func (l *look) upToDate() bool {
	return l.used != nil && l.used == l.answered && l.err == nil && !l.busy() && !l.used.Since.Before(l.since)
}

func (l *look) busy() bool { return !l.askedAt.IsZero() }

// settle takes the registry's reply to a request.
func (l *look) settle(request *resolve.Request, finding resolve.Finding, err error, retryAt, now time.Time) {
	askedAt := l.askedAt
	l.askedAt, l.err = time.Time{}, err
	if err != nil {
		const first, longest = time.Second, 2 * time.Minute
		l.retryAt = now.Add(min(first<<min(l.failures, 8), longest))
		if retryAt.After(now) {
			l.retryAt = retryAt
		}
		l.failures++
		return
	}
	l.answered, l.finding, l.failures, l.retryAt, l.reported = request, finding, 0, time.Time{}, false
	if askedAt.Sub(request.Since) <= 2*time.Second {
		l.freshUntil = now.Add(freshFor)
	}
}
