package client

import (
	"strings"

	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// UpdatableKinds returns the kinds that can have a policy.
func UpdatableKinds() []rollout.Kind { return kinds(true) }

// StatusKinds returns the kinds whose rollout can be followed.
func StatusKinds() []rollout.Kind { return kinds(false) }

func kinds(updatable bool) []rollout.Kind {
	var names []rollout.Kind
	for _, kind := range kubernetes.Kinds() {
		if kind.Updatable || !updatable {
			names = append(names, kind.Name)
		}
	}
	return names
}

// Kind describes the kind of that name. It is false, and the description zero, if Skeg knows none.
func Kind(name rollout.Kind) (kubernetes.KindInfo, bool) {
	for _, kind := range kubernetes.Kinds() {
		if kind.Name == name {
			return kind, true
		}
	}
	return kubernetes.KindInfo{}, false
}

// OneOf formats two or more kinds as a choice: "Deployment, Job or Pod".
func OneOf(kinds []rollout.Kind) string {
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		names[i] = string(kind)
	}
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " or " + names[last]
}
