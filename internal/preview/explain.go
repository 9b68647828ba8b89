package preview

import (
	"context"
	"slices"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/observe"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/internal/survey"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// Explanation is all that decides what happens to one workload.
type Explanation struct {
	Namespace string       `json:"namespace"`
	Kind      rollout.Kind `json:"kind"`
	Name      string       `json:"name"`
	Managed   bool         `json:"managed"`
	Invalid   string       `json:"invalid,omitempty"`
	Warnings  []string     `json:"warnings,omitempty"`
	Settings  []Setting    `json:"settings"`
	Images    []Account    `json:"images"`
}

// Setting is an effective setting and its source.
type Setting struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	From  string `json:"from"`
}

// Account explains one tracked image.
type Account struct {
	Now  survey.Row `json:"now"`
	Plan Entry      `json:"plan"`
	// Credential names what opened the repository for the caller.
	Credential string   `json:"credential"`
	Blocks     []Block  `json:"blocks,omitempty"`
	PassedOver []Passed `json:"passedOver,omitempty"`
}

// Block is an image that is not tried again until skeg retry.
type Block struct {
	Image  string `json:"image"`
	Record string `json:"record"`
	Why    string `json:"why"`
}

// Passed is a tag that was not chosen.
type Passed struct {
	Tag string `json:"tag"`
	Why string `json:"why"`
}

// Explain asks the registries about a workload, and gives the reason for everything.
func Explain(ctx context.Context, o *observe.Observer, s plan.Situation) Explanation {
	e := Explanation{Namespace: s.Key.Namespace, Kind: s.Key.Kind, Name: s.Key.Name, Managed: s.Settings.Managed(), Images: []Account{}}
	for _, origin := range policy.Explain(*s.Metadata, policy.Defaults{}) {
		e.Settings = append(e.Settings, Setting{sanitize.Line(origin.Key), sanitize.Line(origin.Value), sanitize.Line(origin.From)})
	}
	e.Warnings = lines(s.Settings.Warnings)
	if s.Invalid != nil {
		e.Invalid = sanitize.Line(s.Invalid.Error())
		return e
	}
	since := time.Now()
	inquiry := o.Ask(ctx, s)[0]
	rows, entries := inquiry.Rows(), planOne(ctx, o, inquiry, since)
	for i, c := range s.Tracked() {
		entry := entries[slices.IndexFunc(entries, func(e Entry) bool { return e.Container == c.Name })]
		account := Account{Now: rows[i], Plan: entry, Blocks: blocks(s, c)}
		account.askRegistry(ctx, o, inquiry, c, since)
		e.Images = append(e.Images, account)
	}
	return e
}

func (a *Account) askRegistry(ctx context.Context, o *observe.Observer, inquiry observe.Inquiry, c plan.Tracked, since time.Time) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	a.Credential = sanitize.Line(o.Registry.CredentialSource(ctx, inquiry.Access(), c.Image.Repository))
	passed := slices.Clone(inquiry.Answers[c.Name].Finding.Passed)
	if c.Rule.ChoosesTags() && inquiry.Errors[c.Name] == nil {
		if tags, err := o.Registry.Tags(ctx, inquiry.Access(), c.Image.Repository, since); err == nil {
			passed = append(passed, c.Rule.PassedOver(c.Image.EffectiveTag(), tags.List())...)
		}
	}
	for _, p := range passed {
		a.PassedOver = append(a.PassedOver, Passed{sanitize.Line(p.Tag), sanitize.Line(p.Reason)})
	}
}

func blocks(s plan.Situation, c plan.Tracked) []Block {
	var all []Block
	for _, u := range slices.Backward(s.History.Where(record.Blocks)) {
		if change := record.Change(u, c.Name); change != nil {
			all = append(all, Block{Image: sanitize.Line(survey.Short(change.To.Tag, image.Digest(change.To.Digest))), Record: u.Name, Why: survey.Fate(u)})
		}
	}
	return all
}
