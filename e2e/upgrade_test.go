package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

// upgrade is an installation of the previous version, and the workloads for which it stores something.
type upgrade struct {
	t       *testing.T
	w       *harness.World
	release *harness.Release
	// chart is the folder of the present chart.
	chart string

	blocked, announced, rolling *harness.App
	rollingPods                 *harness.Watcher
	// alice casts the first of two votes, with the previous command line.
	alice approver
	// The previous command line and the present one each have workloads of their own.
	users []upgradeUser
}

type upgradeUser struct {
	approver
	// voted has an update with one of two votes, and applied has one that can be rolled back.
	voted, applied *harness.App
}

// approver runs one version of the command line, with no more than the chart's approver role.
type approver struct {
	policyUser
	program string
}

// run runs a command that must succeed.
func (a approver) run(verb, workload string) {
	a.t.Helper()
	result := a.w.Run(a.program, verb, workload, "--kubeconfig", a.kubeconfig, "--insecure-registry")
	if result.Code != 0 {
		a.t.Fatalf("skeg %s %s as %s: exit code %d: %s", verb, workload, a.name, result.Code, result.Output())
	}
}

// The test runs alone because it replaces the CRD, which the whole cluster shares.
func TestAnUpgradeFromThePreviousVersionCarriesOnAndKeepsItsCommandLineWorking(t *testing.T) {
	u := installPreviousVersion(t, cluster.Alone(t))
	u.storeState()

	u.upgrade()

	u.expectStateKept()
	u.expectStateActedOn()
	for _, user := range u.users {
		u.useRecordsOfThePreviousDaemon(user)
		u.useRecordsOfThePresentDaemon(user)
	}
	u.useRecordsOfRollouts(u.users[0].approver)
}

func installPreviousVersion(t *testing.T, w *harness.World) *upgrade {
	t.Helper()
	previous := w.BuildPreviousVersion()
	u := &upgrade{t: t, w: w, release: w.Release()}
	newApprover := func(name, program string) approver {
		return approver{newPolicyUser(t, w, name, "--clusterrole=skeg-approver."+u.release.Home, ""), program}
	}
	create := func(name string, workload harness.Workload) *harness.App {
		workload.Name = name
		return w.Create(workload, harness.Good)
	}
	u.blocked = create("blocked", harness.Workload{
		Tag: "1.0.0", Settings: polledTags("skeg.dev/fail-fast=true", "skeg.dev/on-failure=rollback"),
	})
	u.announced = create("announced", harness.Workload{Idle: true, Tag: "1.0.0", Settings: []string{followMinor, webhooksOnly}})
	u.rolling = create("rolling", harness.Workload{Kind: "StatefulSet", Replicas: 2, Spec: parallelPods, Settings: polledDigest()})
	u.alice = newApprover("alice", previous.Skeg)
	for _, version := range []struct{ name, program string }{{"previous", previous.Skeg}, {"present", w.Skeg()}} {
		u.users = append(u.users, upgradeUser{
			approver: newApprover(version.name, version.program),
			voted:    create("voted-"+version.name, gated("skeg.dev/approvals=2")),
			applied:  create("applied-"+version.name, gated()),
		})
	}
	w.Kubectl("label", "deployments,statefulsets", "--all", "world="+w.Namespace)

	w.ReplaceCRD(w.Run(previous.Skeg, "crd").Stdout)
	u.chart, u.release.Chart = u.release.Chart, previous.Chart
	u.release.Install(fmt.Sprintf("{image: {tag: %s}, labelSelector: world=%s}", previous.Tag, w.Namespace))
	u.blocked.AwaitServing("old")
	u.rolling.AwaitServing("old")
	return u
}

// storeState has the previous daemon store a block, votes, a waiting webhook and a half-finished rollout.
func (u *upgrade) storeState() {
	// The budget lets the rollout replace the second pod, but not the first.
	u.w.Kubectl("create", "pdb", "hold", "--selector=app=rolling,apps.kubernetes.io/pod-index=0", "--min-available=1")
	u.rollingPods = u.rolling.Watch()
	u.rolling.Push("latest", "new", harness.Good)
	u.blocked.Push("1.1.0", "broken", harness.Crash)
	// The registry lacks this tag until after the upgrade, so the webhook has to wait.
	status := callService(u.t.Context(), u.release.URL("skeg"), u.release.Token(), u.announced, "1.1.0")
	expectEqual(u.t, "status of the webhook", status, http.StatusOK)
	for _, user := range u.users {
		user.voted.Push("1.1.0", "new", harness.Good)
		user.applied.Push("1.1.0", "new", harness.Good)
		user.voted.AwaitUpdate(1, v1alpha1.PhasePending, "AwaitingApproval")
		u.alice.run("approve", user.voted.Ref())
		user.applied.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	}

	u.blocked.AwaitUpdate(1, v1alpha1.PhaseFailed, "ContainerCrashing")
	u.blocked.AwaitNotice("RolledBack")
	u.rolling.AwaitUpdate(1, v1alpha1.PhaseRolling, "EvictionBlocked")
	expectEqual(u.t, "builds before the upgrade", strings.Join(u.rolling.Serving(), " "), "new old")
	expectMention(u.t, u.release.Kubectl("get", "configmap/skeg-inbox", "-o", "jsonpath={.data}"), u.announced.Path)
}

// upgrade follows the manual, and returns once only the present daemon runs.
func (u *upgrade) upgrade() {
	repository, tag := u.w.SkegImage()
	u.w.ReplaceCRD(u.w.Run(u.w.Skeg(), "crd").Stdout)
	expectHelmSuccess(u.t, u.release.Helm("upgrade", "skeg", u.chart, "--reset-then-reuse-values", "--set=image.tag="+tag))
	u.release.AwaitReady()
	u.w.Eventually("the previous daemon's pods are gone", func() bool {
		images := u.release.Kubectl("get", "pods", "-o", "jsonpath={.items[*].spec.containers[*].image}")
		return strings.TrimSpace(strings.ReplaceAll(images, repository+":"+tag, "")) == ""
	})
	// Without this check, the commands that follow might pass only because no policy is in force.
	unauthorized := u.alice.policyUser
	unauthorized.record = "imageupdates.skeg.dev/" + u.blocked.Updates()[0].Name
	unauthorized.expectDenied("the status", addAt("/status/phase", `"Succeeded"`))
}

func (u *upgrade) expectStateKept() {
	calls := len(u.blocked.Calls())
	u.w.Eventually("the present daemon has polled three times", func() bool { return len(u.blocked.Calls()) >= calls+3 })
	expectUntouched(u.w, u.blocked, ":1.0.0", 2)
	expectEqual(u.t, "notices of the failure", len(u.blocked.NoticesOf("Failed")), 1)
	expectEqual(u.t, "records for the waiting webhook", len(u.announced.Updates()), 0)
	expectEqual(u.t, "pods created under the budget", u.rollingPods.PodsCreated(), 1)
	for _, user := range u.users {
		expectMention(u.t, user.voted.AwaitUpdate(1, v1alpha1.PhasePending, "AwaitingApproval").Status.Message, "1 of 2")
	}
}

func (u *upgrade) expectStateActedOn() {
	u.announced.Push("1.1.0", "new", harness.Good)
	u.w.Kubectl("delete", "pdb", "hold")

	u.rolling.ExpectSuccess("new")
	expectEqual(u.t, "pods created", u.rollingPods.PodsCreated(), 2)
	expectEqual(u.t, "fewest ready pods", u.rollingPods.FewestReady(), 1)
	expectEqual(u.t, "records of the rollout", len(u.rolling.Updates()), 1)
	expectEqual(u.t, "trigger", u.announced.AwaitUpdate(1, v1alpha1.PhaseApplied, "").Spec.Trigger, v1alpha1.TriggerWebhook)
	expectEqual(u.t, "image after the webhook", u.announced.SpecImage(), u.announced.Image+":1.1.0")
}

func (u *upgrade) useRecordsOfThePreviousDaemon(user upgradeUser) {
	// One more vote is enough only if the vote from before the upgrade counts.
	user.run("approve", user.voted.Ref())
	user.voted.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	u.rollBackAndRetry(user.approver, user.applied, 1)
}

func (u *upgrade) useRecordsOfThePresentDaemon(user upgradeUser) {
	digest := user.voted.Push("1.2.0", "newer", harness.Good)
	user.voted.AwaitUpdate(2, v1alpha1.PhasePending, "AwaitingApproval")
	user.run("approve", user.voted.Ref())
	u.alice.run("approve", user.voted.Ref())
	user.voted.AwaitUpdate(2, v1alpha1.PhaseApplied, "")
	expectEqual(u.t, "image after the votes", user.voted.SpecImage(), user.voted.Image+":1.2.0@"+digest)

	user.applied.Push("1.2.0", "newer", harness.Good)
	u.rollBackAndRetry(user.approver, user.applied, 4)
}

// rollBackAndRetry takes the app's nth update back and applies it again, which adds two records.
// The app has no pods, so no update has been verified, and each rollback returns to the first image.
func (u *upgrade) rollBackAndRetry(user approver, app *harness.App, n int64) {
	change := app.AwaitUpdate(n, v1alpha1.PhaseApplied, "").Spec.Containers[0]

	user.run("rollback", app.Ref())
	expectEqual(u.t, "who rolled back", app.AwaitUpdate(n+1, v1alpha1.PhaseApplied, "").Spec.By, user.name)
	expectEqual(u.t, "image after the rollback", app.SpecImage(), app.Image+":1.0.0")

	user.run("retry", app.Ref())
	expectEqual(u.t, "trigger", app.AwaitUpdate(n+2, v1alpha1.PhaseApplied, "").Spec.Trigger, v1alpha1.TriggerRetry)
	expectEqual(u.t, "image after the retry", app.SpecImage(), change.To.Image)
}

// useRecordsOfRollouts acts on records of workloads with pods. They hold the most
// status, and the policy refuses a command line that drops any of it.
func (u *upgrade) useRecordsOfRollouts(user approver) {
	user.run("rollback", u.rolling.Ref())
	user.run("retry", u.blocked.Ref())
	u.blocked.AwaitUpdate(3, v1alpha1.PhaseFailed, "ContainerCrashing")
	u.blocked.AwaitUpdate(4, v1alpha1.PhaseSucceeded, "")

	// This time the block is the present daemon's.
	user.run("retry", u.blocked.Ref())

	expectEqual(u.t, "trigger", u.blocked.AwaitUpdate(5, v1alpha1.PhaseFailed, "").Spec.Trigger, v1alpha1.TriggerRetry)
	u.rolling.AwaitUpdate(2, v1alpha1.PhaseSucceeded, "")
	u.rolling.AwaitServing("old")
}
