// Package preview says what Skeg would do with a workload, a manifest or an
// image, and why. It changes nothing, and all its text is safe to show.
package preview

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/observe"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/internal/survey"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// Entry is what would happen to one tracked image, or why nothing can happen to a workload.
type Entry struct {
	// File is set for a manifest.
	File      string       `json:"file,omitempty"`
	Namespace string       `json:"namespace,omitempty"`
	Kind      rollout.Kind `json:"kind,omitempty"`
	Name      string       `json:"name,omitempty"`
	Container string       `json:"container,omitempty"`
	Policy    string       `json:"policy,omitempty"`
	Image     string       `json:"image,omitempty"`
	// Running is what most ready pods run. It is nil if none is ready.
	Running *v1alpha1.Image `json:"running,omitempty"`
	// WouldDeploy is nil if there is no update.
	WouldDeploy *v1alpha1.Image   `json:"wouldDeploy,omitempty"`
	Strategy    v1alpha1.Strategy `json:"strategy,omitempty"`
	Why         string            `json:"why,omitempty"`
	Gate        *Gate             `json:"gate,omitempty"`
	// ManagedBy names a deployment tool that has the workload too, and Writer the image's field manager.
	ManagedBy string `json:"managedBy,omitempty"`
	Writer    string `json:"writer,omitempty"`
	// Keel says where Keel would decide otherwise.
	Keel     string   `json:"keel,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Invalid says why the settings cannot be used, and Error why the registry gave no answer.
	Invalid string `json:"invalid,omitempty"`
	Error   string `json:"error,omitempty"`
}

// Gate is what would hold an update.
type Gate struct {
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Until   time.Time `json:"until,omitzero"`
}

// Plan returns the entries of these workloads, in their order.
func Plan(ctx context.Context, o *observe.Observer, situations ...plan.Situation) []Entry {
	entries := []Entry{}
	since := time.Now()
	for _, inquiry := range o.Ask(ctx, situations...) {
		entries = append(entries, planOne(ctx, o, inquiry, since)...)
	}
	return entries
}

func planOne(ctx context.Context, o *observe.Observer, inquiry observe.Inquiry, since time.Time) []Entry {
	entries := describe(inquiry.Workload)
	proposal := inquiry.Propose(inquiry.Answers)
	for _, c := range inquiry.Tracked() {
		e := &entries[slices.IndexFunc(entries, func(e Entry) bool { return e.Container == c.Name })]
		e.Running = running(inquiry.Pods, c.Name)
		if err := inquiry.Errors[c.Name]; err != nil {
			e.Error = sanitize.Line(err.Error())
			continue
		}
		finding := inquiry.Answers[c.Name].Finding
		e.Why, e.Warnings = sanitize.Line(finding.Reason), append(e.Warnings, lines(finding.Warnings)...)
		if proposal != nil {
			e.propose(inquiry.Situation, proposal)
		}
		if c.Rule.ChoosesTags() && keelReads(inquiry.Workload) && !strings.HasPrefix(c.Rule.String(), "semver:") {
			if tags, err := o.Registry.Tags(ctx, inquiry.Access(), c.Image.Repository, since); err == nil {
				e.compareWithKeel(c, tags.List())
			}
		}
	}
	return entries
}

// running goes by the pods alone, since the template may name an image that never became ready.
func running(pods []rollout.Pod, name string) *v1alpha1.Image {
	counts := map[v1alpha1.Image]int{}
	var most *v1alpha1.Image
	for i := range pods {
		if container, ok := pods[i].Container(name); ok && pods[i].Ready() {
			ref, _ := image.Parse(container.Image)
			seen := v1alpha1.Image{Image: ref.String(), Tag: ref.EffectiveTag(), Digest: string(cmp.Or(ref.Digest, image.DigestOfImageID(container.ImageID)))}
			if counts[seen]++; most == nil || counts[seen] > counts[*most] {
				most = &seen
			}
		}
	}
	return most
}

// describe gives the part of each entry that needs no registry and no pods.
func describe(w *kubernetes.Workload) []Entry {
	base := Entry{Namespace: sanitize.Line(w.Key.Namespace), Kind: w.Key.Kind, Name: sanitize.Line(w.Key.Name), ManagedBy: w.DeployedBy}
	if w.Invalid != nil {
		base.Invalid = sanitize.Line(w.Invalid.Error())
		return []Entry{base}
	}
	var entries []Entry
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
		if c.Image.Repository == "" {
			e.Invalid = "the image of container " + e.Container + " is no valid reference"
		}
		entries = append(entries, e)
	}
	if len(entries) == 0 && len(w.Settings.Warnings) > 0 {
		entries = []Entry{base}
	}
	if len(entries) > 0 {
		entries[0].Warnings = lines(w.Settings.Warnings)
	}
	return entries
}

func (e *Entry) propose(s plan.Situation, p *plan.Proposal) {
	i := slices.IndexFunc(p.Containers, func(c v1alpha1.ContainerUpdate) bool { return c.Name == e.Container })
	if i < 0 {
		return
	}
	e.WouldDeploy, e.Strategy = &p.Containers[i].To, p.Strategy
	if p.RollbackOf != "" {
		e.Why = "a rollback of update " + p.RollbackOf + " is due"
	}
	if hold, held := survey.Hold(s, p); held {
		e.Gate = &Gate{Reason: hold.Reason, Message: sanitize.Line(hold.Message), Until: hold.Until.UTC()}
	}
	if e.ManagedBy != "" && e.WouldDeploy.Image != e.Image {
		e.Warnings = append(e.Warnings, e.ManagedBy+" may put the old image back. "+plan.Advice(e.ManagedBy))
	}
}

// keelReads reports whether Keel would act on the workload. An image on its own has no kind.
func keelReads(w *kubernetes.Workload) bool {
	if w.Key.Kind == "" {
		return true
	}
	return w.Metadata.Annotations["keel.sh/policy"] != "" || w.Metadata.Labels["keel.sh/policy"] != ""
}

func (e *Entry) compareWithKeel(c plan.Tracked, tags []string) {
	current := c.Image.EffectiveTag()
	ours, theirs := current, c.Rule.KeelChoice(current, tags)
	if e.WouldDeploy != nil {
		ours = e.WouldDeploy.Tag
	}
	switch {
	case theirs == ours, theirs == "" && ours == current:
	case theirs == "":
		e.Keel = "would stay on " + current
	default:
		e.Keel = sanitize.Line("would take " + theirs)
	}
}

func lines(texts []string) []string {
	var safe []string
	for _, text := range texts {
		safe = append(safe, sanitize.Line(text))
	}
	return safe
}
