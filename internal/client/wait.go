package client

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// Wait follows an image until it is live in every workload that tracks it, or
// cannot be. A tag stands for the digest that it has when it is first seen.
func (c *Client) Wait(ctx context.Context, scope Scope, wanted image.Reference, o FollowOptions) (Report, error) {
	w := &waiter{Client: c, wanted: wanted}
	if wanted.Digest != "" {
		w.indexHasWanted = map[image.Digest]bool{}
	}
	started, targets := time.Now(), map[targetKey]*target{}
	return c.follow(ctx, o, func(ctx context.Context, _ time.Time) (Report, error) {
		workloads, err := c.List(ctx, scope)
		if err != nil {
			return Report{}, err
		}
		present := map[*target]bool{}
		for _, workload := range workloads {
			for _, img := range workload.Images {
				if img.Spec.Repository != wanted.Repository {
					continue
				}
				key := targetKey{workload.Key, img.Name}
				t := cmp.Or(targets[key], &target{same: map[rollout.Sighting]bool{}, started: started, failFast: o.FailFast, stable: o.Stable})
				targets[key], present[t], t.Workload, t.img = t, true, workload, img
				w.askRegistry(ctx, t)
			}
		}
		for _, t := range targets {
			t.wanted = w.wanted
			t.refresh(present[t])
		}
		report := summarize(w.wanted, slices.Collect(maps.Values(targets)))
		if o.Stable && report.Result == Applied {
			// A workload with no pods is no obstacle as long as another has shown that the image is stable. Here none has.
			report.Workloads[0] = report.Workloads[0].holdIfNoPods()
			report.Result, report.Message = Held, report.Workloads[0].Message
		}
		return report, nil
	})
}

type targetKey struct {
	workload  kubernetes.Key
	container string
}

// summarize gives the worst result. A failure ends the wait at once. A gate ends it only when no other target is Waiting.
func summarize(wanted image.Reference, targets []*target) Report {
	report := Report{Image: wanted.String(), Workloads: []WorkloadReport{}}
	involved := slices.DeleteFunc(slices.Clone(targets), func(t *target) bool { return !t.involved && t.report.Result != Waiting })
	if len(involved) > 0 {
		targets = involved
	}
	order := []Result{Failed, TimedOut, Waiting, Superseded, Held, Live, Applied, NoMatch}
	slices.SortFunc(targets, func(a, b *target) int {
		return cmp.Or(slices.Index(order, a.report.Result)-slices.Index(order, b.report.Result),
			cmp.Compare(a.Key.String(), b.Key.String()), cmp.Compare(a.img.Name, b.img.Name))
	})
	// If several of a workload's containers have the image, the one with the worst result speaks for it.
	reported := map[kubernetes.Key]bool{}
	for _, t := range targets {
		if !reported[t.Key] {
			reported[t.Key], report.Workloads = true, append(report.Workloads, t.report)
		}
	}
	if len(targets) == 0 {
		report.Result, report.Message = NoMatch, fmt.Sprintf("no workload tracks %s", wanted.Name)
		return report
	}
	worst := report.Workloads[0]
	report.Result, report.Message = worst.Result, fmt.Sprintf("%s/%s: %s", strings.ToLower(string(worst.Kind)), worst.Name, worst.Message)
	if worst.Result == Live && len(report.Workloads) > 1 {
		report.Message = "the image is live in every workload that tracks it and has pods"
	}
	if worst.Result == NoMatch && wanted.Tag == "" {
		report.Result = Waiting // The digest may be about to get a tag that is followed.
	}
	return report
}
