package ui

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"skeg.dev/skeg/api/v1alpha1"
)

const asJSON = "Content-Type: application/json"

func basic(credentials string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

func TestNothingIsServedWithoutThePassword(t *testing.T) {
	f := newFixture(t)
	f.deploy("web")
	f.options.Guard = Password("ops", "secret")
	for _, path := range []string{"/", "/assets/main.js", "/workloads/shop/deployment/web", "/api/v1/overview", "/api/v1/images", webPath} {
		for _, wrong := range []string{"Accept: */*", basic("ops:"), basic("ops:secre"), basic("dev:secret")} {
			reply := f.call(http.MethodGet, path, "", wrong)
			expectResponse(t, reply, http.StatusUnauthorized, "wrong")
			expectEqual(t, "challenge", strings.HasPrefix(reply.Header().Get("WWW-Authenticate"), "Basic "), true)
		}
		reply := f.call(http.MethodGet, path, "", basic("ops:secret"))
		expectResponse(t, reply, http.StatusOK, "")
		expectEqual(t, "policy", reply.Header().Get("Content-Security-Policy"), contentPolicy)
	}
	expectResponse(t, f.call(http.MethodGet, "/api/v1/session", "", basic("ops:secret")), http.StatusOK, `"voter":"skeg-page:shared-password"`)
}

func TestAProxyMustNameOneUserWhoCannotPassForAKubernetesOne(t *testing.T) {
	f := newFixture(t)
	f.options.Guard = Proxy("X-User", []netip.Prefix{netip.MustParsePrefix("192.0.2.1/32")}) // httptest's made-up peer
	expectResponse(t, f.call(http.MethodGet, "/api/v1/session", "", "X-User: System:Admin"), http.StatusOK, `"voter":"skeg-page:system:admin"`)
	for _, headers := range [][]string{
		nil, {"X-User: "}, {"X-User: ada", "X-User: bob"}, {"X-User: ada, bob"}, {"X-User: ada\u200b"}, {"X-User: " + strings.Repeat("a", 257)},
	} {
		expectResponse(t, f.call(http.MethodGet, "/api/v1/session", "", headers...), http.StatusForbidden, "X-User")
	}
}

func TestTheLocalPageNeedsItsOwnHostAndItsToken(t *testing.T) {
	f := newFixture(t)
	f.options.Guard, f.options.URL = tokenGuard("127.0.0.1:8080", "TOKEN", "ada"), "http://127.0.0.1:8080/TOKEN/"
	for address, status := range map[string]int{
		"http://127.0.0.1:8080/TOKEN/api/v1/overview":  http.StatusOK,
		"http://localhost:9999/TOKEN/":                 http.StatusOK,
		"http://127.0.0.1:8080/TOKEN":                  http.StatusTemporaryRedirect,
		"http://127.0.0.1:8080/api/v1/overview":        http.StatusForbidden,
		"http://127.0.0.1:8080/TOKENS/api/v1/overview": http.StatusForbidden,
		"http://127.0.0.1:8080/":                       http.StatusForbidden,
		"http://other.test:8080/TOKEN/api/v1/overview": http.StatusForbidden,
	} {
		expectEqual(t, address, f.call(http.MethodGet, address, "").Code, status)
	}
}

func TestLocalRefusesAnAddressThatOthersCouldReach(t *testing.T) {
	for _, address := range []string{":8080", "0.0.0.0:8080", "[::]:8080", "other.test:8080", "8080"} {
		if err := Local(t.Context(), LocalOptions{Listen: address}); err == nil || !strings.Contains(err.Error(), "not a loopback address") {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

func TestAProxyMayKeepOrStripThePrefix(t *testing.T) {
	f := newFixture(t)
	f.options.URL = "https://ops.test/tools/skeg"
	for _, prefix := range []string{"", "/tools/skeg"} {
		expectResponse(t, f.call(http.MethodGet, prefix+"/", ""), http.StatusOK, `src="./assets/main.js"`)
		expectResponse(t, f.call(http.MethodGet, prefix+"/workloads/shop/deployment/web", ""), http.StatusOK, `src="../../../assets/main.js"`)
		expectResponse(t, f.call(http.MethodGet, prefix+"/api/v1/overview", ""), http.StatusOK, `"needsYou":[]`)
	}
}

// The fixture has no client for records, so a request that got through would panic.
func TestAnActionIsRefusedUnlessItIsMeantAndMakesSense(t *testing.T) {
	f := newFixture(t)
	w := f.deploy("web", "approvals=2")
	first := f.addUpdate(w, "1.1.0", v1alpha1.PhaseSucceeded, "PodsReady")
	f.addUpdate(w, "1.2.0", v1alpha1.PhaseSucceeded, "PodsReady")
	pending := f.addUpdate(w, "1.3.0", v1alpha1.PhasePending, "AwaitingApproval")
	body := func(name, digest string) string { return fmt.Sprintf(`{"record": %q, "digests": [%q]}`, name, digest) }
	post := func(action, text string, status int, words string, headers ...string) {
		t.Helper()
		expectResponse(t, f.call(http.MethodPost, webPath+"/"+action, text, headers...), status, words)
	}
	right := body(pending.Name, newDigest)

	post("approve", right, http.StatusForbidden, "another site", asJSON, "Sec-Fetch-Site: cross-site")
	post("approve", right, http.StatusForbidden, "another site", asJSON, "Sec-Fetch-Site: same-site")
	post("approve", right, http.StatusForbidden, "another site", asJSON, "Origin: http://other.test")
	post("approve", right, http.StatusUnsupportedMediaType, "application/json", "Content-Type: text/plain")
	post("approve", `{"record": "web"}`, http.StatusBadRequest, "must name the update", asJSON)
	post("approve", strings.Repeat(" ", maxBodyBytes)+right, http.StatusRequestEntityTooLarge, "larger", asJSON)
	post("approve", body(pending.Name, oldDigest), http.StatusConflict, "another digest", asJSON)
	post("approve", body("other-1", newDigest), http.StatusConflict, "has no update", asJSON)
	post("reject", body(first.Name, newDigest), http.StatusConflict, "only a Pending one", asJSON)
	post("rollback", body(first.Name, newDigest), http.StatusConflict, "nothing to roll back", asJSON)
	post("retry", body(first.Name, newDigest), http.StatusConflict, "no longer blocks", asJSON)
	expectResponse(t, f.call(http.MethodGet, webPath+"/approve", ""), http.StatusMethodNotAllowed, "")

	pending.Spec.Votes = []v1alpha1.Vote{{By: "ada", Decision: v1alpha1.DecisionApprove, Digests: []string{newDigest}}}
	post("approve", right, http.StatusConflict, "already voted", asJSON)

	f.options.ReadOnly = "actions are off"
	post("approve", right, http.StatusForbidden, "actions are off", asJSON)
	for _, u := range get[workloadPage](f, webPath).Updates {
		expectEqual(t, "actions of a read-only page", u.Actions, []actionKind{})
	}
}
