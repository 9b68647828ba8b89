package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

func annotateNamespace(w *harness.World, settings ...string) {
	w.Kubectl(append([]string{"annotate", "--overwrite", "namespace", w.Namespace}, settings...)...)
}

// outdated creates a workload without pods at 1.0.0, and pushes 1.1.0.
func outdated(w *harness.World, name string, settings ...string) *harness.App {
	app := w.Create(harness.Workload{Name: name, Idle: true, Tag: "1.0.0", Settings: settings}, harness.Good)
	app.Push("1.1.0", "new", harness.Good)
	return app
}

func expectNotUpdated(w *harness.World, apps ...*harness.App) {
	w.Consistently("the workloads keep their image", harness.QuietPeriod, func() bool {
		for _, app := range apps {
			if !strings.HasSuffix(app.SpecImage(), ":1.0.0") {
				return false
			}
		}
		return true
	})
}

func TestANamespacesPolicyManagesItsWorkloadsUnlessTheyOptOutOrAreOwned(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	web, db, owned := outdated(w, "web"), outdated(w, "db", "skeg.dev/policy=never"), outdated(w, "owned")
	w.Kubectl("patch", owned.Ref(), "--type=json", "--patch=["+addAt("/metadata/ownerReferences", fmt.Sprintf(
		`[{"apiVersion": "apps/v1", "kind": "Deployment", "name": "db", "uid": %q, "controller": true}]`,
		db.Object().GetUID()))+"]")
	w.Start()
	annotateNamespace(w, followMinor, pollOften)

	web.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	outdated(w, "later").AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	expectNotUpdated(w, db, owned)
	sh.expect("explain web", 0, "minor (the Namespace's annotation skeg.dev/policy)")
	sh.expect("explain owned", 0, "does not take its Namespace's policy, because Deployment db owns it")
	sh.expect("explain db", 0, "policy: never")
}

func TestAWorkloadCannotLiftItsNamespacesGate(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	annotateNamespace(w, "skeg.dev/approvals=1")
	app := outdated(w, "web", followMinor, pollOften, "skeg.dev/approvals=0")
	w.Start()

	app.AwaitUpdate(1, v1alpha1.PhasePending, "AwaitingApproval")
	sh.expect("get", 0, "0 of 1 approvals", "cannot weaken")
	sh.expect("approve web --dry-run", 0, "Approved by", "(dry run)")
	sh.expect("reject web --dry-run=client", 0, "Rejected by", "(dry run)")
	expectNotUpdated(w, app)
	expectEqual(t, "votes after the dry runs", len(app.Updates()[0].Spec.Votes), 0)
	sh.expect("approve web --dry-run=none", 0)
	app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
}

func TestABadSettingOfANamespaceIsReportedOnceAndHoldsItsWorkloads(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	annotateNamespace(w, followMinor, pollOften, "skeg.dev/min-age=soon")
	first, second := outdated(w, "first"), outdated(w, "second", "skeg.dev/policy=major")
	// Another installation that reports it first must not keep this one's receivers from hearing of it.
	other := w.Start("--instance=other", "--selector=team=other", "WEBHOOK_ENDPOINT=")
	w.Eventually("the other has reported it", func() bool { return strings.Contains(w.Kubectl("get", "events"), "InvalidSettings") })
	other.Kill()
	daemon := w.Start()

	w.Eventually("a notice arrives", func() bool { return len(w.Sink.Notices()) > 0 })
	daemon.Restart()
	expectNotUpdated(w, first, second)
	expectEqual(t, "notices", len(w.Sink.Notices()), 1)
	expectMention(t, w.Sink.Notices()[0].Message, "min-age", "soon")
	events := w.Kubectl("get", "events", "--field-selector=type=Warning", "-o=jsonpath={.items[*].involvedObject.kind}")
	expectEqual(t, "objects with a warning", strings.Join(slices.Compact(strings.Fields(events)), " "), "Namespace")
	expectEqual(t, "mentions by get", strings.Count(sh.expect("get", 0, "Invalid").Output(), `"soon"`), 1)
	expectEqual(t, "mentions by doctor", strings.Count(sh.expect("doctor", 1).Output(), `"soon"`), 1)

	annotateNamespace(w, "skeg.dev/min-age-")
	first.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	second.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
}

func TestAnInstallWithRolesAloneReadsItsNamespaceOrWorksWithoutIt(t *testing.T) {
	w := cluster.World(t)
	sh, release := shell{t, w}, w.Release()
	release.Install(fmt.Sprintf("{watchNamespaces: [%s], replicaCount: 1}", w.Namespace))
	annotateNamespace(w, followMinor, pollOften)
	outdated(w, "inherits").AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	// The releases of other tests may get warnings.
	expectEqual(t, "a warning of this release", strings.Contains(sh.expect("freeze --until 1h", 0).Stderr, release.Home), false)
	own := outdated(w, "own", followMinor, pollOften)
	own.AwaitUpdate(1, v1alpha1.PhasePending, "Frozen")
	var running struct{ Version string }
	w.Must(json.Unmarshal([]byte(harness.Request(t.Context(), http.MethodGet, release.URL("skeg")+"/version", "").Body), &running))
	sh.expect("version --daemon-namespace "+release.Home, 0, "Client: ", "Daemon: "+running.Version+" ("+release.Home+"/skeg)")

	role := "role/skeg." + release.Home
	rules := strings.Split(w.Kubectl("get", role, "-o=jsonpath={.rules[*].resources[0]}"), " ")
	expectEqual(t, "the last rule", rules[len(rules)-1], "namespaces")
	w.Kubectl("patch", role, "--type=json", "--patch=["+removeAt(fmt.Sprint("/rules/", len(rules)-1))+"]")
	release.Kubectl("rollout", "restart", "deployment/skeg")

	own.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	const ignored = "defaults, gates and freeze are ignored"
	sh.expect("freeze --until 1h", 0, release.Home+"/skeg may not read Namespace "+w.Namespace, ignored)
	sh.expect("get", 0, ignored)
	expectMention(t, sh.run("doctor", "--daemon-namespace", release.Home).Stdout, "namespaces named "+w.Namespace, ignored)
}
