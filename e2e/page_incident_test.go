package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"skeg.dev/skeg/e2e/harness"
)

// startPage starts a daemon whose page has actions, and opens that page.
func startPage(t *testing.T, w *harness.World, options ...string) (*harness.Daemon, *tab) {
	t.Helper()
	address := w.FreeAddress()
	daemon := w.Start(append(options, "--ui-listen="+address, "--ui-actions", "BASIC_AUTH_USER=ops", "BASIC_AUTH_PASSWORD=secret")...)
	return daemon, openTab(t, w, "http://ops:secret@"+address+"/")
}

func TestAStaleDialogNamesTheNewerImageAndAnApproverMayStillReject(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{
		Idle: true, Tag: "1.0.0", Settings: []string{followMinor, webhooksOnly, "skeg.dev/approvals=2"},
		Pod: func(pod *corev1.PodSpec) {
			pod.Containers = append(pod.Containers, corev1.Container{Name: "worker", Image: pod.Containers[0].Image})
		},
	})
	daemon, page := startPage(t, w)
	daemon.Announce(app.Repository, "1.1.0", app.Push("1.1.0", "first", harness.Good))
	page.await("#needs-you", "→ 1.1.0")
	page.openDialog("approve")
	page.await("dialog", "Container app", "Container worker")

	app.Push("1.2.0", "second", harness.Good)
	daemon.Webhook("native", fmt.Sprintf(`{"name": %q, "tag": "1.2.0", "actor": "<b>ci</b>"}`, app.Image))
	page.await("dialog", "Out of date", "has been replaced by 1.2.0@")
	expectEqual(t, "the button is disabled", page.evaluate(`document.querySelector("#confirm").disabled`), true)
	page.checkPhoneLayout("stale")
	page.click("dialog button")

	page.await("#needs-you", "→ 1.2.0", "the webhook's caller claims that <b>ci</b> pushed it")
	page.confirm("[data-action=approve]", "1.2.0")
	page.await("#needs-you", "1 of 2 approvals")
	page.confirm("[data-action=reject]", "even after an approval of yours")
	page.await("#images", "1.2.0 is blocked")
	page.click("#images a")
	page.await("#timeline", "Rejected", "Replaced by 1.2.0@")
	expectEqual(t, "mentions of the rejection", strings.Count(page.text("#timeline"), "rejected by"), 1)
	expectEqual(t, "the approval is gone", strings.Contains(page.text("#timeline"), "approved by"), false)
}

func TestThePageShowsAFreezeABlockAndWhatBecomesOfARollback(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags()})
	_, page := startPage(t, w, "CLUSTER_NAME=production-europe-west4-payments-primary")
	app.Push("1.1.0", "new", harness.Good)
	app.ExpectSuccess("new")
	for _, args := range [][]string{
		{"freeze", "--until=72h", "--reason=<img src=x> holidays"},
		{"block", "--image=" + app.Image + ":1.3.0"},
	} {
		result := w.Run(w.Skeg(), append(args, "--namespace", w.Namespace)...)
		expectEqual(t, "exit code after "+result.Output(), result.Code, 0)
	}
	page.await("#freezes", "Frozen", "namespace "+w.Namespace, "<img src=x> holidays", "ends in 3 days", "by ")
	page.await("#images", "1.3.0 is blocked")
	page.checkPhoneLayout("frozen")
	page.click("#images a")
	page.await("main", "<img src=x> holidays", "1.3.0 is blocked", "blocked by ", "Lift block")

	// While the registry does not answer, only the daemon can find out that the earlier image is gone.
	app.Break(func(reply http.ResponseWriter, _ harness.Call) bool {
		return harness.Refuse(reply, http.StatusServiceUnavailable, "UNAVAILABLE")
	})
	page.confirm("[data-action=rollback-to]", "To 1.0.0")
	page.await("#now", "Rollback waits", "the rollback waits for the registry")
	page.checkPhoneLayout("rollback-waits")
	app.DeleteManifest(app.Old)
	app.Break(nil)
	page.await("#now", "Rollback refused", "cannot roll back app to 1.0.0")
	page.click(".back")
	page.await("main", "1 rollback not done", "Rollback refused")
	expectEqual(t, "it still serves", app.Serves("new"), true)
}

func TestThePageGoesBackToAnEarlierBuildOfAFollowedTagAndOfCommitHashes(t *testing.T) {
	w := cluster.World(t)
	followed := w.Deploy(harness.Workload{Name: "followed", Settings: polledDigest()})
	hashes := w.Deploy(harness.Workload{Name: "hashes", Tag: "sha-f00", Settings: []string{"skeg.dev/policy=newest:sha-*", pollOften}})
	hashes.Push("sha-fff", "before the first look", harness.Good)
	_, page := startPage(t, w)
	w.Eventually("the baseline is stored", func() bool { return len(w.Records()) > 0 })
	for _, build := range []string{"c0c", "a0a"} {
		followed.Push("latest", build, harness.Good)
		hashes.Push("sha-"+build, build, harness.Good)
		followed.AwaitServing(build)
		hashes.AwaitServing(build)
		page.await("#headline", "Nothing needs you")
		w.Eventually("both have ended", func() bool { return !strings.Contains(page.text("#images"), "Rolling") })
	}

	for name, app := range map[string]*harness.App{"followed": followed, "hashes": hashes} {
		page.click("#images a[href$=" + name + "]")
		page.await("#versions li:last-child", "@"+app.Old[7:14])
		page.confirm("#versions li:last-child button", app.Old, "Blocks")
		app.AwaitServing("old")
		page.await("#timeline", "Rolled back")
		if app == hashes {
			page.await("#tags", "sha-a0a blocked", "sha-c0c", "1 matching tag from before")
		}
		page.checkPhoneLayout(name)
		page.click(".back")
	}
	followed.Push("latest", "fix", harness.Good)
	followed.AwaitServing("fix")
	expectEqual(t, "the other rollback stands", hashes.Serves("old"), true)
}

func TestASearchFindsTheHeadlinesWordsAndSurvivesTheWayBack(t *testing.T) {
	w := cluster.World(t)
	_, page := startPage(t, w)
	page.await("main", "watching namespace "+w.Namespace, "kubectl annotate deployment/NAME -n "+w.Namespace)
	w.Deploy(harness.Workload{Idle: true, Tag: "1.0.0", Settings: []string{followMinor, webhooksOnly}})
	typo := w.Deploy(harness.Workload{Name: "typo", Idle: true, Tag: "4.0.0", Settings: []string{"skeg.dev/policy=minr"}})
	page.await("main", "1 misconfigured", typo.Image+":4.0.0", "Current")

	w.Must(page.find("#search").Input("misconfigured"))
	page.await("#images", "1 found", "typo")
	for _, goBack := range []func(){func() { page.click(".back") }, func() { w.Must(page.page.NavigateBack()) }} {
		page.click("#images a")
		page.await("#title", "typo")
		goBack()
		page.await("#images", "1 found", "typo")
		expectEqual(t, "the search is kept", page.evaluate(`document.querySelector("#search").value === "misconfigured"`), true)
	}
}

func TestTheLocalPageOffersOnlyWhatRBACAllowsAndShowsALogToThoseWhoMayReadIt(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags("skeg.dev/max-restarts=1")})
	w.Start()
	app.Push("1.1.0", "broken", harness.Crash)
	kubeconfig := w.KubeconfigFor("viewer")
	w.Kubectl("create", "role", "viewer", "--verb=get,list,watch",
		"--resource=deployments,statefulsets,daemonsets,cronjobs,replicasets,controllerrevisions,pods,imageupdates")
	w.Kubectl("create", "rolebinding", "viewer", "--role=viewer", "--serviceaccount="+w.Namespace+":viewer")
	app.ExpectFailure("exit code 1")

	viewer := openTab(t, w, startLocalPage(t, w, kubeconfig))
	viewer.await("body", "Read-only", "kubectl logs web-", "-c app -n "+w.Namespace, "may not read logs",
		"may not change ImageUpdates in namespace "+w.Namespace, "may not watch Namespaces")
	expectEqual(t, "the viewer has buttons", viewer.evaluate(`document.querySelector("[data-action]")`), false)
	viewer.checkPhoneLayout("viewer")

	owner := openTab(t, w, startLocalPage(t, w, w.Kubeconfig))
	owner.await("#needs-you", "exit code 1", "Log of web-", harness.LastWords, "Roll back")
	owner.checkPhoneLayout("log")
}
