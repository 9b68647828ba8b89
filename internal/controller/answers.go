package controller

import (
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/resolve"
)

// awaitSiblings reports whether to wait for the other containers, so that those
// that change together go in one patch. A slow registry gets a few seconds.
func (p *pass) awaitSiblings() bool {
	tracked := p.Tracked()
	if len(tracked) == 1 {
		return false
	}
	p.memory.mu.Lock()
	defer p.memory.mu.Unlock()
	var newest time.Time
	for _, l := range p.memory.looks {
		if answer, ok := p.answers[l.container]; ok && answer.Finding.HasCandidate() && l.answered.Since.After(newest) {
			newest = l.answered.Since
		}
	}
	waits := false
	for _, c := range tracked {
		l := p.memory.look(c.Name)
		if answer, ok := p.answers[c.Name]; ok && answer.Finding.HasCandidate() {
			continue
		}
		if p.Settings.Poll && l.err == nil {
			l.raise(newest)
			p.consult(c, l)
		}
		if limit := l.askedAt.Add(freshFor / 2); l.busy() && l.err == nil && p.Now.Before(limit) {
			waits = true
			p.wakeBy(limit)
		}
	}
	return waits
}

// registryError returns the last failure to look at any of a record's containers.
func (p *pass) registryError(u *v1alpha1.ImageUpdate) error {
	p.memory.mu.Lock()
	defer p.memory.mu.Unlock()
	for _, l := range p.memory.looks {
		if l.err != nil && record.Change(u, l.container) != nil {
			return l.err
		}
	}
	return nil
}

// lastAnswers returns the latest answer for each container's present image, even one that is being renewed.
func (p *pass) lastAnswers() plan.Answers {
	p.memory.mu.Lock()
	defer p.memory.mu.Unlock()
	answers := plan.Answers{}
	for _, l := range p.memory.looks {
		container, _ := p.Container(l.container)
		if l.answered != nil && l.answered.Current == container.Image {
			answers[l.container] = plan.Answer{Query: l.answered.Query, Finding: l.finding}
		}
	}
	return answers
}

// cause returns what led to the look that found the changes, and who.
func (p *pass) cause(changes []v1alpha1.ContainerUpdate) (v1alpha1.Trigger, string) {
	for _, change := range changes {
		if hints := p.answers[change.Name].Query.Hints; len(hints) > 0 {
			i := slices.IndexFunc(hints, func(h resolve.Hint) bool { return h.Tag == change.To.Tag || h.Digest == image.Digest(change.To.Digest) })
			return v1alpha1.TriggerWebhook, hints[max(i, 0)].Sender
		}
	}
	p.memory.mu.Lock()
	defer p.memory.mu.Unlock()
	switch l := p.memory.look(changes[0].Name); {
	case l.check:
		return v1alpha1.TriggerCheck, ""
	case p.Settings.Poll:
		return v1alpha1.TriggerPoll, ""
	}
	return v1alpha1.TriggerDrift, ""
}

// asksAbout reports whether there is any question about a container for the registry to answer.
func (p *pass) asksAbout(container string) bool {
	p.memory.mu.Lock()
	defer p.memory.mu.Unlock()
	l := p.memory.look(container)
	return l != nil && (l.answered != nil || l.busy() || l.err != nil)
}
