package ui

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/scan"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

const (
	// registryCacheTTL is how long a registry's answer is reused, so that viewers cannot use up its quota.
	registryCacheTTL = time.Minute
	maxPassedTags    = 200
)

type tagsPage struct {
	Containers []tagReport `json:"containers"`
}

type tagReport struct {
	Name        string      `json:"name"`
	Error       string      `json:"error,omitempty"`
	Reason      string      `json:"reason,omitempty"`
	PassedCount int         `json:"passedCount"`
	Passed      []passedTag `json:"passed"`
	// OlderCount is for a newest policy. It counts the matching tags that are older than every push whose place is known.
	OlderCount int `json:"olderCount,omitempty"`
}

type passedTag struct {
	Tag    string `json:"tag"`
	Reason string `json:"reason"`
}

func (p *Page) tags(r *http.Request) (tagsPage, error) {
	w, err := p.requestedWorkload(r)
	if err != nil {
		return tagsPage{}, err
	}
	// The request outlives a caller who disconnects, so that its error is still cached.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), requestTimeout)
	defer cancel()
	return tagsPage{mapSlice(w.Tracked(), func(img *update.ImageState) tagReport {
		var report tagReport
		err := p.tagErrors.do(errorKey{w.Key, img.Spec.String()}, func() (err error) {
			report, err = p.scanTags(ctx, w, img)
			return err
		})
		if err != nil {
			return tagReport{Name: img.Name, Error: update.CleanMessage(err.Error()), Passed: []passedTag{}}
		}
		return report
	})}, nil
}

func (p *Page) scanTags(ctx context.Context, w *client.Workload, img *update.ImageState) (tagReport, error) {
	since, current := w.Now.Add(-registryCacheTTL), img.Spec.EffectiveTag()
	query, _ := w.Query(img, update.Triggers{Check: true}, w.Now)
	// The page shows which tag the policy chooses, even while a rollback is due.
	query.Restore, query.Eligible = update.Version{}, nil
	result, err := scan.Resolver{Registry: p.options.Registry}.Resolve(ctx, scan.Request{Query: query, Since: since})
	if err != nil {
		return tagReport{}, err
	}
	passed, report := result.PassedOver, tagReport{Name: img.Name, Reason: update.CleanMessage(result.Reason)}
	if query.List {
		tags, err := p.options.Registry.Tags(ctx, w.RegistryAccess(), img.Spec.Repository, since)
		if err != nil {
			return tagReport{}, err
		}
		rule := img.Rule
		if result.TagOrder != nil {
			// The scan has found pushes that the daemon has yet to store, and its choice follows from them.
			rule = result.TagOrder.Apply(rule, query.Blocks)
		}
		rejected := rule.PassedOver(current, tags.List())
		if rule.OrdersByPush() {
			rejected, report.OlderCount = inPushOrder(rule, cmp.Or(result.TagOrder, img.TagOrder), current, rejected)
		}
		passed = slices.Concat(passed, outranked(rule, rule.Choose(current, tags.List(), query.Announced), result.Best), rejected)
	}
	report.PassedCount = len(passed)
	report.Passed = mapSlice(passed[:min(len(passed), maxPassedTags)], func(tag policy.Passed) passedTag {
		return passedTag{update.CleanMessage(tag.Tag), update.CleanMessage(tag.Reason)}
	})
	return report, nil
}

// inPushOrder puts the pushes that a newest rule has seen first, latest at the top. It only counts
// the other matching tags, since thousands of hashes in no order would hide the rest.
func inPushOrder(rule policy.Rule, order *update.TagOrder, current string, rejected []policy.Passed) (shown []policy.Passed, older int) {
	var pushed []string
	for _, push := range slices.Backward(cmp.Or(order, &update.TagOrder{}).Pushes) {
		pushed = append(pushed, push.Tags...)
	}
	var others []policy.Passed
	for _, tag := range rejected {
		switch {
		case !rule.Watches(tag.Tag) || rule.Excludes(tag.Tag):
			others = append(others, tag)
		case !slices.Contains(pushed, tag.Tag):
			older++
		case rule.Lower(tag.Tag, current):
			shown = append(shown, policy.Passed{Tag: tag.Tag, Reason: "pushed before " + current})
		default:
			shown = append(shown, tag)
		}
	}
	slices.SortFunc(shown, func(a, b policy.Passed) int { return slices.Index(pushed, a.Tag) - slices.Index(pushed, b.Tag) })
	return append(shown, others...), older
}

// outranked returns the tags that the policy allows, but that lose to the best.
func outranked(rule policy.Rule, choice policy.Choice, best *update.Candidate) []policy.Passed {
	if best == nil {
		return nil
	}
	reason := "allowed, but " + best.Tag + " comes first"
	if rule.OrdersByPush() {
		reason = "allowed, but " + best.Tag + " was pushed later"
	}
	lower := choice.Candidates[slices.Index(choice.Candidates, best.Tag)+1:]
	return mapSlice(lower, func(tag string) policy.Passed { return policy.Passed{Tag: tag, Reason: reason} })
}

type errorKey struct {
	workload kubernetes.Key
	image    string
}

// errorCache keeps a registry's errors for registryCacheTTL, since the registry client caches only successful responses.
type errorCache struct{ errors sync.Map }

// do calls request, unless it has a cached error for the key.
func (c *errorCache) do(key errorKey, request func() error) error {
	if known, ok := c.errors.Load(key); ok {
		return known.(error)
	}
	err := request()
	if err != nil {
		c.errors.Store(key, err)
		time.AfterFunc(registryCacheTTL, func() { c.errors.Delete(key) })
	}
	return err
}
