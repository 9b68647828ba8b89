package cli

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/registry"
)

const (
	// maxFindings limits the findings of one check, since a single cause can affect many workloads.
	maxFindings         = 10
	maxConcurrentProbes = 16
	probeTimeout        = 20 * time.Second
)

// registryProbe is a request for one tracked image, and its result.
type registryProbe struct {
	workload   *client.Workload
	image      image.Reference
	credential string
	err        error
}

func (d doctor) checkWorkloads(ctx context.Context) []finding {
	workloads, err := d.List(ctx, d.scope)
	if err != nil {
		return slices.Concat(findingf("settings", resultUnchecked, "%v", err), findingf("registries", resultUnchecked, "the workloads could not be read"))
	}
	scope := "the cluster"
	if d.scope.Namespace != "" {
		scope = "namespace " + d.scope.Namespace
	}
	if len(workloads) == 0 {
		return findingf("settings", resultWarning, "no workload in %s has a policy, so no registry was asked", scope)
	}
	var findings []finding
	var probes []*registryProbe
	for _, w := range workloads {
		findings = append(findings, checkSettings(w)...)
		for _, img := range w.Tracked() {
			probes = append(probes, &registryProbe{workload: w, image: img.Spec})
		}
	}
	if findings == nil && !slices.ContainsFunc(workloads, isHeldByNamespace) {
		findings = findingf("settings", resultOK, "valid for each workload with a policy (%d in %s)", len(workloads), scope)
	}
	d.runProbes(ctx, probes)
	return slices.Concat(truncateFindings(findings), checkProbes(probes), d.checkWriteBacks(ctx, workloads))
}

// isHeldByNamespace reports whether the invalid setting is the Namespace's, which is reported once for all its workloads.
func isHeldByNamespace(w *client.Workload) bool { return errors.Is(w.Invalid, policy.ErrNamespace) }

func checkSettings(w *client.Workload) []finding {
	var findings []finding
	if w.Invalid != nil && !isHeldByNamespace(w) {
		findings = findingf("settings", resultProblem, "%s: %v", w.Key, w.Invalid)
	}
	for _, warning := range w.Settings.Warnings {
		findings = append(findings, findingf("settings", resultWarning, "%s: %s", w.Key, warning)...)
	}
	return findings
}

func (d doctor) runProbes(ctx context.Context, probes []*registryProbe) {
	since := time.Now()
	var group errgroup.Group
	group.SetLimit(maxConcurrentProbes)
	for _, p := range probes {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, probeTimeout)
			defer cancel()
			access, reference := p.workload.RegistryAccess(), cmp.Or(p.image.EffectiveTag(), string(p.image.Digest))
			_, p.err = d.Registry.Digest(ctx, access, p.image.Repository, reference, since)
			p.credential = d.Registry.CredentialSource(ctx, access, p.image.Repository)
			return nil
		})
	}
	_ = group.Wait() // Each probe keeps its own error.
}

func checkProbes(probes []*registryProbe) []finding {
	var failures, successes []finding
	credentials := map[string][]string{}
	for _, p := range probes {
		switch host := p.image.Repository.Host(); {
		case errors.Is(p.err, registry.ErrNotFound):
			failures = append(failures, findingf("registries", resultWarning, "%s: %s is not in the registry", p.workload.Key, p.image)...)
		case p.err != nil:
			failures = append(failures, findingf("registries", resultProblem, "%s, asked from here as %s: %v", p.workload.Key, p.credential, p.err)...)
		case !slices.Contains(credentials[host], p.credential):
			credentials[host] = append(credentials[host], p.credential)
		}
	}
	for _, host := range slices.Sorted(maps.Keys(credentials)) {
		names := credentials[host][:min(len(credentials[host]), maxFindings)]
		successes = append(successes, findingf("registries", resultOK, "%s answers from here; credentials: %s", host, strings.Join(names, ", "))...)
	}
	return slices.Concat(truncateFindings(failures), successes)
}

// truncateFindings shortens a long list. Problems are kept first, since "problem" sorts before "warning".
func truncateFindings(findings []finding) []finding {
	if len(findings) <= maxFindings {
		return findings
	}
	slices.SortStableFunc(findings, func(a, b finding) int { return strings.Compare(string(a.Result), string(b.Result)) })
	next := findings[maxFindings]
	return slices.Concat(findings[:maxFindings], findingf(next.Check, next.Result, "and %d more; skeg get lists them", len(findings)-maxFindings))
}
