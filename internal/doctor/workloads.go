package doctor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/registry"
)

// mostNamed bounds the findings of one kind, where a single cause hits many workloads.
const mostNamed = 10

// probe is one tracked image, and what its registry said.
type probe struct {
	s          plan.Situation
	c          plan.Tracked
	credential string
	err        error
}

func (d Doctor) workloads(ctx context.Context) []Finding {
	situations, err := d.Observer.Situations(ctx, d.Scope)
	if err != nil {
		return slices.Concat(found("settings", Unchecked, "%v", err), found("registries", Unchecked, "the workloads could not be read"))
	}
	where := "the cluster"
	if d.Scope.Namespace != "" {
		where = "namespace " + d.Scope.Namespace
	}
	if len(situations) == 0 {
		return found("settings", Warning, "no workload in %s has a policy, so no registry was asked", where)
	}
	var findings []Finding
	var probes []*probe
	for _, s := range situations {
		if s.Invalid != nil {
			findings = append(findings, found("settings", Problem, "%s: %v", s.Key, s.Invalid)...)
		}
		for _, warning := range s.Settings.Warnings {
			findings = append(findings, found("settings", Warning, "%s: %s", s.Key, warning)...)
		}
		for _, c := range s.Tracked() {
			probes = append(probes, &probe{s: s, c: c})
		}
	}
	if findings == nil {
		findings = found("settings", OK, "valid for each workload with a policy (%d in %s)", len(situations), where)
	}
	d.ask(ctx, probes)
	return slices.Concat(bounded(findings), judgeRegistries(probes))
}

func (d Doctor) ask(ctx context.Context, probes []*probe) {
	since := time.Now()
	var group errgroup.Group
	group.SetLimit(16)
	for _, p := range probes {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
			defer cancel()
			reference := cmp.Or(p.c.Image.EffectiveTag(), string(p.c.Image.Digest))
			_, p.err = d.Observer.Registry.Digest(ctx, p.s.Access(), p.c.Image.Repository, reference, since)
			p.credential = d.Observer.Registry.CredentialSource(ctx, p.s.Access(), p.c.Image.Repository)
			return nil
		})
	}
	_ = group.Wait() // Each probe keeps its own error.
}

func judgeRegistries(probes []*probe) []Finding {
	var troubles, fine []Finding
	credentials := map[string][]string{}
	for _, p := range probes {
		switch host := p.c.Image.Repository.Host(); {
		case errors.Is(p.err, registry.ErrNotFound):
			troubles = append(troubles, found("registries", Warning, "%s: %s is not in the registry", p.s.Key, p.c.Image)...)
		case p.err != nil:
			troubles = append(troubles, found("registries", Problem, "%s, asked from here as %s: %v", p.s.Key, p.credential, p.err)...)
		case !slices.Contains(credentials[host], p.credential):
			credentials[host] = append(credentials[host], p.credential)
		}
	}
	for _, host := range slices.Sorted(maps.Keys(credentials)) {
		names := credentials[host][:min(len(credentials[host]), mostNamed)]
		fine = append(fine, found("registries", OK, "%s answers from here; credentials: %s", host, strings.Join(names, ", "))...)
	}
	return slices.Concat(bounded(troubles), fine)
}

// bounded cuts a long list short. It keeps problems first, as their word sorts before "warning".
func bounded(findings []Finding) []Finding {
	if len(findings) <= mostNamed {
		return findings
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return strings.Compare(string(a.Result), string(b.Result)) })
	next := findings[mostNamed]
	return slices.Concat(findings[:mostNamed], found(next.Check, next.Result, "and %d more; skeg get lists them", len(findings)-mostNamed))
}
