package e2e

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

func freezeEnd(w *harness.World, namespace string) string {
	return w.Kubectl("get", "namespace", namespace, `-o=jsonpath={.metadata.annotations.skeg\.dev/freeze-until}`)
}

func TestAFreezeCoversLaterWorkloadsAndLeavesPausesAlone(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	paused := outdated(w, "paused", followMinor, pollOften, "skeg.dev/paused=true")
	w.Start()
	sh.expect("freeze --until 2h --dry-run", 0, "frozen until", "(dry run)")
	expectEqual(t, "the end after a dry run", freezeEnd(w, w.Namespace), "")

	sh.check("freeze", sh.run("freeze", "--until", "2h", "--reason", "holi\x1b[2Jdays\n"), 0, "frozen until")
	later := outdated(w, "later", followMinor, pollOften)
	later.AwaitUpdate(1, v1alpha1.PhasePending, "Frozen")
	sh.expect("get later", 0, "frozen by ", " until ", ": holidays")
	sh.expect("unfreeze --dry-run", 0, "unfrozen", "(dry run)")
	expectNotUpdated(w, later, paused)

	sh.expect("unfreeze", 0, "unfrozen", "holidays")
	later.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	expectNotUpdated(w, paused)
	expectEqual(t, "the end after unfreeze", freezeEnd(w, w.Namespace), "")
}

func TestAFreezeEndsByItself(t *testing.T) {
	w := cluster.World(t)
	app := outdated(w, "web", followMinor, webhooksOnly)
	daemon := w.Start()
	shell{t, w}.expect("freeze --until 15s", 0)
	daemon.Announce(app.Repository, "1.1.0", "")

	app.AwaitUpdate(1, v1alpha1.PhasePending, "Frozen")
	started := app.AwaitUpdate(1, v1alpha1.PhaseApplied, "").Status.Rollout.StartedAt
	end, err := time.Parse(time.RFC3339, freezeEnd(w, w.Namespace))
	w.Must(err)
	expectEqual(t, "it began before the end", started.Time.Before(end), false)
}

func TestAFreezeDoesNotHoldARollback(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: []string{followMinor, pollOften}})
	w.Start()
	app.Push("1.1.0", "new", harness.Good)
	app.AwaitUpdate(1, v1alpha1.PhaseSucceeded, "")

	sh.expect("freeze --until 1d", 0)
	sh.expect("rollback web", 0)
	app.AwaitServing("old")
	sh.expect("history", 0, "deploy/web", "rollback asked by ")
}

func TestAFreezeOfAllNamespacesCoversNewOnesAndKeepsLongerOnes(t *testing.T) {
	w := cluster.Alone(t)
	sh := shell{t, w}
	all := func(command string, words ...string) {
		t.Helper()
		sh.check(command, w.Run(w.Skeg(), append(strings.Fields(command), "-A")...), 0, words...)
	}
	defer w.Run(w.Skeg(), "unfreeze", "-A")
	sh.expect("freeze --until 3d --reason longer", 0)
	all("freeze --until 2m --reason incident", "namespace default: frozen until", w.Namespace+": stays frozen", "longer")

	// The daemon watches the whole cluster, and keeps its ConfigMaps in the namespace of the kubeconfig.
	keepAsItIs := func(*clientcmdapi.Cluster, *clientcmdapi.AuthInfo) {}
	w.Start("RESTRICTED_NAMESPACE=", "--selector=app="+w.Namespace, "KUBERNETES_CONFIG="+w.EditKubeconfig(keepAsItIs))
	created := cluster.Alone(t)
	first := outdated(created, w.Namespace, followMinor, pollOften)
	first.AwaitUpdate(1, v1alpha1.PhasePending, "Frozen")
	shell{t, created}.expect("get", 0, "incident")
	shell{t, created}.expect("unfreeze", 0, "unfrozen")
	first.AwaitUpdate(1, v1alpha1.PhaseApplied, "")

	all("unfreeze", w.Namespace+": unfrozen")
	for _, namespace := range []string{"kube-system", "default", w.Namespace, created.Namespace} {
		expectEqual(t, "the end in "+namespace, freezeEnd(w, namespace), "")
	}
}

func TestHistoryOfManyWorkloadsSaysWhoDidWhat(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	web := outdated(w, w.Namespace, followMinor, webhooksOnly)
	api := outdated(w, "api", followMinor, pollOften, "skeg.dev/approvals=1")
	w.Start().Webhook("native", `{"name": "`+web.Image+`", "tag": "1.1.0", "actor": "zoe\u001b[2J; approved by boss"}`)
	api.AwaitUpdate(1, v1alpha1.PhasePending, "AwaitingApproval")
	sh.expect("approve api", 0)
	api.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	web.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	w.Kubectl("set", "image", web.Ref(), "app="+web.Image+":1.0.0")
	w.Eventually("the override is on record", func() bool { return web.Updates()[0].Status.Override != nil })

	const claim = `native; caller claims "zoe; approved by boss"; overridden by kubectl-set`
	sh.expect("history -A --since 7d", 0, "NAMESPACE", w.Namespace, "deploy/api", claim)
	sh.expect("history api", 0, "approved by ")
	var selected struct{ Items []v1alpha1.ImageUpdate }
	w.Must(json.Unmarshal([]byte(sh.expect("history -A -o json -l app="+w.Namespace, 0).Stdout), &selected))
	expectEqual(t, "records of the selected workload", len(selected.Items), 1)
	w.Eventually("the records are too old", func() bool {
		return strings.Contains(sh.run("history", "--since", "2s").Stderr, "No update in namespace "+w.Namespace+" since")
	})
}
