package observe

import (
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// UpdatableKinds returns the kinds that can have a policy.
func UpdatableKinds() []rollout.Kind { return kinds(true) }

// JudgedKinds returns the kinds whose rollout can be followed.
func JudgedKinds() []rollout.Kind { return kinds(false) }

func kinds(updatable bool) []rollout.Kind {
	var names []rollout.Kind
	for _, kind := range kubernetes.Kinds() {
		if kind.Updatable || !updatable {
			names = append(names, kind.Name)
		}
	}
	return names
}
