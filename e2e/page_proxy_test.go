package e2e

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"skeg.dev/skeg/e2e/harness"
)

func TestBehindNginxWithTLSAPersonApprovesRollsBackTwoVersionsAndLiftsTheBlock(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags("skeg.dev/approvals=1")})
	address := w.FreeAddress()
	w.Start("--ui-listen="+address, "--ui-actions", "--ui-proxy-header=X-Forwarded-User")
	nginx := w.StartNginx(address, "release-manager")
	page := openTab(t, w, nginx.URL("release-manager"), "ignore-certificate-errors-spki-list="+nginx.KeyHash)
	page.await("body", "Nothing needs you", "skeg-page:release-manager", "Live")
	expectEqual(t, "a secure context", page.evaluate(`location.protocol === "https:" && isSecureContext`), true)

	for _, tag := range []string{"1.1.0", "1.2.0"} {
		app.Push(tag, tag, harness.Good)
		page.await("#needs-you", "→ "+tag)
		page.confirm("[data-action=approve]", tag)
		app.AwaitServing(tag)
		page.await("main", "Nothing needs you", tag+" minor 1/1 Current")
	}

	page.click("#images a")
	page.await("#versions", "1.1.0@", "1.0.0@"+app.Old[7:14])
	page.openDialogOf("#versions li:last-child button")
	page.await("dialog", "to 1.0.0@", "Container app", "From 1.2.0", app.Old, "Blocks 1.2.0@", "and earlier tags")
	page.checkPhoneLayout("rollback-to")
	page.click("#confirm")
	app.AwaitServing("old")
	page.await("#timeline", "Rolled back", "rollback (skeg-page:release-manager)", "approved by skeg-page:release-manager")
	page.await("#blocks", "1.2.0@", "skeg-page:release-manager asked for a rollback to 1.0.0")
	page.checkPhoneLayout("blocks")

	page.confirm("[data-action=unblock]", "Unblocks 1.2.0@")
	page.await("#now", "Awaiting approval", "1.0.0 → 1.2.0")
	page.await("#timeline", "Block lifted", "lifted by skeg-page:release-manager")
	expectEqual(t, "the lifted image still needs its approval", app.Serves("old"), true)
}

func TestBehindNginxOnlyTheSignInNamesTheUser(t *testing.T) {
	w := cluster.World(t)
	address := w.FreeAddress()
	w.Start("--ui-listen="+address, "--ui-proxy-header=X-Forwarded-User")
	nginx := w.StartNginx(address, "on-call")
	session := func(user string) (int, string) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, nginx.URL(user)+"api/v1/session", nil)
		w.Must(err)
		request.Header.Set("X-Forwarded-User", "release-manager")
		response, err := nginx.Client.Do(request)
		w.Must(err)
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		w.Must(err)
		return response.StatusCode, string(body)
	}

	status, _ := session("")
	expectEqual(t, "status without a sign-in", status, http.StatusUnauthorized)
	_, body := session("on-call")
	expectEqual(t, "the voter is the one who signed in", strings.Contains(body, `"voter":"skeg-page:on-call"`), true)
}
