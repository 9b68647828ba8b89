package client

import (
	"context"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/gitops"
	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// PlanEntry is what would happen to one tracked image, or why nothing can happen to a workload.
type PlanEntry struct {
	// File is set for a manifest.
	File      string       `json:"file,omitempty"`
	Namespace string       `json:"namespace,omitempty"`
	Kind      rollout.Kind `json:"kind,omitempty"`
	Name      string       `json:"name,omitempty"`
	Container string       `json:"container,omitempty"`
	Policy    string       `json:"policy,omitempty"`
	Image     string       `json:"image,omitempty"`
	// Running is the image that serves. It is nil if none is ready.
	Running *v1alpha1.Image `json:"running,omitempty"`
	// WouldDeploy is nil if there is no update.
	WouldDeploy *v1alpha1.Image   `json:"wouldDeploy,omitempty"`
	Strategy    v1alpha1.Strategy `json:"strategy,omitempty"`
	Why         string            `json:"why,omitempty"`
	Gate        *Gate             `json:"gate,omitempty"`
	// WriteBack is nil if Skeg patches the workload.
	WriteBack *WriteBack `json:"writeBack,omitempty"`
	// ManagedBy names a deployment tool that has the workload too, and Writer the image's field manager.
	ManagedBy string `json:"managedBy,omitempty"`
	Writer    string `json:"writer,omitempty"`
	// Keel says where Keel would decide otherwise.
	Keel     string   `json:"keel,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Invalid says why the settings cannot be used, and Error why the registry gave no answer.
	Invalid string `json:"invalid,omitempty"`
	Error   string `json:"error,omitempty"`

	source *kubernetes.Workload
}

// Gate is what would hold an update.
type Gate struct {
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Until   time.Time `json:"until,omitzero"`
}

// Plan scans these workloads, and returns their entries in the same order. It changes nothing.
func (c *Client) Plan(ctx context.Context, workloads ...*Workload) []PlanEntry {
	entries := []PlanEntry{}
	c.Scan(ctx, workloads...)
	for _, w := range workloads {
		entries = append(entries, c.planEntries(ctx, w, w.Status())...)
	}
	return entries
}

func (c *Client) planEntries(ctx context.Context, w *Workload, statuses []update.ImageStatus) []PlanEntry {
	entries := describe(w.Source)
	for i, img := range w.Tracked() {
		e, status := &entries[slices.IndexFunc(entries, func(e PlanEntry) bool { return e.Container == img.Name })], statuses[i]
		e.Error = status.RegistryError
		if img.Running != (v1alpha1.Image{}) {
			e.Running = &img.Running
		}
		if status.Result != nil {
			e.Why, e.Warnings = sanitize.Line(status.Result.Reason), append(e.Warnings, sanitizeAll(status.Result.Warnings)...)
		}
		if status.Next != nil {
			e.setNext(status.Next)
		}
		c.addWriteBack(ctx, e, w, img)
		if keelReads(w.Source) && !strings.HasPrefix(img.Rule.String(), "semver:") {
			e.compareWithKeel(img, c.listedTags(ctx, w, img))
		}
	}
	return entries
}

// listedTags returns the tags that the image's scan has listed, which the registry client still has. It may return nil.
func (c *Client) listedTags(ctx context.Context, w *Workload, img *update.ImageState) []string {
	scan := w.Scans[img.Name]
	if scan.Result == nil || !img.Rule.ChoosesTags() {
		return nil
	}
	if tags, err := c.Registry.Tags(ctx, w.RegistryAccess(), img.Spec.Repository, scan.Since); err == nil {
		return tags.List()
	}
	return nil
}

// describe gives the part of each entry that needs no registry and no pods.
func describe(w *kubernetes.Workload) []PlanEntry {
	base := PlanEntry{Namespace: sanitize.Line(w.Key.Namespace), Kind: w.Key.Kind, Name: sanitize.Line(w.Key.Name), ManagedBy: w.DeployedBy}
	if w.Invalid != nil {
		base.Invalid = sanitize.Line(w.Invalid.Error())
		return []PlanEntry{base}
	}
	var entries []PlanEntry
	for _, c := range w.Containers {
		rule, tracked := w.Settings.Rule(c.Name)
		if !tracked {
			continue
		}
		e := base
		e.Container, e.Policy, e.Image, e.Writer = sanitize.Line(c.Name), sanitize.Line(rule.String()), c.Image.String(), sanitize.Line(c.Writer.Manager)
		if e.ManagedBy == "" {
			e.ManagedBy = c.Writer.Tool()
		}
		if method := w.Settings.WriteBackMethod(); method != "" {
			e.WriteBack, e.source = &WriteBack{Method: method}, w
			if err := gitops.CheckSettings(w.Settings.WriteBack); err != nil && method.UsesGit() {
				e.Invalid = sanitize.Line(err.Error())
			}
		}
		if c.Image.Repository == "" {
			e.Invalid = "the image of container " + e.Container + " is no valid reference"
		}
		entries = append(entries, e)
	}
	if len(entries) == 0 && len(w.Settings.Warnings) > 0 {
		entries = []PlanEntry{base}
	}
	if len(entries) > 0 {
		entries[0].Warnings = sanitizeAll(w.Settings.Warnings)
	}
	return entries
}

func (e *PlanEntry) setNext(next *update.Next) {
	e.WouldDeploy, e.Strategy = &next.To, next.Strategy
	if next.RollbackOf != "" {
		e.Why = "a rollback of update " + next.RollbackOf + " is due"
	}
	if hold := next.Hold; hold.Reason != "" {
		e.Gate = &Gate{Reason: hold.Reason, Message: sanitize.Line(hold.Message), Until: hold.Until.UTC()}
	}
	if e.ManagedBy != "" && e.WriteBack == nil && e.WouldDeploy.Image != e.Image {
		e.Warnings = append(e.Warnings, e.ManagedBy+" may put the old image back. "+update.ToolAdvice(e.ManagedBy))
	}
}

// keelReads reports whether Keel would act on the workload. An image on its own has no kind.
func keelReads(w *kubernetes.Workload) bool {
	if w.Key.Kind == "" {
		return true
	}
	return w.Metadata.Annotations["keel.sh/policy"] != "" || w.Metadata.Labels["keel.sh/policy"] != ""
}

func (e *PlanEntry) compareWithKeel(img *update.ImageState, tags []string) {
	current := img.Spec.EffectiveTag()
	ours, theirs := current, img.Rule.KeelChoice(current, tags)
	if e.WouldDeploy != nil {
		ours = e.WouldDeploy.Tag
	}
	switch {
	case tags == nil, theirs == ours, theirs == "" && ours == current:
	case theirs == "":
		e.Keel = "would stay on " + current
	default:
		e.Keel = sanitize.Line("would take " + theirs)
	}
}

func sanitizeAll(texts []string) []string {
	var safe []string
	for _, text := range texts {
		safe = append(safe, sanitize.Line(text))
	}
	return safe
}
