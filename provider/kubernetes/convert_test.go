package kubernetes

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

func decode[T runtime.Object](t *testing.T, object T, text string) T {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func workloadOf(t *testing.T, name rollout.Kind, text string) *Workload {
	t.Helper()
	k := kindOf(name)
	w, p := k.convert(decode(t, k.newObject(), text), nil, policy.Defaults{})
	w.readWriters(p.meta.ManagedFields, k.templatePath)
	return w
}

func expectSame[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func TestEachKindsStateIsRead(t *testing.T) {
	for text, want := range map[string]rollout.Workload{
		`{metadata: {generation: 4, deletionTimestamp: "2026-03-01T12:00:00Z"}, spec: {paused: true, minReadySeconds: 5, progressDeadlineSeconds: 600},
		  status: {observedGeneration: 3, conditions: [{type: ReplicaFailure, status: "True", message: exceeded quota}]}}`: {
			Kind: rollout.KindDeployment, Generation: 4, ObservedGeneration: 3, Replicas: 1, Gone: true, Paused: true,
			MinReady: 5 * time.Second, ProgressDeadline: 10 * time.Minute, Failure: "exceeded quota",
		},
		`spec: {replicas: 0, progressDeadlineSeconds: 2147483647}`: {Kind: rollout.KindDeployment},
		`spec: {replicas: 3, updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 2}}}`: {
			Kind: rollout.KindStatefulSet, Replicas: 3, Partition: 2, MaxUnavailable: 1,
		},
		`spec: {replicas: 3, updateStrategy: {type: Recreate}}`: {Kind: rollout.KindStatefulSet, Replicas: 3, Recreate: true},
		`spec: {replicas: 3, strategy: {type: Recreate}}`:       {Kind: rollout.KindDeployment, Replicas: 3, Recreate: true},
		`spec: {replicas: 3, updateStrategy: {type: OnDelete}}`: {Kind: rollout.KindStatefulSet, Replicas: 3, OnDelete: true},
		`{spec: {updateStrategy: {rollingUpdate: {maxUnavailable: 10%}}}, status: {desiredNumberScheduled: 11, numberMisscheduled: 1}}`: {
			Kind: rollout.KindDaemonSet, Replicas: 11, Misscheduled: 1, MaxUnavailable: 2,
		},
		`spec: {updateStrategy: {type: OnDelete, rollingUpdate: {maxUnavailable: 1}}}`: {Kind: rollout.KindDaemonSet, OnDelete: true},
		`spec: {suspend: true}`: {Kind: rollout.KindCronJob},
		`{spec: {completions: 3}, status: {conditions: [{type: Complete, status: "True"}, {type: Failed, status: "False"}]}}`: {
			Kind: rollout.KindJob, Replicas: 3, Completed: true,
		},
		`status: {conditions: [{type: Failed, status: "True", reason: DeadlineExceeded, message: too long}]}`: {
			Kind: rollout.KindJob, Replicas: 1, Failure: "DeadlineExceeded: too long",
		},
		`metadata: {ownerReferences: [{uid: set, controller: true}]}`: {Kind: rollout.KindPod, Replicas: 1, Controlled: true},
		`metadata: {ownerReferences: [{uid: set}]}`:                   {Kind: rollout.KindPod, Replicas: 1},
	} {
		expectSame(t, text, workloadOf(t, want.Kind, strings.ReplaceAll(text, "\t", "")).State, want)
	}
}

func TestADeploymentsBudgetIsRoundedAsItsControllerDoes(t *testing.T) {
	const usual = "{rollingUpdate: {maxUnavailable: 25%, maxSurge: 25%}}"
	for _, c := range []struct {
		replicas int
		strategy string
		budget   int32
		claims   []string
	}{
		{1, usual, 0, []string{"ledger"}},
		{3, usual, 0, nil},
		{4, usual, 1, nil},
		{11, usual, 2, nil},
		{5, "{rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}", 0, nil},
		{1, "{rollingUpdate: {maxUnavailable: 25%, maxSurge: 0}}", 1, nil},
		{1, "{type: Recreate}", 0, nil},
	} {
		text := fmt.Sprintf(`spec: {replicas: %d, strategy: %s, template: {spec: {volumes: [{persistentVolumeClaim: {claimName: ledger}}]}}}`, c.replicas, c.strategy)
		w := workloadOf(t, rollout.KindDeployment, text)
		expectSame(t, text, w.State.MaxUnavailable, c.budget)
		expectSame(t, text, w.SurgeClaims, c.claims)
	}
}

const everyRoleYAML = `
metadata:
  name: web
  namespace: shop
  resourceVersion: "7"
  annotations: {skeg.dev/policy: minor, skeg.dev/image-volumes: "true"}
spec:
  replicas: 3
  template:
    spec:
      initContainers:
      - {name: zeroth, image: "setup:1.0"}
      - {name: proxy, image: "envoy:1.0", restartPolicy: Always, startupProbe: {tcpSocket: {port: 9901}}}
      - {name: migrate, image: "setup:1.0"}
      containers:
      - {name: app, image: "example.com/web:1.0", imagePullPolicy: Always}
      - {name: templated, image: "${IMAGE}"}
      volumes:
      - {name: scratch, emptyDir: {}}
      - {name: models, image: {reference: "example.com/models:1.0", pullPolicy: IfNotPresent}}
`

func TestContainersAreReadWithTheirRolesAndOnlyTrackedOnesAreCached(t *testing.T) {
	w := workloadOf(t, rollout.KindDeployment, everyRoleYAML)
	roles, images := map[string]policy.Role{}, map[string]string{}
	for _, c := range w.Containers {
		roles[c.Name] = c.Role
	}
	for _, c := range w.trim().Containers {
		images[c.Name] = fmt.Sprint(c.Image, " ", c.PullAlways)
	}

	expectSame(t, "roles", roles, map[string]policy.Role{
		"app": policy.RoleMain, "templated": policy.RoleMain, "zeroth": policy.RoleInit, "migrate": policy.RoleInit,
		"proxy": policy.RoleSidecar, "models": policy.RoleVolume,
	})
	expectSame(t, "cached", images, map[string]string{
		"app": "example.com/web:1.0 true", "templated": " false", "proxy": "envoy:1.0 false", "models": "example.com/models:1.0 false",
	})
}

func TestAContainersTroubleIsReadFromItsStatus(t *testing.T) {
	for status, want := range map[string]*rollout.Trouble{
		`state: {running: {}}, lastState: {terminated: {exitCode: 1}}`:         nil,
		`state: {waiting: {reason: ContainerCreating}}`:                        nil,
		`state: {waiting: {reason: PodInitializing}}`:                          nil,
		`state: {waiting: {reason: ErrImagePull, message: 401 Unauthorized}}`:  {Reason: "ErrImagePull", Detail: "401 Unauthorized"},
		`state: {terminated: {reason: Completed, exitCode: 0}}`:                {Reason: "Completed", Exited: true},
		`state: {terminated: {reason: Error, exitCode: 2, message: a secret}}`: {Reason: "Error", Exited: true, ExitCode: 2},
		`state: {terminated: {reason: StartError, exitCode: 128, message: no such file}}`: {
			Reason: "StartError", Detail: "no such file", Exited: true, ExitCode: 128,
		},
		`state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {reason: OOMKilled, exitCode: 137}}`: {
			Reason: "CrashLoopBackOff", Detail: "OOMKilled", Exited: true, ExitCode: 137,
		},
		`state: {waiting: {reason: ImagePullBackOff}}, lastState: {terminated: {exitCode: 1}}`: {Reason: "ImagePullBackOff"},
	} {
		from := decode(t, &corev1.Pod{}, `{spec: {restartPolicy: Always, containers: [{name: app}]}, status: {containerStatuses: [{name: app, `+status+`}]}}`)
		expectSame(t, status, convertPod(from).Containers[0].Trouble, want)
	}
}

func TestAnInitContainerMayFinishButASidecarMayNot(t *testing.T) {
	p := convertPod(decode(t, &corev1.Pod{}, `
spec:
  restartPolicy: Always
  initContainers: [{name: setup, image: "setup:1"}, {name: proxy, restartPolicy: Always}]
  containers: [{name: app}]
status:
  initContainerStatuses:
  - {name: proxy, restartCount: 2, state: {terminated: {reason: Completed}}}
  - {name: setup, imageID: id, ready: true, state: {terminated: {reason: Completed}}}
`))
	expectSame(t, "containers", p.Containers, []rollout.Container{
		{Name: "setup", Image: "setup:1", ImageID: "id", Ready: true},
		{Name: "proxy", Restarts: 2, Trouble: &rollout.Trouble{Reason: "Completed", Exited: true}},
		{Name: "app"},
	})
}

func TestAPodsStateIsReadFromItsStatus(t *testing.T) {
	type podState struct {
		ready, live               bool
		disruption, unschedulable string
	}
	const isReady = `{type: Ready, status: "True", lastTransitionTime: "2026-03-01T12:00:00Z"}`
	for text, want := range map[string]podState{
		`status: {conditions: [` + isReady + `]}`:                                                           {ready: true, live: true},
		`{metadata: {deletionTimestamp: "2026-03-01T12:00:00Z"}, status: {conditions: [` + isReady + `]}}`:  {},
		`status: {phase: Failed, reason: Evicted, message: low on memory}`:                                  {disruption: "evicted (Evicted: low on memory)"},
		`status: {phase: Failed, reason: OutOfcpu}`:                                                         {disruption: "ended (OutOfcpu)"},
		`status: {conditions: [{type: DisruptionTarget, status: "True", reason: PreemptionByScheduler}]}`:   {live: true, disruption: "preempted (PreemptionByScheduler)"},
		`status: {conditions: [{type: DisruptionTarget, status: "False"}, {type: Ready, status: Unknown}]}`: {live: true},
		`status: {conditions: [{type: PodScheduled, status: "False", message: 0/3 nodes}]}`:                 {live: true, unschedulable: "0/3 nodes"},
	} {
		p := convertPod(decode(t, &corev1.Pod{}, text))
		expectSame(t, text, podState{p.Ready(), p.Live(), p.Disruption, p.Unschedulable}, want)
	}
}

// describePods lists the pods that a workload with the UID "w" finds among some of each kind.
func describePods(t *testing.T, name rollout.Kind, text string) string {
	t.Helper()
	pods, revisions := map[types.UID][]*pod{}, map[types.UID][]*revision{}
	for _, p := range [][3]string{{"web-5", "w", "h1"}, {"web-6", "w", "h2"}, {"of-rs1", "rs1"}, {"of-rs2", "rs2"}, {"lookalike", "other", "h2"}} {
		converted := convertPod(decode(t, &corev1.Pod{}, fmt.Sprintf(
			`metadata: {name: %s, ownerReferences: [{uid: %s, controller: true}], labels: {controller-revision-hash: %q}}`, p[0], p[1], p[2])))
		pods[converted.owner] = append(pods[converted.owner], converted)
	}
	const owned = "ownerReferences: [{uid: w, controller: true}]"
	for i, number := range []int{10, 9} { // A rollback has made the first template the newest.
		object := runtime.Object(decode(t, &appsv1.ControllerRevision{}, fmt.Sprintf(`{metadata: {%s, labels: {controller-revision-hash: h%d}}, revision: %d}`, owned, i+1, number)))
		if name == rollout.KindDeployment {
			object = decode(t, &appsv1.ReplicaSet{}, fmt.Sprintf(`metadata: {%s, uid: rs%d, annotations: {deployment.kubernetes.io/revision: "%d"}}`, owned, i+1, number))
		}
		r := convertRevision(object)
		revisions[r.owner] = append(revisions[r.owner], r)
	}
	index := ownerIndex{pods: pods, revisions: revisions, nodes: newNodeSet()}
	var found []string
	for _, p := range index.snapshot(workloadOf(t, name, text)).Pods {
		found = append(found, fmt.Sprint(p.Name, " ", p.Current, " ", p.Ordinal))
	}
	return strings.Join(found, ", ")
}

func TestPodsAreFoundByOwnerAndMarkedByRevision(t *testing.T) {
	const deployment = `metadata: {uid: w, annotations: {deployment.kubernetes.io/revision: "10"}}`
	expectSame(t, "Deployment", describePods(t, rollout.KindDeployment, deployment+"\nstatus: {updatedReplicas: 1}"), "of-rs1 true 0, of-rs2 false 0")
	expectSame(t, "Deployment with no new ReplicaSet yet", describePods(t, rollout.KindDeployment, deployment), "of-rs1 false 0, of-rs2 false 0")
	expectSame(t, "DaemonSet", describePods(t, rollout.KindDaemonSet, `metadata: {uid: w}`), "web-5 true 0, web-6 false 0")
	expectSame(t, "StatefulSet", describePods(t, rollout.KindStatefulSet,
		`{metadata: {uid: w}, spec: {ordinals: {start: 5}}, status: {currentRevision: h1, updateRevision: h2}}`), "web-5 false 0, web-6 true 1")
	expectSame(t, "CronJob", describePods(t, rollout.KindCronJob, `metadata: {uid: w}`), "")
}

func TestAPodIsProbedOnlyIfItsSidecarsAreToo(t *testing.T) {
	for initContainer, want := range map[string]bool{
		`{name: setup}`:                                            true,
		`{name: proxy, restartPolicy: Always}`:                     false,
		`{name: proxy, restartPolicy: Always, readinessProbe: {}}`: true,
	} {
		text := `spec: {containers: [{name: app, readinessProbe: {}}], initContainers: [` + initContainer + `]}`
		expectSame(t, initContainer, convertPod(decode(t, &corev1.Pod{}, text)).Probed, want)
	}
}

func TestTheCacheReportsTheDeletionOfAWorkloadWithoutSettings(t *testing.T) {
	var changed []Key
	c := NewCache(NewClient(nil, policy.Defaults{}), Scope{}, func(key Key) { changed = append(changed, key) })
	w := workloadOf(t, rollout.KindDeployment, `metadata: {name: web}`)

	c.workloadChanged(nil, w)
	c.workloadChanged(w, nil)

	expectSame(t, "changes", changed, []Key{w.Key})
}

func TestTheFirstUnmetReadinessGateIsRead(t *testing.T) {
	const spec = `spec: {readinessGates: [{conditionType: example.com/a}, {conditionType: example.com/b}]}`
	for conditions, want := range map[string]string{
		``: "example.com/a",
		`{type: example.com/a, status: "False"}, {type: example.com/b, status: "True"}`: "example.com/a",
		`{type: example.com/a, status: "True"}, {type: example.com/b, status: Unknown}`: "example.com/b",
		`{type: example.com/a, status: "True"}, {type: example.com/b, status: "True"}`:  "",
	} {
		from := decode(t, &corev1.Pod{}, spec+"\nstatus: {conditions: ["+conditions+"]}")
		expectSame(t, conditions, convertPod(from).compact().UnmetGate, want)
	}
}

func TestOnlyAnOrdinaryContainerThatExitsForGoodIsFinished(t *testing.T) {
	for restartPolicy, want := range map[string][]string{"Never": {"app"}, "OnFailure": {"app"}, "Always": nil} {
		p := convertPod(decode(t, &corev1.Pod{}, `
spec:
  restartPolicy: `+restartPolicy+`
  initContainers: [{name: setup}]
  containers: [{name: app}, {name: failed}, {name: proxy}]
status:
  initContainerStatuses: [{name: setup, state: {terminated: {exitCode: 0}}}]
  containerStatuses:
  - {name: app, state: {terminated: {exitCode: 0}}}
  - {name: failed, state: {terminated: {exitCode: 1}}}
  - {name: proxy, state: {running: {}}}
`))
		var finished []string
		for _, container := range p.Containers {
			if container.Finished {
				finished = append(finished, container.Name)
			}
		}
		expectSame(t, restartPolicy, finished, want)
	}
}
