package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/observe"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/resolve"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
	"skeg.dev/skeg/registry"
)

const (
	// registryInterval is how long an answer from a registry is good for.
	registryInterval = 5 * time.Second
	registryPatience = 10 * time.Second
)

// Wait follows an image until it is live in every workload that tracks it, or
// cannot be. A tag stands for the digest that it has when it is first seen.
func Wait(ctx context.Context, observer *observe.Observer, scope observe.Scope, wanted image.Reference, o Options) (Report, error) {
	w := &waiter{observer: observer, scope: scope, wanted: wanted, options: o, started: time.Now(), places: map[placeKey]*place{}}
	if wanted.Digest != "" {
		w.holdsWanted = map[image.Digest]bool{}
	}
	report, err := o.until(ctx, w.look)
	if err == nil {
		o.addEvidence(ctx, observer, report)
	}
	return report, err
}

type placeKey struct {
	workload  kubernetes.Key
	container string
}

// waiter gathers what the judgement of each place needs.
type waiter struct {
	observer *observe.Observer
	scope    observe.Scope
	wanted   image.Reference
	options  Options
	started  time.Time
	places   map[placeKey]*place
	// holdsWanted says of each digest whether it is an index with the caller's digest in it. It is nil if they gave none.
	holdsWanted map[image.Digest]bool
}

func (w *waiter) look(ctx context.Context, _ time.Time) (Report, error) {
	situations, err := w.observer.Situations(ctx, w.scope)
	if err != nil {
		return Report{}, err
	}
	var present []*place
	for _, s := range situations {
		for _, container := range s.Containers {
			rule, tracked := s.Settings.Rule(container.Name)
			if container.Image.Repository != w.wanted.Repository || !tracked && s.Invalid == nil {
				continue
			}
			key := placeKey{s.Key, container.Name}
			if w.places[key] == nil {
				w.places[key] = &place{same: map[rollout.Sighting]bool{}, started: w.started, failFast: w.options.FailFast}
			}
			p := w.places[key]
			p.Situation, p.c = s, plan.Tracked{Container: container, Rule: rule}
			present = append(present, p)
		}
	}
	for _, p := range present {
		w.consult(ctx, p)
	}
	for _, p := range w.places {
		p.wanted = w.wanted
		p.update(slices.Contains(present, p))
	}
	return summarize(w.wanted, slices.Collect(maps.Values(w.places))), nil
}

// consult brings what the registry says about a place up to date.
func (w *waiter) consult(ctx context.Context, p *place) {
	if p.wanted = w.wanted; p.wanted.Tag != "" && !p.admitsTag() {
		return
	}
	if p.err != nil && time.Since(p.askedAt) < registryInterval {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, registryPatience)
	defer cancel()
	if p.err != nil || p.askedAbout != p.c.Image || time.Since(p.askedAt) >= registryInterval {
		p.askedAt, p.askedAbout, p.served = time.Now(), p.c.Image, ""
		p.answered(w.askForTags(ctx, p))
	}
	var indexErr error
	if w.holdsWanted != nil && p.err == nil {
		indexErr = w.findIndex(ctx, p)
	}
	w.comparePods(ctx, p)
	if p.wanted.Tag == "" && !p.involved {
		// An index that could not be read may hold the digest, so the place cannot be left out.
		p.err = cmp.Or(p.err, indexErr)
	}
}

// comparePods asks, of each image that is new among the pods, whether it is the wanted one.
func (w *waiter) comparePods(ctx context.Context, p *place) {
	query := resolve.Query{Current: p.c.Image, Access: p.Access(), Platforms: p.Platforms}
	for i := range p.Pods {
		sighting, started := p.Pods[i].Sighting(p.c.Name)
		if _, known := p.same[sighting]; known || !started || w.wanted.Digest == "" || p.err != nil {
			continue
		}
		same, err := w.observer.Resolver.Same(ctx, query, w.wanted.Digest, sighting)
		if p.err = err; err == nil {
			p.same[sighting] = same
		}
	}
}

func (w *waiter) askForTags(ctx context.Context, p *place) error {
	// Places that ask in the same interval share one request.
	since := time.Now().Truncate(registryInterval)
	digest := func(tag string) (image.Digest, error) {
		digest, err := w.observer.Registry.Digest(ctx, p.Access(), w.wanted.Repository, tag, since)
		if errors.Is(err, registry.ErrNotFound) {
			return "", nil
		}
		return digest, err
	}
	var err error
	if w.wanted.Digest == "" {
		if w.wanted.Digest, err = digest(w.wanted.Tag); err != nil {
			return err
		}
	}
	if tag := p.c.Image.EffectiveTag(); tag != "" {
		if p.served, err = digest(tag); err != nil {
			return err
		}
	}
	if w.wanted.Tag == "" && p.c.Rule.ChoosesTags() && !p.involved {
		inquiry := w.observer.Ask(ctx, p.Situation)[0]
		if best := inquiry.Answers[p.c.Name].Finding.Best; best != nil {
			p.next = best.Digest
		}
		return inquiry.Errors[p.c.Name]
	}
	return nil
}

// summarize gives the worst result. A failure ends the wait at once; a gate, once nothing else moves.
func summarize(wanted image.Reference, places []*place) Report {
	report := Report{Image: wanted.String(), Workloads: []Standing{}}
	involved := slices.DeleteFunc(slices.Clone(places), func(p *place) bool { return !p.involved && p.standing.Result != Waiting })
	if len(involved) > 0 {
		places = involved
	}
	order := []Result{Failed, TimedOut, Waiting, Superseded, Held, Live, Applied, NoMatch}
	slices.SortFunc(places, func(p, q *place) int {
		a, b := p.standing, q.standing
		return cmp.Or(slices.Index(order, a.Result)-slices.Index(order, b.Result),
			cmp.Compare(p.Key.String(), q.Key.String()), cmp.Compare(p.c.Name, q.c.Name))
	})
	for _, p := range places {
		report.Workloads = append(report.Workloads, p.standing)
	}
	if len(places) == 0 {
		report.Result, report.Message = NoMatch, fmt.Sprintf("no workload tracks %s", wanted.Name)
		return report
	}
	worst := report.Workloads[0]
	report.Result, report.Message = worst.Result, fmt.Sprintf("%s/%s: %s", strings.ToLower(string(worst.Kind)), worst.Name, worst.Message)
	if worst.Result == Live && len(places) > 1 {
		report.Message = "the image is live in every workload that tracks it and has pods"
	}
	if worst.Result == NoMatch && wanted.Tag == "" {
		// Nothing says that a digest is not about to get a tag that is followed.
		report.Result = Waiting
	}
	return report
}
