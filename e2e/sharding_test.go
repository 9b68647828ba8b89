package e2e

import (
	"fmt"
	"strings"
	"testing"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

// startShard runs the instance for the workloads labelled share=NAME. Its notices carry that name.
func startShard(w *harness.World, name string) *harness.Daemon {
	return w.Start("--leader-elect", "--selector=share="+name, "--cluster-name=share-"+name)
}

func assignShard(w *harness.World, workload, shard string) {
	w.Kubectl("label", "--overwrite", "deployment/"+workload, "share="+shard)
}

func announceTo(skeg *harness.Daemon, app *harness.App, tag string) string {
	return skeg.Webhook("native", fmt.Sprintf(`{"name": %q, "tag": %q}`, app.Image, tag)).Body
}

func TestTwoInstancesEachUpdateOnlyTheirOwnShare(t *testing.T) {
	w := cluster.World(t)
	apps := map[string]*harness.App{}
	for _, name := range []string{"a", "b"} {
		apps[name] = w.Create(harness.Workload{
			Name: name, Idle: true, Tag: "1.0.0", Settings: []string{followMinor, webhooksOnly},
		}, harness.Good)
		assignShard(w, name, name)
		apps[name].Push("1.1.0", "new", harness.Good)
	}
	unassigned := w.Create(harness.Workload{
		Name: "nobodys", Idle: true, Tag: "1.0.0", Settings: []string{followMinor, pollOften},
	}, harness.Good)
	unassigned.Push("1.1.0", "new", harness.Good)
	a, b := startShard(w, "a"), startShard(w, "b")

	expectMention(t, announceTo(a, apps["b"], "1.1.0"), `"unmatched"`)
	expectMention(t, announceTo(b, apps["a"], "1.1.0"), `"unmatched"`)
	w.Consistently("nothing is updated", harness.QuietPeriod, func() bool { return len(w.Records()) == 0 })
	expectMention(t, announceTo(a, apps["a"], "1.1.0"), `"accepted"`)
	expectMention(t, announceTo(b, apps["b"], "1.1.0"), `"accepted"`)

	for name, app := range apps {
		expectMention(t, app.AwaitNotice("Applied").Body, "share-"+name)
		expectEqual(t, "image", app.SpecImage(), app.Image+":1.1.0")
	}
	w.Consistently("each update is done and announced once", harness.QuietPeriod, func() bool {
		return len(w.Records()) == 2 && len(apps["a"].NoticesOf("Applied")) == 1 && len(apps["b"].NoticesOf("Applied")) == 1
	})
	expectEqual(t, "leases", len(strings.Fields(w.Kubectl("get", "leases", "-o", "name"))), 2)
	expectEqual(t, "inboxes", strings.Count(w.Kubectl("get", "configmaps", "-o", "name"), "-inbox"), 2)
}

func TestAWorkloadMovesToTheOtherShareInMidRollout(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(versioned())
	assignShard(w, "web", "a")
	pods := app.Watch()
	a, b := startShard(w, "a"), startShard(w, "b")
	barrier := w.Barrier()
	a.Announce(app.Repository, "1.1.0", app.Push("1.1.0", "new", barrier.UnreadyUntilOpen()))
	expectMention(t, app.AwaitNotice("Started").Body, "share-a")
	w.Eventually("the rollout has begun", func() bool { return pods.PodsCreated() > 0 })

	assignShard(w, "web", "b")
	w.Eventually("the first instance has let go", func() bool {
		return strings.Contains(a.Get("/metrics").Body, "skeg_tracked_images 0")
	})
	barrier.Open()

	expectMention(t, app.ExpectSuccess("new").Body, "share-b")
	app.AwaitUpdate(1, v1alpha1.PhaseSucceeded, "")
	w.Sink.Forget()
	app.Push("1.2.0", "newer", harness.Good)
	expectMention(t, announceTo(a, app, "1.2.0"), `"unmatched"`)
	expectMention(t, announceTo(b, app, "1.2.0"), `"accepted"`)
	expectMention(t, app.ExpectSuccess("newer").Body, "share-b")
	expectEqual(t, "pods created", pods.PodsCreated(), 2)
	expectEqual(t, "records", len(w.Records()), 2)
}
