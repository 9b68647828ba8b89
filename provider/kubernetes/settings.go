package kubernetes

import (
	"slices"
	"time"

	"skeg.dev/skeg/internal/informer"
	"skeg.dev/skeg/policy"
)

// settingsSource is what a Cache keeps so that it can read a workload's settings again when those of its Namespace change.
type settingsSource struct {
	namespace      *policy.Namespace
	own            []setting
	containers     []Container
	ownedByFlagger bool
}

// setting is an annotation or a label. A list of them takes far less memory than two maps.
type setting struct {
	key, value string
	isLabel    bool
}

// readSettings completes the metadata with the workload's containers, and parses it.
func (w *Workload) readSettings(m policy.Metadata, defaults policy.Defaults) {
	m.Self, m.Owned = policy.Upstream{Namespace: w.Key.Namespace, Kind: string(w.Key.Kind), Name: w.Key.Name}, w.Owner != ""
	for _, container := range w.Containers {
		m.Containers = append(m.Containers, policy.Container{Name: container.Name, Role: container.Role})
	}
	w.Metadata, w.source.namespace = &m, m.Namespace
	w.Settings, w.Invalid = policy.Parse(m, defaults)
	w.warnOfDigestOnlyImages()
	w.warnOfUntrackedContainers()
	// Flagger copies a Deployment, settings included, to make the primary that it promotes
	// images to. An update of that copy would go straight past the canary analysis.
	if w.source.ownedByFlagger && w.HasSettings() {
		w.Settings, w.Invalid = policy.Settings{Soak: policy.DefaultSoak, Warnings: []string{
			"its settings are ignored, since Flagger's " + w.Owner + " owns it and an update would skip the canary analysis; " +
				"set the policy on the workload that the Canary's targetRef names",
		}}, nil
	}
}

// inNamespace returns a trimmed workload as it is under these settings of its Namespace.
func (w *Workload) inNamespace(namespace *policy.Namespace, defaults policy.Defaults) *Workload {
	if w.source.namespace == namespace {
		return w
	}
	m := policy.Metadata{Annotations: map[string]string{}, Labels: map[string]string{}, Namespace: namespace}
	for _, s := range w.source.own {
		if s.isLabel {
			m.Labels[s.key] = s.value
		} else {
			m.Annotations[s.key] = s.value
		}
	}
	next := *w
	next.Containers, next.SeenAt = slices.Clone(w.source.containers), time.Now()
	next.readSettings(m, defaults)
	return next.trim()
}

// trim drops what the daemon does not need, before the workload enters the cache.
func (w *Workload) trim() *Workload {
	w.source.own, w.source.containers = nil, w.Containers
	add := func(values map[string]string, isLabel bool) {
		for key, value := range settingsAmong(values) {
			informer.Intern(&key, &value)
			w.source.own = append(w.source.own, setting{key, value, isLabel})
		}
	}
	add(w.Metadata.Annotations, false)
	add(w.Metadata.Labels, true)
	w.Metadata = nil
	informer.Intern(&w.Key.Namespace, &w.ServiceAccount, &w.FirstContainer)
	for i := range w.Containers {
		c := &w.Containers[i]
		informer.Intern(&c.Name, &c.Image.Name, &c.Image.Tag)
		informer.Intern(&c.Image.Repository)
	}
	isUntracked := func(c Container) bool {
		_, tracked := w.Settings.Rule(c.Name)
		return !tracked
	}
	// Invalid settings and an opt-out track no container, but keep them all. A rollout in progress still needs
	// them, and a write-back must know that it would change their images.
	if keepsAll := w.Invalid != nil || w.Settings.OptedOut; !keepsAll && slices.ContainsFunc(w.Containers, isUntracked) {
		w.Containers = append([]Container(nil), slices.DeleteFunc(slices.Clone(w.Containers), isUntracked)...)
	}
	return w
}
