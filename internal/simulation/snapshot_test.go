package simulation

import (
	"strconv"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

func (w *world) key() kubernetes.Key {
	return kubernetes.Key{Kind: w.kind, Namespace: "shop", Name: "web"}
}

func (w *world) metadata() policy.Metadata {
	m := policy.Metadata{Annotations: map[string]string{
		"skeg.dev/trigger": "webhook", "skeg.dev/poll-schedule": "@every 20s", "skeg.dev/paused": strconv.FormatBool(w.paused),
		"skeg.dev/strategy": w.strategy, "skeg.dev/on-failure": w.onFailure, "skeg.dev/soak": w.soak.String(),
	}}
	for _, c := range w.containers {
		rule := "minor"
		if c.untracked {
			rule = "never"
		} else if c.follows {
			rule = "digest"
		} else if c.byPush {
			rule = "newest:sha-*"
		}
		m.Annotations["skeg.dev/policy."+c.name] = rule
		m.Containers = append(m.Containers, policy.Container{Name: c.name, Role: c.role})
	}
	if !w.frozenUntil.IsZero() {
		m.Namespace = policy.ParseNamespace(map[string]string{"skeg.dev/freeze-until": w.frozenUntil.Format(time.RFC3339)})
	}
	if w.upstream != nil {
		m.Annotations["skeg.dev/after"] = "staging:" + string(w.upstream.kind) + "/web"
	}
	if w.writeBack != "" {
		m.Annotations["skeg.dev/write-back"], m.Annotations["skeg.dev/sync-timeout"] = string(w.writeBack), "45s"
	}
	if w.polls {
		m.Annotations["skeg.dev/trigger"] = "poll"
	}
	if w.invalid {
		m.Annotations["skeg.dev/timeout"] = "soon"
	}
	switch w.gate {
	case "approvals":
		m.Annotations["skeg.dev/approvals"] = "1"
	case "min-age":
		m.Annotations["skeg.dev/min-age"] = minAge.String()
	}
	return m
}

// readWorkload returns the workload as the provider would. Only a live read has the field managers.
func (w *world) readWorkload(live bool) *kubernetes.Workload {
	read := &kubernetes.Workload{
		Key: w.key(), UID: w.uid, ResourceVersion: strconv.Itoa(w.resourceVersion), SeenAt: time.Now(), FirstContainer: "a", RestartedFor: w.template.restartedFor,
		State: rollout.Workload{
			Kind: w.kind, Generation: w.generation, ObservedGeneration: w.observed, Replicas: w.replicas, OnDelete: w.onDelete,
			ProgressDeadline: 80 * time.Second, Recreate: w.recreate,
		},
	}
	if !w.onDelete {
		read.State.MaxUnavailable = w.maxUnavailable()
	}
	if w.parsedAt != w.generation || w.parsedFor != w.uid {
		w.parsedAt, w.parsedFor = w.generation, w.uid
		if w.settings, w.settingsErr = policy.Parse(w.metadata(), policy.Defaults{}); w.settingsErr != nil {
			w.settings = policy.Settings{}
		}
	}
	read.Settings, read.Invalid = w.settings, w.settingsErr
	for _, c := range w.containers {
		container := kubernetes.Container{Name: c.name, Role: c.role, Image: w.template.images[c.index], PullAlways: c.pullAlways}
		if live {
			container.Writer = kubernetes.Writer{Manager: c.writer, ByHand: c.writer == "kubectl-set"}
		}
		if live || w.invalid || !c.untracked {
			read.Containers = append(read.Containers, container)
		}
	}
	return read
}

func (w *world) readLive() kubernetes.Snapshot {
	return kubernetes.Snapshot{Workload: w.readWorkload(true), Pods: w.convertPods(w.copyPods(), w.current, time.Now())}
}

// fold returns the state that the command line would compute now.
func (w *world) fold() *update.State { return kube.Fold(w.readLive(), true, w.records) }

func (w *world) copyPods() []pod {
	pods := make([]pod, len(w.pods))
	for i, p := range w.pods {
		pods[i] = *p
	}
	return pods
}

// convertPods joins pods with the revision that the workload names. In a cache the two may be of different ages.
func (w *world) convertPods(pods []pod, current template, seenAt time.Time) []rollout.Pod {
	converted := make([]rollout.Pod, len(pods))
	for i := range pods {
		p := &pods[i]
		converted[i] = rollout.Pod{
			Name: p.name, UID: p.uid, Ordinal: p.ordinal, Created: p.created, ReadySince: p.readySince, UnreadySince: p.unreadySince,
			SeenAt: seenAt, Current: p.template == current, Revision: p.revision, Terminating: !p.live(), Probed: true,
		}
		if w.kind == rollout.KindDaemonSet {
			converted[i].Node, converted[i].Ordinal = &rollout.Node{Name: "node-" + strconv.Itoa(int(p.ordinal)), Ready: true}, 0
		}
		// The provider lists the init containers first.
		for _, isMain := range []bool{false, true} {
			for _, c := range w.containers {
				if isMain == (c.role == policy.RoleMain) {
					converted[i].Containers = append(converted[i].Containers, convertContainer(p, c))
				}
			}
		}
	}
	return converted
}

func convertContainer(p *pod, c *container) rollout.Container {
	ref, state := p.template.images[c.index], &p.containers[c.index]
	converted := rollout.Container{
		Name: c.name, Image: ref.String(), Restarts: state.restarts, Trouble: state.trouble, RunningSince: state.runningSince, LastRun: state.lastRun,
		Ready: state.up && (c.role != policy.RoleMain || !p.probeFails),
	}
	if state.trouble != nil && state.trouble.Exited {
		converted.Restarts-- // The kubelet counts a restart only when it starts the container again.
	}
	if state.digest != "" {
		converted.ImageID = ref.With("", state.digest).String()
	}
	return converted
}

func platform() image.Platform { return image.Platform{OS: "linux", Architecture: "amd64"} }
