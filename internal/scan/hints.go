package scan

import (
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
)

const (
	// hintTimeout is how long a registry gets to serve what was announced. Geo-replication takes minutes.
	hintTimeout = 15 * time.Minute
	// unreachableTimeout is how long a hint stays in the inbox for a workload that cannot reach its registry.
	unreachableTimeout = time.Hour
)

// hintID names one version of a hint.
type hintID struct {
	repository image.Repository
	tag        string
	received   int64
}

func idOf(hint image.Hint) hintID { return hintID{hint.Repository, hint.Tag, hint.Received.UnixNano()} }

// hintState is one container's view of a hint.
type hintState struct {
	update.Hint
	// arrived is when this process first saw the hint. Received may come from another replica's clock.
	arrived time.Time
	done    bool
}

func (h hintState) id() hintID { return idOf(h.Hint.Hint) }

// openHints returns the hints that still concern a container, and schedules the scans that they call for.
func (s *syncer) openHints(e *entry) []update.Hint {
	var open []update.Hint
	for _, hint := range e.hints {
		if hint.done {
			continue
		}
		last, next := retryTicks(s.scanner.started, hint.arrived, s.now)
		if e.Err == nil && !e.awaits(hint.Tag) {
			last = hint.arrived // The registry has the image, so only the workload has yet to act on it.
		}
		e.invalidateBefore(last)
		s.requeueBy(next)
		open = append(open, hint.Hint)
	}
	return open
}

func (e *entry) awaits(tag string) bool {
	return e.Result != nil && slices.Contains(e.Result.AwaitedTags, tag)
}

// readInbox brings the entries up to date with the inbox. All containers of a repository must
// get the same hints, or one could acknowledge a hint for the workload that another has not seen.
func (s *syncer) readInbox() {
	moved := slices.ContainsFunc(s.entries, func(e *entry) bool { return e.repository != s.state.Image(e.container).Spec.Repository })
	if until := s.debouncer.delayUntil(); s.now.Before(until) && !moved {
		s.requeueBy(until)
		return
	}
	anyNew, hints := false, map[image.Repository][]image.Hint{}
	for _, e := range s.entries {
		img := s.state.Image(e.container)
		if e.repository != img.Spec.Repository {
			s.scanner.release(e.repository)
			e.repository = img.Spec.Repository
		}
		if _, read := hints[e.repository]; !read {
			hints[e.repository] = s.scanner.Inbox.Hints(e.repository)
		}
		anyNew = s.setHints(e, img, hints[e.repository]) || anyNew
	}
	if anyNew {
		s.debouncer.noteHints(s.now)
	}
}

// setHints reports whether any of the hints is new to the entry.
func (s *syncer) setHints(e *entry, img *update.ImageState, hints []image.Hint) (anyNew bool) {
	if slices.EqualFunc(e.hints, hints, func(known hintState, hint image.Hint) bool { return known.id() == idOf(hint) }) {
		return false
	}
	known := map[hintID]hintState{}
	for _, state := range e.hints {
		known[state.id()] = state
	}
	e.hints = nil
	for _, hint := range hints {
		state, ok := known[idOf(hint)]
		if !ok {
			state = hintState{Hint: update.Hint{Hint: hint, Before: e.servedBefore(img, hint.Tag)}, arrived: s.scanner.acks.arrival(hint)}
			// The comparison ignores case, because Gitea announces tags in lower case.
			state.done = !img.Rule.ChoosesTags() && !strings.EqualFold(hint.Tag, img.Spec.EffectiveTag())
			anyNew, e.RetryAt = true, time.Time{}
		}
		e.hints = append(e.hints, state)
	}
	return anyNew
}

func (e *entry) servedBefore(img *update.ImageState, tag string) image.Digest {
	if e.Result != nil && e.Query.Current.EffectiveTag() == tag && e.Result.Served != "" {
		return e.Result.Served
	}
	return img.RecordedDigest(tag)
}

// stillAbsent returns the hinted tags that the registry lacked at their last retry, and that need no request yet.
func (s *syncer) stillAbsent(e *entry) []string {
	var tags []string
	for _, hint := range e.hints {
		last, _ := retryTicks(s.scanner.started, hint.arrived, s.now)
		if e.Result != nil && slices.Contains(e.Result.Absent, hint.Tag) && !last.After(e.Since) {
			tags = append(tags, hint.Tag)
		}
	}
	return tags
}

// acknowledge drops the hints and checks that have had their effect.
func (s *syncer) acknowledge() {
	open := map[hintID]bool{}
	for _, e := range s.entries {
		// A scan that found an image to roll back to has not looked for a better tag.
		answered := e.isUpToDate() && e.Result.Restore == nil
		e.check = e.check && !answered
		for i := range e.hints {
			hint := &e.hints[i]
			switch age := s.now.Sub(hint.Received); {
			case hint.done:
			case answered && (age > hintTimeout || !e.awaits(hint.Tag)):
				hint.done = slices.Contains(e.Query.Expand().Hints, hint.Hint)
			case e.Err != nil && age > unreachableTimeout:
				// Give up on the hint, but list the tags once the registry is back, so that the push is not missed.
				hint.done, e.check = true, true
			}
			open[hint.id()] = open[hint.id()] || !hint.done
		}
	}
	for id, stillOpen := range open {
		if !stillOpen {
			s.scanner.acks.ack(id, s.key)
		}
	}
}
