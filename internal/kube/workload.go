package kube

import (
	"cmp"

	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
)

// Fold computes the state of a workload. Live is true if the snapshot was just read from the API server.
// A cache keeps only the tracked containers and a live read has all, but both give the same state.
// Without its upstreams, a workload that has any can take no image.
func Fold(s kubernetes.Snapshot, live bool, history update.History, upstreams ...update.Upstream) *update.State {
	w := update.Workload{
		Key: update.Key(s.Key), UID: s.UID, APIVersion: s.APIVersion(), SeenAt: s.SeenAt, LiveRead: live,
		Rollout: s.State, Settings: s.Settings, Invalid: s.Invalid, Pods: s.Pods, Platforms: s.Platforms,
		Access:       update.Access{Namespace: s.Key.Namespace, ServiceAccount: cmp.Or(s.ServiceAccount, "default"), Secrets: s.PullSecrets},
		RestartedFor: s.RestartedFor, SurgeClaims: s.SurgeClaims, DeployedBy: s.DeployedBy, Owner: s.Owner,
		Revision: s.Revision, UndoneGates: s.UndoneGates, FirstContainer: s.FirstContainer, Upstreams: upstreams,
	}
	if s.Settings.PullSecret != "" {
		w.Access.Secrets = append([]string{s.Settings.PullSecret}, s.PullSecrets...)
	}
	for _, c := range s.Containers {
		_, tracked := s.Settings.Rule(c.Name)
		if c.Image.Repository == "" || !tracked && s.Invalid == nil {
			continue
		}
		writer := update.Writer{Manager: c.Writer.Manager, ByHand: c.Writer.ByHand, Tool: c.Writer.Tool()}
		w.Containers = append(w.Containers, update.Container{Name: c.Name, Role: c.Role, Spec: c.Image, PullAlways: c.PullAlways, Writer: writer})
	}
	return update.Fold(w, history)
}
