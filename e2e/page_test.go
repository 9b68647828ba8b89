package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/go-rod/rod/lib/input"
	"k8s.io/client-go/tools/clientcmd"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
	"skeg.dev/skeg/internal/ui"
)

func TestThePageWatchesARolloutApprovesItAndRollsAFailureBack(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{
		Tag: "1.0.0", Replicas: 2, Settings: []string{followMinor, pollOften, "skeg.dev/approvals=1", "skeg.dev/max-restarts=1"},
	})
	address := w.FreeAddress()
	w.Start("--ui-listen="+address, "--ui-actions", "--failure-log-lines=5", "BASIC_AUTH_USER=ops", "BASIC_AUTH_PASSWORD=secret")
	page := openTab(t, w, "http://ops:secret@"+address+"/")
	page.await("main", "Nothing needs you", "1 image in 1 workload", "Answering")

	app.Push("2.0.0", "major", harness.Good)
	barrier := w.Barrier()
	digest := app.Push("1.1.0", "new", barrier.UnreadyUntilOpen())
	page.await("#needs-you", "1.0.0 → 1.1.0", "0 of 1 approval", "expires in 24 h")
	page.checkPhoneLayout("approval")
	page.openDialog("approve")
	page.await("dialog", digest)
	page.click("#confirm")
	page.await("#rolling", "Rolling", "2 old pods serving, 0 of 2 new ready", "approved by skeg-page:shared-password")
	barrier.Open()
	app.ExpectSuccess("new")
	page.await("main", "Nothing needs you", "1.1.0 minor 2/2 Current")

	// The click comes first, since the push adds a card that moves the link.
	page.click("#images a")
	page.await("#timeline", "Succeeded")
	app.Push("1.2.0", "broken", harness.Crash)
	page.await("#now", "1.1.0 → 1.2.0")
	w.Must(page.find("[data-action=approve]").Focus())
	page.press(input.Enter, input.Tab, input.Enter)
	page.await("#now", "Failed", "exit code 1", harness.LastWords, "2 old pods serving, 0 of 2 new ready", "push a fix")
	page.await("#pods", "1.1.0@"+digest[7:14]+" Ready", "1.2.0@")
	page.await("#tags", "2.0.0")
	page.checkPhoneLayout("failure")
	page.openDialog("rollback")
	page.click("#confirm")

	page.await("#timeline", "Rolled back", "Rollback requested by skeg-page:shared-password", "Succeeded")
	expectEqual(t, "image", app.SpecImage(), app.Image+":1.1.0@"+digest)
	app.AwaitServing("new")
}

func TestBehindAProxyThePageIsReadOnlyKeepsTheFocusAndShowsMarkupAsText(t *testing.T) {
	w := cluster.World(t)
	address := w.FreeAddress()
	daemon := w.Start("--ui-listen="+address, "--ui-proxy-header=X-User")
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy.ErrorHandler = func(reply http.ResponseWriter, _ *http.Request, _ error) { reply.WriteHeader(http.StatusBadGateway) }
	front := httptest.NewServer(http.StripPrefix("/tools/skeg", http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		r.Header.Set("X-User", "ada")
		proxy.ServeHTTP(reply, r)
	})))
	t.Cleanup(front.Close)
	page := openTab(t, w, front.URL+"/tools/skeg/")
	page.await("body", "Nothing is tracked yet", "Read-only", "Live")
	page.checkPhoneLayout("empty")

	app := w.Deploy(harness.Workload{
		Idle: true, Tag: "1.0.0", Settings: []string{followMinor, webhooksOnly, "skeg.dev/approvals=1"},
	})
	w.Deploy(harness.Workload{Name: "typo", Idle: true, Settings: []string{"skeg.dev/policy=<img src=x>"}})
	page.await("#needs-you", "<img src=x>")
	page.press('/', 'w', 'e')
	daemon.Announce(app.Repository, "1.1.0", app.Push("1.1.0", "new", harness.Good))
	page.await("main", "1 to approve", "native Accepted")
	page.press('b', input.Space, 'm', 'i', 'n')
	page.await("#images", "1 found")
	expectEqual(t, "typing went on", page.evaluate(`document.activeElement.value === "web min"`), true)
	expectEqual(t, "buttons or markup", page.evaluate(`document.querySelector("main [data-action], main img")`), false)

	page.click("#images a")
	page.await("main", "Awaiting approval", "skeg approve")
	daemon.Kill()
	page.await("body", "Not live")
	daemon.Restart()
	page.await("#live", "Live")
}

func TestOnAPhoneThePageSaysUntilWhenAGateHoldsAndWhichRepositoryIsMissing(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Idle: true, Tag: "1.0.0", Settings: []string{followMinor, pollOften, "skeg.dev/min-age=7d"}})
	address := w.FreeAddress()
	w.Start("--ui-listen="+address, "BASIC_AUTH_USER=ops", "BASIC_AUTH_PASSWORD=secret")
	page := openTab(t, w, "http://ops:secret@"+address+"/")
	page.resize(375, 800)

	w.Kubectl("set", "image", "deployment/web", "app="+app.Image+"-typo:1.0.0")
	page.await("main", "1 image not checked", "Unknown", "404 Not Found")

	w.Kubectl("set", "image", "deployment/web", "app="+app.Image+":1.0.0")
	page.await("main", "Nothing needs you", "Current")
	app.Push("1.1.0", "new", harness.Good)
	page.await("#images", "Too young", "gate opens in 7 days")
}

func TestThePageNamesAWorkloadThatIsDownAndShowsWhatHasNoEffect(t *testing.T) {
	w := cluster.World(t)
	address := w.FreeAddress()
	w.Start("--ui-listen="+address, "BASIC_AUTH_USER=ops", "BASIC_AUTH_PASSWORD=secret")
	page := openTab(t, w, "http://ops:secret@"+address+"/")

	w.Create(harness.Workload{Name: "misspelt", Idle: true, Settings: []string{"keel.sh/polcy=minor"}}, harness.Good)
	page.await("#headline.ask", "1 untracked", "1 with warnings")
	page.await("#images", "Untracked", "did you mean policy")

	held := w.Deploy(harness.Workload{Name: "held", Idle: true, Tag: "1.0.0", Settings: polledTags("skeg.dev/min-age=7d")})
	held.Push("1.1.0", "new", harness.Good)
	page.await("main", "Too young", "Answering")
	held.Break(harness.BasicAuth("ops", "secret"))
	page.await("#images", "Too young", "The registry fails", "401")
	page.await("#registries", "Failing", "401")

	w.Create(harness.Workload{Tag: "1.0.0", Settings: []string{followMinor, webhooksOnly}}, harness.Crash)
	page.await("#headline.bad", w.Namespace+"/web has no ready pod")
	page.await("#needs-you", "No pod is ready", "exit code 1", "kubectl logs web-", "this page shows no logs")
	page.checkPhoneLayout("down")
	page.click("#needs-you a")
	page.await("#title", "Not ready", "exit code 1")
	page.checkPhoneLayout("down-workload")
}

func TestTheLocalPageVotesInTheCallersOwnName(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Idle: true, Tag: "1.0.0", Settings: []string{followMinor, pollOften, "skeg.dev/approvals=1"}})
	w.Start()
	digest := app.Push("1.1.0", "new", harness.Good)
	address := startLocalPage(t, w, w.Kubeconfig)
	call := func(method, path, body string) harness.Reply {
		return harness.Request(t.Context(), method, address+path, body, "Content-Type: application/json")
	}
	w.Eventually("the approval shows", func() bool {
		return strings.Contains(call(http.MethodGet, "api/v1/overview", "").Body, `"need":"approval"`)
	})
	openTab(t, w, address).await("main", "1 to approve", "cannot tell whether the daemon's polls succeed",
		"Only the daemon knows which webhooks it got")
	withoutToken := address[:strings.LastIndex(strings.TrimSuffix(address, "/"), "/")]
	expectEqual(t, "status without the token",
		harness.Request(t.Context(), http.MethodGet, withoutToken+"/api/v1/overview", "").Status, http.StatusForbidden)
	workload := "api/v1/workloads/" + w.Namespace + "/deployment/web"
	seen := fmt.Sprintf(`{"record": %q, "digests": [%q]}`, w.Records()[0].Name, digest)

	expectEqual(t, "status of the rejection", call(http.MethodPost, workload+"/reject", seen).Status, http.StatusOK)
	w.Eventually("a retry is offered", func() bool {
		return strings.Contains(call(http.MethodGet, workload, "").Body, `"actions":["retry"]`)
	})
	expectEqual(t, "status of the retry", call(http.MethodPost, workload+"/retry", seen).Status, http.StatusOK)

	me, u := w.Kubectl("auth", "whoami", "-o=jsonpath={.status.userInfo.username}"), w.Records()[0]
	if u.Status.Phase != v1alpha1.PhaseRejected {
		u = w.Records()[1] // The retry's record may date from the same second.
	}
	expectEqual(t, "voter", u.Spec.Votes[0].By, me)
	expectEqual(t, "who asked for the retry", u.Spec.Requests[0].By, me)
}

// startLocalPage runs what skeg ui runs until the test ends, and returns the address that it prints.
func startLocalPage(t *testing.T, w *harness.World, kubeconfig string) string {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	w.Must(err)
	printed, out := io.Pipe()
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		_ = out.CloseWithError(ui.Local(t.Context(), ui.LocalOptions{Config: config, Namespace: w.Namespace, Out: out}))
	})
	address, err := bufio.NewReader(printed).ReadString('\n')
	w.Must(err)
	return strings.TrimSpace(address)
}
