package ui

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/internal/upstream"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

// maxChainSteps limits each direction of a chain, since one workload may have hundreds of followers.
const maxChainSteps = 30

// Upstreams is the part of upstream.Watcher that is used here.
type Upstreams interface {
	Cached(context.Context, policy.Upstream) (*update.State, error)
	Followers(policy.Upstream) []kubernetes.Key
}

// chainStep is one workload on an image's way to the page's workload, or on from it.
type chainStep struct {
	Cluster  string      `json:"cluster,omitempty"`
	Workload workloadRef `json:"workload"`
	// Position is negative for an upstream, zero for the page's workload, and positive for a follower.
	Position int `json:"position"`
	// HasPage is true if the workload has a page here.
	HasPage bool         `json:"hasPage"`
	After   []string     `json:"after"`
	Problem string       `json:"problem,omitempty"`
	Images  []chainImage `json:"images"`
	Waiting []chainWait  `json:"waiting"`
}

// chainImage is an image in a step's template.
type chainImage struct {
	Version string `json:"version"`
	// Stability is stable, trial or refused, or unknown if no pod runs the image.
	Stability string    `json:"stability"`
	Why       string    `json:"why"`
	Until     time.Time `json:"until,omitzero"`
}

// chainWait is an update that a step has yet to start.
type chainWait struct {
	Version string `json:"version,omitempty"`
	Reason  string `json:"reason"`
	Why     string `json:"why"`
}

// chain returns the workloads that this one is linked with, in the order in which an image passes them. It is empty if there are none.
func (p *Page) chain(ctx context.Context, w *client.Workload) []chainStep {
	self := upstream.RefOf(w.Key)
	positions := map[policy.Upstream]int{self: 0}
	walkChain(self, -1, positions, func(ref policy.Upstream) []policy.Upstream {
		state, err := p.options.Upstreams.Cached(ctx, ref)
		if err != nil || ref.Cluster != "" {
			return nil
		}
		return upstream.Refs(ref.Namespace, state.Settings)
	})
	walkChain(self, 1, positions, func(ref policy.Upstream) []policy.Upstream {
		return mapSlice(p.options.Upstreams.Followers(ref), upstream.RefOf)
	})
	steps := []chainStep{}
	if len(positions) == 1 {
		return steps
	}
	for ref, position := range positions {
		steps = append(steps, p.describeStep(ctx, ref, position))
	}
	slices.SortFunc(steps, func(a, b chainStep) int {
		return cmp.Or(a.Position-b.Position, cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Workload.Namespace, b.Workload.Namespace),
			cmp.Compare(a.Workload.Name, b.Workload.Name), cmp.Compare(a.Workload.Kind, b.Workload.Kind))
	})
	return steps
}

// walkChain gives a position to each workload that can be reached in one direction. A workload that
// can be reached by several ways gets the position of the longest, unless that would be by a cycle.
func walkChain(start policy.Upstream, direction int, positions map[policy.Upstream]int, next func(policy.Upstream) []policy.Upstream) {
	limit := len(positions) + maxChainSteps
	var walk func(path []policy.Upstream)
	walk = func(path []policy.Upstream) {
		for _, ref := range next(path[len(path)-1]) {
			known, isKnown := positions[ref]
			isFurther := isKnown && known*direction > 0 && known*direction < len(path)
			if isFurther && !slices.Contains(path, ref) || !isKnown && len(positions) < limit {
				positions[ref] = direction * len(path)
				walk(append(slices.Clip(path), ref))
			}
		}
	}
	walk([]policy.Upstream{start})
}

func (p *Page) describeStep(ctx context.Context, ref policy.Upstream, position int) chainStep {
	step := chainStep{
		Cluster: ref.Cluster, Workload: refOf(upstream.KeyOf(ref)), Position: position, After: []string{}, Images: []chainImage{}, Waiting: []chainWait{},
	}
	state, err := p.options.Upstreams.Cached(ctx, ref)
	if err != nil {
		step.Problem = update.CleanMessage(err.Error())
		if errors.Is(err, upstream.ErrUnread) {
			step.Problem, step.Waiting = "", []chainWait{{Reason: "Unknown", Why: "it " + step.Problem}}
		}
		return step
	}
	w := &client.Workload{State: state, Now: time.Now()}
	if ref.Cluster == "" {
		tracked, ok := p.getWorkload(upstream.KeyOf(ref))
		w, step.HasPage = cmp.Or(tracked, w), ok
	}
	step.After = mapSlice(w.Settings.Gates.After(), policy.Upstream.String)
	shown := w.AsUpstream("", w.Now)
	if position < 0 {
		step.Problem = shown.Problem
	}
	for _, i := range shown.Images {
		if i.InTemplate && i.Main {
			step.Images = append(step.Images, describeChainImage(i))
		}
	}
	for _, status := range w.Status() {
		if len(step.Images) == 0 && status.Running != "" {
			step.Images = append(step.Images, chainImage{Version: status.Running, Stability: "unknown", Why: "has no pods"})
		}
		if status.State == update.StateHeld {
			step.Waiting = append(step.Waiting, chainWait{Version: status.Available, Reason: status.Reason, Why: status.Why})
		}
	}
	return step
}

func describeChainImage(i update.UpstreamImage) chainImage {
	shown := chainImage{Version: update.CleanMessage(update.Short(i.Tag, i.Digest)), Stability: "trial", Why: update.CleanMessage(i.Why), Until: i.Until}
	switch i.Stability {
	case update.Stable:
		shown.Stability = "stable"
	case update.Refused:
		shown.Stability = "refused"
	default:
	}
	return shown
}
