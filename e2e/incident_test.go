package e2e

import (
	"testing"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

// updateTo pushes each tag in turn, and waits for its update to end well.
func updateTo(w *harness.World, app *harness.App, phase v1alpha1.Phase, tags ...string) {
	for _, tag := range tags {
		next := int64(len(app.Updates()) + 1)
		app.Push(tag, tag, harness.Good)
		app.AwaitUpdate(next, phase, "")
	}
	awaitImage(w, app, ":"+tags[len(tags)-1])
}

func TestEachRollbackGoesOneGoodVersionFurtherBack(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags()})
	w.Start()
	updateTo(w, app, v1alpha1.PhaseSucceeded, "1.1.0", "1.2.0")

	sh.expect("rollback deploy/web", 0, "rollback to 1.1.0")
	sh.expect("status deploy/web", 0)
	sh.expect("rollback deploy/web --dry-run", 0, "rollback to 1.0.0", "(dry run)")
	expectUntouched(w, app, ":1.1.0", 3)
	sh.expect("rollback deploy/web", 0, "rollback to 1.0.0", "1.1.0")
	sh.expect("status deploy/web", 0)
	app.AwaitServing("old")
	sh.expect("rollback deploy/web", 1, "no earlier good image")
	sh.expect("get", 0, "RolledBack")
	expectUntouched(w, app, ":1.0.0", 5)

	sh.expect("retry deploy/web", 0, "unblocked 1.2.0, 1.1.0")
	app.AwaitServing("1.2.0")
}

func TestARollbackToAVersionThatNeverRanHereStandsUntilANewerPush(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	app := w.Create(harness.Workload{Idle: true, Tag: "1.2.0", Settings: polledTags()}, harness.Good)
	app.Push("1.0.0", "first", harness.Good)
	app.Push("1.1.0", "second", harness.Good)
	skeg := w.Start()

	sh.expect("rollback deploy/web --to 1.0.1", 1, "the registry does not have it")
	sh.expect("rollback deploy/web --to 1.3.0", 1, "only goes back")
	sh.expect("rollback deploy/web --to 1.0.0!", 64, "is no version")
	expectUntouched(w, app, ":1.2.0", 0)

	sh.expect("rollback deploy/web --to "+app.Image+":1.0.0", 0, "rollback to 1.0.0; 1.2.0 is now blocked")
	app.AwaitNotice("RolledBack")
	skeg.Restart()
	expectUntouched(w, app, ":1.0.0", 2)
	updateTo(w, app, v1alpha1.PhaseApplied, "1.2.1")
}

func TestTheDaemonRefusesAVersionThatTheCallerCouldNotCheck(t *testing.T) {
	w := cluster.World(t)
	app := w.Create(gated(), harness.Good)
	w.Start()

	// The mirror does not answer, so the command cannot read the registry.
	r := w.Run(w.Skeg(), "rollback", "deploy/web", "--to", "0.9.0", "-n", w.Namespace, "--registry-mirror", w.Registry+"="+w.FreeAddress())

	shell{t, w}.check("rollback --to 0.9.0", r, 1, "cannot roll back app to 0.9.0: the registry does not have it")
	app.Push("0.9.0", "late", harness.Good)
	expectUntouched(w, app, ":1.0.0", 1)
	shell{t, w}.expect("get", 0, "Current")
}

func TestARollbackOfAFollowedTagPinsItAndGoesOnFollowing(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Settings: polledDigest()})
	app.Retag("1.0.0", app.Old)
	w.Start()
	app.Push("latest", "new", harness.Good)
	app.ExpectSuccess("new")

	shell{t, w}.expect("rollback deploy/web --to 1.0.0", 0)

	app.AwaitNotice("RolledBack")
	app.AwaitServing("old")
	expectUntouched(w, app, ":latest@"+app.Old, 3)
	app.Push("latest", "fixed", harness.Good)
	app.AwaitServing("fixed")
	expectEqual(t, "image", app.SpecImage(), app.Image+":latest")
}

func TestABlockHoldsOneImageEverywhereUntilItsOwnRetry(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	web := w.Create(gated(), harness.Good)
	held := gated("skeg.dev/approvals=1")
	held.Name, held.Shares = "held", web
	waiting := w.Create(held, harness.Good)
	w.Start()
	image := "--image " + web.Image

	sh.expect("block "+image, 64, "name the image")
	sh.expect("block --dry-run "+image+":1.2.0", 0, "deploy/held: blocked 1.2.0 (dry run)")
	expectEqual(t, "records after a dry run", len(w.Records()), 0)
	sh.expect("block "+image+":1.2.0", 0, "deploy/held: blocked 1.2.0", "deploy/web: blocked 1.2.0")
	sh.expect("block "+image+":1.2.0", 0, "already blocked")
	web.Push("1.2.0", "banned", harness.Good)
	expectUntouched(w, web, ":1.0.0", 1)
	sh.expect("get", 0, "Blocked", "has blocked it")
	sh.expect("wait "+image+":1.2.0", 1, "blocked")

	updateTo(w, web, v1alpha1.PhaseApplied, "1.1.0")
	waiting.AwaitUpdate(2, v1alpha1.PhasePending, "AwaitingApproval")
	sh.expect("rollback "+image+":1.1.0", 0, "deploy/held: blocked 1.1.0", "deploy/web: asked for a rollback to 1.0.0")
	waiting.AwaitUpdate(2, v1alpha1.PhaseSuperseded, "Blocked")
	awaitImage(w, web, ":1.0.0")
	sh.expect("rollback "+image+":1.1.0", 0, "already blocked")
	sh.expect("retry --all --dry-run", 0, "unblocked 1.1.0; still blocked: 1.2.0")

	sh.expect("retry "+image+":1.2.0", 0, "deploy/held: unblocked 1.2.0; still blocked: 1.1.0")
	awaitImage(w, web, ":1.2.0")
}

func TestADryRunOfEachCommandChangesNothing(t *testing.T) {
	w := cluster.World(t)
	app := w.Create(gated(), harness.Good)
	w.Kubectl("set", "image", "deploy/web", "app="+app.Image+":1.0.0@"+app.Old)
	version := func() string { return w.Kubectl("get", "deploy/web", "-o", "jsonpath={.metadata.resourceVersion}") }
	app.AwaitRolledOut()
	before := version()

	for _, command := range []string{"pause", "resume", "check", "unpin"} {
		shell{t, w}.expect(command+" deploy/web --dry-run", 0, "(dry run)")
	}

	expectEqual(t, "the workload's version", version(), before)
}

func TestRollbackOfAFollowedTagByNameLeavesWhatRunsAndSparesTheFix(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	app := w.Deploy(harness.Workload{Settings: polledDigest()})
	w.Start()
	app.Retag("1.4.2", app.Push("latest", "new", harness.Good))
	app.ExpectSuccess("new")
	sh.expect("freeze --until 1h", 0)
	app.Push("latest", "fixed", harness.Good)
	app.AwaitUpdate(2, v1alpha1.PhasePending, "Frozen")

	sh.expect("rollback --dry-run --image "+app.Image+":1.4.2", 0, "asked for a rollback")
	sh.expect("rollback --image "+app.Image+":latest", 0, "asked for a rollback")

	app.AwaitServing("old")
	sh.expect("unfreeze", 0)
	app.AwaitServing("fixed")
}
