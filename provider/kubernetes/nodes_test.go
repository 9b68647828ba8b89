package kubernetes

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

func mixedNodes(t *testing.T) *nodeSet {
	t.Helper()
	set := newNodeSet()
	for _, n := range [][4]string{
		{"a", "linux", "amd64"},
		{"b", "linux", "amd64"},
		{"arm", "linux", "arm64", "{key: spot, effect: PreferNoSchedule}"},
		{"win", "windows", "amd64", "{key: os, value: windows, effect: NoSchedule}"},
		{"joining"},
	} {
		set.put(convertNode(decode(t, &corev1.Node{}, fmt.Sprintf(
			`{metadata: {name: %s, labels: {kubernetes.io/os: %q, kubernetes.io/arch: %q}}, spec: {taints: [%s]}}`, n[0], n[1], n[2], n[3]))))
	}
	return set
}

func TestThePlatformsAreThoseOfTheNodesThatCouldRunThePods(t *testing.T) {
	const notARM = `{nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/arch, operator: NotIn, values: [arm64]}]}]}`
	set := mixedNodes(t)
	for spec, want := range map[string]string{
		``: "[linux/amd64 linux/arm64]",
		`nodeSelector: {kubernetes.io/arch: arm64}`:                                                  "[linux/arm64]",
		`nodeSelector: {kubernetes.io/os: windows}`:                                                  "[]",
		`nodeSelector: {kubernetes.io/os: windows}, tolerations: [{key: os, value: windows}]`:        "[windows/amd64]",
		`tolerations: [{operator: Exists}]`:                                                          "[linux/amd64 linux/arm64 windows/amd64]",
		`nodeName: win`:                                                                              "[windows/amd64]",
		`affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: ` + notARM + `}}`: "[linux/amd64]",
	} {
		w := workloadOf(t, rollout.KindDeployment, `spec: {template: {spec: {`+spec+`}}}`)
		expectSame(t, spec, fmt.Sprint(set.platformsFor(w.placement)), want)
	}
}

func TestAPlatformIsRemovedWithItsLastNode(t *testing.T) {
	set := mixedNodes(t)
	set.remove("a")
	set.put(convertNode(decode(t, &corev1.Node{},
		`{metadata: {name: arm}, status: {nodeInfo: {operatingSystem: linux, architecture: s390x}, conditions: [{type: Ready, status: "True"}]}}`)))

	expectSame(t, "platforms", fmt.Sprint(set.platformsFor(nil)), "[linux/amd64 linux/s390x]")
	expectSame(t, "a removed node", set.get("a"), nil)
	expectSame(t, "readiness", []bool{set.get("arm").Ready, set.get("b").Ready}, []bool{true, false})
}

func TestADaemonSetIsRequeuedWhenNodeReadinessChanges(t *testing.T) {
	calls := 0
	c := NewCache(NewClient(nil, policy.Defaults{}), Scope{}, func(Key) { calls++ })
	c.workloadChanged(nil, &Workload{Key: Key{Kind: rollout.KindDaemonSet}, Settings: policy.Settings{Rules: []policy.Rule{{}}}})
	up, down := &node{Node: rollout.Node{Ready: true}}, &node{}
	for name, change := range map[string]struct {
		before, after *node
		wantCalls     int
	}{"fails": {up, down, 1}, "comes back": {down, up, 1}, "goes": {up, nil, 1}, "reports in": {up, up, 0}} {
		calls = 0
		c.nodeChanged(change.before, change.after)
		expectSame(t, name, calls, change.wantCalls)
	}
}
