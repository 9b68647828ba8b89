package simulation

import (
	"strconv"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

func (w *world) key() kubernetes.Key {
	return kubernetes.Key{Kind: w.kind, Namespace: "shop", Name: "web"}
}

func (w *world) settings() policy.Settings {
	annotations := map[string]string{
		"skeg.dev/policy": "minor", "skeg.dev/trigger": "webhook", "skeg.dev/poll-schedule": "@every 20s",
		"skeg.dev/strategy": w.strategy, "skeg.dev/on-failure": w.onFailure,
		"skeg.dev/paused": strconv.FormatBool(w.paused),
	}
	if w.follows {
		annotations["skeg.dev/policy"] = "digest"
	}
	if w.polls {
		annotations["skeg.dev/trigger"] = "poll"
	}
	switch w.gate {
	case "approvals":
		annotations["skeg.dev/approvals"] = "1"
	case "min-age":
		annotations["skeg.dev/min-age"] = minAge.String()
	}
	settings, err := policy.Parse(policy.Metadata{Annotations: annotations, Containers: []policy.Container{{Name: "app", Role: policy.RoleMain}}}, policy.Defaults{})
	if err != nil {
		panic(err)
	}
	return settings
}

// readWorkload returns the workload as the provider would.
func (w *world) readWorkload() *kubernetes.Workload {
	state := rollout.Workload{
		Kind: w.kind, Generation: w.generation, ObservedGeneration: w.observed, Replicas: w.replicas, OnDelete: w.onDelete,
		ProgressDeadline: 80 * time.Second, Recreate: w.recreate,
	}
	if !w.onDelete {
		state.MaxUnavailable = w.maxUnavailable()
	}
	return &kubernetes.Workload{
		Key: w.key(), UID: "web", ResourceVersion: strconv.Itoa(w.resourceVersion), SeenAt: time.Now(),
		State: state, Settings: w.settings(), RestartedFor: w.template.restartedFor,
		Containers: []kubernetes.Container{{Name: "app", Role: policy.RoleMain, Image: w.template.image, PullAlways: w.pullAlways}},
	}
}

func (w *world) copyPods() []pod {
	pods := make([]pod, len(w.pods))
	for i, p := range w.pods {
		pods[i] = *p
	}
	return pods
}

// place joins pods with the revision that the workload names. In a cache the two may be of different ages.
func place(pods []pod, current template, seenAt time.Time) []rollout.Pod {
	placed := make([]rollout.Pod, len(pods))
	for i := range pods {
		p := &pods[i]
		container := rollout.Container{Name: "app", Image: p.template.image.String(), Restarts: p.restarts, Trouble: p.trouble, Ready: p.ready()}
		container.RunningSince, container.LastRun = p.runningSince, p.lastRun
		if p.digest != "" {
			container.ImageID = p.template.image.With("", p.digest).String()
		}
		placed[i] = rollout.Pod{
			Name: p.name, UID: p.uid, Ordinal: p.ordinal, Created: p.created, ReadySince: p.readySince, SeenAt: seenAt,
			Containers: []rollout.Container{container}, Current: p.template == current, Terminating: !p.live(), Probed: true,
			UnreadySince: p.unreadySince,
		}
	}
	return placed
}

func platform() image.Platform { return image.Platform{OS: "linux", Architecture: "amd64"} }
