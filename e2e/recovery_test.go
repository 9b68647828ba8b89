package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

func TestKillingTheDaemonAgainAndAgainRestartsNoPodTwice(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Replicas: 3, Spec: oneAtATime, Settings: polledDigest()})
	pods := app.Watch()
	skeg := w.Start()

	app.Push("latest", "new", harness.Good)
	for n := range 3 {
		w.Eventually("another pod is replaced", func() bool { return pods.PodsCreated() > n })
		skeg.Restart()
	}

	expectEqual(t, "builds at the notice", strings.Join(app.AwaitNotice("Succeeded").Serving, " "), "new new new")
	expectEqual(t, "pods created", pods.PodsCreated(), 3)
	expectEqual(t, "fewest ready pods", pods.FewestReady(), 2)
	expectEqual(t, "records", len(w.Records()), 1)
}

func TestAnAcceptedWebhookAndAnUndeliveredNoticeSurviveAKill(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: []string{followMinor, webhooksOnly}})
	w.Sink.Down.Store(true)
	skeg := w.Start()

	// The tag arrives only after the kill, so nothing but the stored hint can lead to it.
	skeg.Announce(app.Repository, "1.1.0", "")
	skeg.Kill()
	app.Push("1.1.0", "new", harness.Good)
	skeg.Restart()
	expectEqual(t, "trigger", app.AwaitUpdate(1, v1alpha1.PhaseSucceeded, "").Spec.Trigger, v1alpha1.TriggerWebhook)

	skeg.Kill()
	w.Sink.Down.Store(false)
	skeg.Restart()

	app.ExpectSuccess("new")
	expectEqual(t, "notices of the start", len(app.NoticesOf("Started")), 1)
}

func TestANewLeaderWithNothingToDoWritesNothingAndRepeatsNothing(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.1897", Settings: []string{`skeg.dev/policy=regexp:^\d+\.\d+\.\d+$`, pollOften}})
	follower := w.Deploy(harness.Workload{Name: "follower", Idle: true, Settings: polledDigest()})
	leader, _ := startLeaderAndStandby(t, w)
	app.Push("1.0.1898", "new", harness.Good)
	app.ExpectSuccess("new")
	app.AwaitDelivered()
	app.AwaitRolledOut()
	follower.AwaitRolledOut()
	w.Eventually("the baseline is stored", func() bool {
		return strings.Contains(w.Kubectl("get", "configmaps", "-o", "yaml"), follower.Old)
	})
	versions := func() string {
		return w.Kubectl("get", "deployments,imageupdates,configmaps", "-o", "jsonpath={.items[*].metadata.resourceVersion}")
	}
	before, notices, first := versions(), len(w.Sink.Notices()), leaseHolder(t, w)

	leader.Signal(syscall.SIGTERM)

	awaitOtherLeader(t, w, first)
	calls := len(app.Calls())
	w.Eventually("the new leader has polled three times", func() bool { return len(app.Calls()) >= calls+3 })
	expectEqual(t, "resource versions", versions(), before)
	expectEqual(t, "notices", len(w.Sink.Notices()), notices)
}

// leaseHolder returns the identity of the world's leader, or nothing.
func leaseHolder(t *testing.T, w *harness.World) string {
	t.Helper()
	leases, err := w.Kube.CoordinationV1().Leases(w.Namespace).List(t.Context(), metav1.ListOptions{})
	w.Must(err)
	if len(leases.Items) == 0 || leases.Items[0].Spec.HolderIdentity == nil {
		return ""
	}
	return *leases.Items[0].Spec.HolderIdentity
}

func awaitOtherLeader(t *testing.T, w *harness.World, former string) {
	t.Helper()
	w.Eventually("a new leader holds the lease", func() bool { return !slices.Contains([]string{"", former}, leaseHolder(t, w)) })
}

func startLeaderAndStandby(t *testing.T, w *harness.World) (leader, standby *harness.Daemon) {
	t.Helper()
	leader = w.Start("--leader-elect")
	awaitOtherLeader(t, w, "")
	return leader, w.Start("--leader-elect")
}

func TestTheStandbyTakesWebhooksAndFinishesAKilledLeadersRollout(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: []string{followMinor, webhooksOnly}})
	pods := app.Watch()
	leader, standby := startLeaderAndStandby(t, w)
	barrier := w.Barrier()

	standby.Announce(app.Repository, "1.1.0", app.Push("1.1.0", "new", barrier.UnreadyUntilOpen()))
	w.Eventually("the rollout has begun", func() bool { return pods.PodsCreated() > 0 })
	leader.Kill()
	killed := time.Now()
	barrier.Open()
	app.AwaitServing("new")
	served := time.Now()

	// The standby has 30 seconds to take over. The notice may come later only if the new pod was slow to start.
	notifiedAt := app.ExpectSuccess("new").CreatedAt
	if notifiedAt.Sub(killed) > 30*time.Second && notifiedAt.Sub(served) > maxLateness {
		t.Errorf("the verdict came %s after the leader's death, and %s after the new pod served",
			notifiedAt.Sub(killed), notifiedAt.Sub(served))
	}
	expectEqual(t, "pods created", pods.PodsCreated(), 1)
	expectEqual(t, "records", len(w.Records()), 1)
}

func TestALeaderThatLostItsLeaseWhileFrozenEvictsNothing(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Settings: polledDigest("skeg.dev/strategy=terminate")})
	forbidEvictions(w, "web", 1)
	pods := app.Watch()
	leader, standby := startLeaderAndStandby(t, w)
	app.Push("latest", "new", harness.Good)
	app.AwaitUpdate(1, v1alpha1.PhaseRolling, "EvictionBlocked")
	first := leaseHolder(t, w)

	leader.Signal(syscall.SIGSTOP)
	awaitOtherLeader(t, w, first)
	// With the new leader frozen too and the budget gone, any eviction is the old leader's.
	standby.Signal(syscall.SIGSTOP)
	w.Kubectl("delete", "poddisruptionbudget/web-budget")
	leader.Signal(syscall.SIGCONT)

	w.Consistently("the pod stays", 2*harness.QuietPeriod, func() bool { return pods.FewestReady() == 1 })
	standby.Signal(syscall.SIGCONT)
	app.ExpectSuccess("new")
	expectEqual(t, "pods created", pods.PodsCreated(), 1)
	expectEqual(t, "the old leader runs on", leader.Running(), true)
}

// outageInstance is a daemon with two rollouts in progress: one that will finish, and one that never does.
type outageInstance struct {
	skeg        *harness.Daemon
	slow, stuck *harness.App
}

func beginTwoRollouts(w *harness.World, name, flag string, barrier *harness.Barrier) outageInstance {
	create := func(name string) *harness.App {
		return w.Create(harness.Workload{
			Name: name, Settings: polledDigest("skeg.dev/strategy=terminate", "skeg.dev/on-failure=hold"),
		}, harness.Good)
	}
	instance := outageInstance{slow: create(name + "-slow"), stuck: create(name + "-stuck")}
	instance.slow.AwaitServing("old")
	instance.stuck.AwaitServing("old")
	instance.skeg = w.Start(flag, fmt.Sprintf("--selector=app in (%[1]s-slow,%[1]s-stuck)", name))
	instance.slow.Push("latest", "new", barrier.UnreadyUntilOpen())
	instance.stuck.Push("latest", "new", harness.Unready)
	return instance
}

func TestAnAPIServerOutageLongerThanTheTimeoutCostsOnlyTime(t *testing.T) {
	const timeout = 20 * time.Second
	w := cluster.Alone(t)
	barrier := w.Barrier()
	instances := []outageInstance{
		beginTwoRollouts(w, "single", "--leader-elect=false", barrier), beginTwoRollouts(w, "elected", "--leader-elect", barrier),
	}
	for _, instance := range instances {
		instance.slow.AwaitUpdate(1, v1alpha1.PhaseRolling, "PodNotReady")
		instance.stuck.AwaitUpdate(1, v1alpha1.PhaseRolling, "PodNotReady")
	}
	// The daemons are frozen meanwhile, so that the timeout cannot end before the outage begins.
	for _, instance := range instances {
		instance.skeg.Signal(syscall.SIGSTOP)
		instance.stuck.SetTimeout(timeout)
	}
	start := w.StopAPIServer()
	for _, instance := range instances {
		instance.skeg.Signal(syscall.SIGCONT)
	}
	barrier.Open()

	w.Consistently("both daemons are alive and give no verdict", timeout, func() bool {
		return instances[0].skeg.Running() && instances[1].skeg.Running() && len(w.Sink.Notices("success", "error")) == 0
	})
	// A daemon knows of the outage only by a request that fails, and a webhook causes one.
	stillDown := time.Now().Truncate(time.Second)
	for _, instance := range instances {
		expectEqual(t, "status of a webhook", callService(t.Context(), instance.skeg.URL, "", instance.stuck, "latest"),
			http.StatusServiceUnavailable)
	}
	start()

	for _, instance := range instances {
		instance.slow.AwaitUpdate(1, v1alpha1.PhaseSucceeded, "")
		expectEqual(t, "builds at the notice", strings.Join(instance.slow.AwaitNotice("Succeeded").Serving, " "), "new")
		if waited := instance.stuck.AwaitUpdate(1, v1alpha1.PhaseTimedOut, "").Status.FinishedAt.Sub(stillDown); waited < timeout {
			t.Errorf("%s timed out %s after the outage, want the whole %s", instance.stuck.Ref(), waited, timeout)
		}
	}
	expectEqual(t, "records", len(w.Records()), 4)
}
