package client

import (
	"context"
	"slices"

	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// Explanation is all that decides what happens to one workload.
type Explanation struct {
	Namespace string             `json:"namespace"`
	Kind      rollout.Kind       `json:"kind"`
	Name      string             `json:"name"`
	Managed   bool               `json:"managed"`
	Invalid   string             `json:"invalid,omitempty"`
	Warnings  []string           `json:"warnings,omitempty"`
	Notes     []string           `json:"notes,omitempty"`
	Settings  []Setting          `json:"settings"`
	Images    []ImageExplanation `json:"images"`
}

// Setting is an effective setting and its source.
type Setting struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	From  string `json:"from"`
}

// ImageExplanation explains one tracked image.
type ImageExplanation struct {
	Now  update.ImageStatus `json:"now"`
	Plan PlanEntry          `json:"plan"`
	// Credential names the credential with which the caller read the repository.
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

// Explain scans a workload, and gives the reason for everything. All its text is safe to show.
func (c *Client) Explain(ctx context.Context, w *Workload) Explanation {
	e := Explanation{
		Namespace: w.Key.Namespace, Kind: w.Key.Kind, Name: w.Key.Name, Managed: w.Settings.Managed(),
		Warnings: sanitizeAll(w.Settings.Warnings), Notes: sanitizeAll(namespaceNotes(w)), Images: []ImageExplanation{},
	}
	for _, origin := range policy.Explain(*w.Source.Metadata, policy.Defaults{}) {
		e.Settings = append(e.Settings, Setting{sanitize.Line(origin.Key), sanitize.Line(origin.Value), sanitize.Line(origin.From)})
	}
	if w.Invalid != nil {
		e.Invalid = sanitize.Line(w.Invalid.Error())
		return e
	}
	c.Scan(ctx, w)
	statuses := w.Status()
	entries := c.planEntries(ctx, w, statuses)
	for i, img := range w.Images {
		entry := entries[slices.IndexFunc(entries, func(e PlanEntry) bool { return e.Container == img.Name })]
		e.Images = append(e.Images, c.explainImage(ctx, w, img, ImageExplanation{Now: statuses[i], Plan: entry}))
	}
	return e
}

// namespaceNotes says why a workload does not take its Namespace's policy.
func namespaceNotes(w *Workload) []string {
	switch m := w.Source.Metadata; {
	case w.HasPolicy() || !m.Namespace.HasPolicy():
		return nil
	case m.Owned:
		return []string{"it does not take its Namespace's policy, because " + w.Source.Owner + " owns it and would undo an update"}
	}
	return []string{"its Namespace has a policy, but a setting such as policy: never keeps that from each of its containers"}
}

func (c *Client) explainImage(ctx context.Context, w *Workload, img *update.ImageState, e ImageExplanation) ImageExplanation {
	ctx, cancel := context.WithTimeout(ctx, scanTimeout/2)
	defer cancel()
	e.Credential = sanitize.Line(c.Registry.CredentialSource(ctx, w.RegistryAccess(), img.Spec.Repository))
	for _, block := range slices.Backward(img.Blocks) {
		short := ShortImage(block.To)
		if block.Update.IsBlock() {
			short = block.BlockedImage()
		}
		e.Blocks = append(e.Blocks, Block{Image: sanitize.Line(short), Record: block.Update.Name, Why: sanitize.Line(block.BlockCause())})
	}
	if result := e.Now.Result; result != nil {
		for _, p := range slices.Concat(result.PassedOver, img.Rule.PassedOver(img.Spec.EffectiveTag(), c.listedTags(ctx, w, img))) {
			e.PassedOver = append(e.PassedOver, Passed{sanitize.Line(p.Tag), sanitize.Line(p.Reason)})
		}
	}
	return e
}
