package observe

import "skeg.dev/skeg/provider/rollout"

// UpdatableKinds returns the kinds that can have a policy.
func UpdatableKinds() []rollout.Kind {
	return []rollout.Kind{rollout.KindDeployment, rollout.KindStatefulSet, rollout.KindDaemonSet, rollout.KindCronJob}
}

// JudgedKinds returns the kinds whose rollout can be followed.
func JudgedKinds() []rollout.Kind { return append(UpdatableKinds(), rollout.KindJob, rollout.KindPod) }
