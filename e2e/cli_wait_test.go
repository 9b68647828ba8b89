package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"skeg.dev/skeg/e2e/harness"
)

// asPipeline returns the flag for an account that has the Role of the docs' recipe, and no other.
func asPipeline(w *harness.World) string {
	page, err := os.ReadFile(filepath.Join(w.Root, "docs", "ci.md"))
	w.Must(err)
	_, role, _ := strings.Cut(string(page), "```yaml\n")
	role, _, _ = strings.Cut(role, "```")
	w.Apply(strings.Replace(role, "namespace: shop", "namespace: "+w.Namespace, 1))
	w.Kubectl("create", "rolebinding", "pipeline", "--role=skeg-wait", "--serviceaccount="+w.Namespace+":pipeline")
	return " --kubeconfig " + w.KubeconfigFor("pipeline")
}

func TestWaitCheckRollbackAndRetryTakeANewTagThereAndBack(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: []string{followMinor, webhooksOnly}})
	w.Start()
	waitFor := "wait" + asPipeline(w) + " --image " + app.Image
	sh.expect(waitFor+":1.0.0", 0, "Live")
	sh.expect(waitFor+":2.0.0", 5, "does not lead")
	sh.expect(waitFor+"-other:1.0.0", 5, "no workload tracks")
	sh.expect("rollback deploy/web", 1, "nothing to roll back")
	sh.expect("retry deploy/web", 1, "nothing to retry")
	digest := app.Push("1.1.0", "new", harness.Good)
	byDigest := sh.start(waitFor + "@" + digest)
	sh.expect(waitFor+":1.1.0 --timeout 1s", 2, "webhook")

	sh.expect("check --image "+app.Image, 0, "deploy/web")
	byDigest(0, "Live")
	expectEqual(t, "serves the new build", app.Serves("new"), true)
	sh.expect(waitFor+":1.0.0", 4, "1.1.0")

	sh.expect("rollback deploy/web", 0, "1.0.0")
	sh.expect(waitFor+":1.1.0", 1, "rollback")
	sh.expect("status deploy/web", 0)
	expectEqual(t, "serves the old build", app.Serves("old"), true)
	sh.expect("rollback deploy/web", 1, "no earlier good image")
	sh.expect("explain deploy/web", 0, "RolledBack", "until skeg retry")

	sh.expect("retry deploy/web", 0, "unblocked 1.1.0")
	sh.expect(waitFor+":1.1.0", 0)
	expectEqual(t, "serves the new build again", app.Serves("new"), true)
	sh.expect("history deploy/web", 0, "check", "rollback", "retry", "Succeeded")
}

func TestARollbackIsNoSuccessForTheMovedTagThatFailed(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	app := w.Deploy(harness.Workload{Settings: []string{followDigest, pollOften, "skeg.dev/max-restarts=1"}})
	w.Start()
	digest := app.Push("latest", "bad", harness.Crash)
	wait := sh.start("wait --image " + app.Image + ":latest")
	w.Eventually("there is a record", func() bool { return len(w.Records()) > 0 })

	sh.expect("status deploy/web", 1, "exit code 1")
	wait(1, "exit code 1")
	w.Eventually("the rollback is over", func() bool {
		records := w.Records()
		return len(records) == 2 && records[1].Status.FinishedAt != nil
	})
	sh.expect("status deploy/web", 1, "rolled back to")
	sh.expect("wait --image "+app.Image+"@"+digest, 1, "rolled back to")
	sh.expect("wait --image "+app.Image+"@"+app.Old, 0)
	sh.expect("get", 0, "RolledBack", "exit code 1")

	sh.expect("unpin deploy/web", 1, "blocks", "--force")
	expectEqual(t, "image", app.SpecImage(), app.Image+":latest@"+app.Old)
	app.Retag("latest", app.Old)
	sh.expect("unpin deploy/web", 0)
	expectEqual(t, "image", app.SpecImage(), app.Image+":latest")
	sh.expect("unpin deploy/web", 1, "no tracked image")
}

func TestVotesAndPausesFromTheCommandLineOpenAndCloseGates(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	app := w.Create(harness.Workload{Idle: true, Tag: "1.0.0", Settings: []string{
		followMinor, pollOften, "skeg.dev/approvals=2", "skeg.dev/Paused=false",
	}}, harness.Good)
	w.Start()
	alice := " --kubeconfig " + w.KubeconfigFor("alice")
	w.Apply(`---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: voter},
  rules: [{apiGroups: [skeg.dev], resources: [imageupdates], verbs: [get, list, update]}]}`)
	w.Kubectl("create", "rolebinding", "voter", "--role=voter", "--serviceaccount="+w.Namespace+":alice")
	waitFor := "wait --image " + app.Image
	sh.expect("approve deploy/web", 5, "no update")
	early := sh.start(waitFor + ":1.1.0")
	digest := app.Push("1.1.0", "new", harness.Good)

	early(3, "AwaitingApproval", "0 of 2", "expires at")
	sh.expect("status deploy/web -o json", 3, "heldUntil")
	sh.expect("get", 0, "Held", "expires at")
	sh.expect("approve deploy/web --digest "+app.Old, 1, "not to the digest")
	sh.expect("approve deploy/web --digest "+digest+alice, 0, ":alice")
	sh.expect("approve imageupdate/"+w.Records()[0].Name+alice, 1, "already voted")
	sh.expect("pause --all", 0, "paused")
	sh.expect("approve deploy/web", 0)
	sh.expect(waitFor+":1.1.0", 3, "Paused")
	w.Kubectl("label", "deploy/web", "keel.sh/paused=true")
	sh.expect("resume deploy/web", 0, "resumed")
	sh.expect(waitFor+":1.1.0", 0, "Applied")
	sh.expect("history deploy/web -o wide", 0, "approved by", ":alice")

	app.Push("1.2.0", "newer", harness.Good)
	sh.expect(waitFor+":1.2.0", 3)
	sh.expect("approve deploy/web"+alice, 0)
	sh.expect("reject deploy/web"+alice, 0, "Rejected")
	sh.expect(waitFor+":1.2.0", 1, "rejected by")
	sh.expect("unpin deploy/web", 1, "approvals")
	sh.expect("unpin deploy/web --force", 0)
	expectEqual(t, "is pinned", strings.Contains(app.SpecImage(), "@"), false)
}

func TestStatusIsNoSuccessForAMovedTagThatTheDaemonHasNotSeen(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	app := w.Deploy(harness.Workload{Settings: []string{followDigest, webhooksOnly}})
	sh.expect("status deploy/web -o wide", 0, "POD")
	app.Push("latest", "new", harness.Good)
	sh.expect("status deploy/web --timeout 1s", 3, "has moved")

	w.Start()
	sh.expect("status deploy/web --through-gates", 0)
	expectEqual(t, "serves the new build", app.Serves("new"), true)
}

func TestWaitKnowsAnImageByOnePlatformsManifestAndWithoutARegistry(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	app := w.Create(harness.Workload{
		Idle: true, Tag: "1.0.0", Settings: []string{followMinor, pollOften, "skeg.dev/approvals=1"},
	}, harness.Good)
	w.Start()
	build := app.Push("build", "new", harness.Good)
	app.PushPlatforms("1.1.0", map[string]string{runtime.GOARCH: build})
	sh.expect("wait --image "+app.Image+":1.1.0@"+build, 3, "AwaitingApproval")
	sh.expect("approve deploy/web", 0)
	sh.expect("wait --image "+app.Image+"@"+build, 0, "Applied")

	sh.expect("get statefulsets", 0, "No StatefulSet")
	unflagged := func(args ...string) harness.Result { return w.Run(w.Skeg(), append(args, "-n", w.Namespace)...) }
	sh.check("get", unflagged("get", "deploy"), 0, "Unknown", "--registry-plain-http")
	sh.check("wait", unflagged("wait", "--image", app.Image+":1.1.0"), 0, "Applied", "second push")
}

func TestGetAndWaitSayThatTheNewestTagLacksTheNodesPlatform(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags()})
	app.PushPlatforms("1.1.0", map[string]string{"s390x": app.Push("build", "new", harness.Good)})
	w.Start()

	const reason = "no image that the workload's nodes can run"
	sh.expect("get", 0, "Current", "1.1.0 is "+reason)
	sh.expect("wait -o json --image "+app.Image+":1.1.0", 1, `"reason": "PassedOver"`, reason)
}
