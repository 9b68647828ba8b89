package webhook

import (
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // Nexus signs with it.
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

const (
	token     = "correct+horse/battery="
	nextToken = "staple-staple-staple"
)

func sign(algorithm func() hash.Hash, key, body string) string {
	mac := hmac.New(algorithm, []byte(key))
	mac.Write([]byte(body))
	return hex.EncodeToString(mac.Sum(nil))
}

func basic(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

// credentials returns a push in every form in which a sender can show a secret.
func credentials(t *testing.T, secret string) map[string]*http.Request {
	post := func(route, body string, headers ...string) *http.Request {
		return request(http.MethodPost, route, body, headers...)
	}
	github, gitea := exampleBody(t, "github-package-published"), exampleBody(t, "gitea-package-created")
	jfrog, nexus := exampleBody(t, "artifactory-pushed"), exampleBody(t, "nexus-component-created")
	form := url.Values{"payload": {github}}.Encode()
	return map[string]*http.Request{
		"pasted URL":    post("dockerhub?token="+secret, exampleBody(t, "dockerhub-push")),
		"escaped URL":   post("quay?token="+url.QueryEscape(secret), exampleBody(t, "quay-push")),
		"URL and a JWT": post("pubsub?token="+secret, exampleBody(t, "gar-insert"), "Authorization", "Bearer a.b.c"),
		"bearer":        post("native", nativeBody, "Authorization", "bearer  "+secret),
		"verbatim":      post("harbor", exampleBody(t, "harbor-push"), "Authorization", secret),
		"password":      post("ecr", exampleBody(t, "ecr-push"), "Authorization", basic("anyone", secret)),
		"GitHub":        post("github", github, "X-Hub-Signature-256", "sha256="+sign(sha256.New, secret, github)),
		"GitHub form":   post("github", form, "X-Hub-Signature-256", "sha256="+sign(sha256.New, secret, form)),
		"Gitea":         post("gitea", gitea, "X-Gitea-Signature", sign(sha256.New, secret, gitea)),
		"Forgejo":       post("gitea", gitea, "X-Forgejo-Signature", sign(sha256.New, secret, gitea)),
		"JFrog plain":   post("jfrog", jfrog, "X-JFrog-Event-Auth", secret),
		"JFrog signed":  post("jfrog", jfrog, "X-JFrog-Event-Auth", sign(sha256.New, secret, jfrog)),
		"Nexus":         post("nexus", nexus, "X-Nexus-Webhook-Signature", strings.ToUpper(sign(sha1.New, secret, nexus))),
	}
}

func TestEitherTokenWorksInEachSendersForm(t *testing.T) {
	for secret, valid := range map[string]bool{token: true, nextToken: true, token + "x": false, token[:7]: false, "": false} {
		for name, r := range credentials(t, secret) {
			t.Run(name, func(t *testing.T) {
				w := newFixture(t, Options{Tokens: []string{token + "\r\n", "", nextToken}}, everyRegistry()...)
				if response := w.send(r); !valid {
					expectResponse(t, response, http.StatusUnauthorized, "missing or wrong")
					w.expectStored(t, "")
				} else if len(w.hints) == 0 || !w.hints[0].Authenticated {
					t.Errorf("got %s and hints %v", response.Body, w.hints)
				}
			})
		}
	}
}

func TestASignatureCoversTheBody(t *testing.T) {
	w := newFixture(t, Options{Tokens: []string{token}}, everyRegistry()...)
	body := exampleBody(t, "github-package-published")
	response := w.post("github", body+" ", "X-Hub-Signature-256", "sha256="+sign(sha256.New, token, body))
	expectResponse(t, response, http.StatusUnauthorized, "X-Hub-Signature-256")
}

func TestAuthenticationCoversEveryRoute(t *testing.T) {
	for _, options := range []Options{
		{Tokens: []string{token}},
		{BasicUser: "admin", BasicPassword: token},
		{BasicUser: "admin", BasicPassword: token, Tokens: []string{nextToken}, LogOnly: true},
	} {
		w := newFixture(t, options, web)
		for route := range strings.SplitSeq(senderNames(w.senders), ", ") {
			expectResponse(t, w.post(route, nativeBody), http.StatusUnauthorized, "")
			expectResponse(t, w.post(route, nativeBody, "Authorization", basic("admin", "")), http.StatusUnauthorized, "")
			if response := w.post(route, nativeBody, "Authorization", basic("admin", token)); response.Code == http.StatusUnauthorized {
				t.Errorf("%s refused the right password", route)
			}
		}
	}
}

func TestBasicCredentialsNeedTheRightUser(t *testing.T) {
	w := newFixture(t, Options{BasicUser: "admin", BasicPassword: token}, web)
	expectResponse(t, w.post("native", nativeBody, "Authorization", basic("other", token)), http.StatusUnauthorized, "Basic")
}

func TestLogOnlyAcceptsAndWarnsButDoesNotAuthenticate(t *testing.T) {
	w := newFixture(t, Options{Tokens: []string{token}, LogOnly: true}, web)
	w.post("native?token=wrong", nativeBody)
	w.post("native?token="+token, nativeBody)
	if len(w.hints) != 2 || w.hints[0].Authenticated || !w.hints[1].Authenticated {
		t.Errorf("got hints %v", w.hints)
	}
	if warnings := strings.Count(w.logged(), "would be refused"); warnings != 1 {
		t.Errorf("got %d warnings:\n%s", warnings, w.logged())
	}
	if answer := w.post("native", `{"name":"web","tag":"1"}`).Body.String(); strings.Contains(answer, web) {
		t.Errorf("a caller without the token learned of a repository: %s", answer)
	}
}

func TestWithoutATokenNoHintIsAuthenticated(t *testing.T) {
	w := newFixture(t, Options{}, web)
	w.post("native?token=", nativeBody, "Authorization", basic("", ""))
	if len(w.hints) != 1 || w.hints[0].Authenticated || !strings.Contains(w.logged(), "accept any caller") {
		t.Errorf("got hints %v and log %s", w.hints, w.logged())
	}
}

func TestTokensAppearInNeitherLogNorResponse(t *testing.T) {
	w := newFixture(t, Options{Tokens: []string{nextToken}, LogOnly: true}, web)
	var output string
	for _, route := range []string{"native?token=", "native&token=", "native/", "native?token=x", "nexus?host=a?token=", "quay?token="} {
		output += w.post(route+nextToken, nativeBody).Body.String()
	}
	if output += w.logged(); strings.Contains(output, nextToken) {
		t.Errorf("the token is in:\n%s", output)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, options := range map[string]Options{
		"token is blank":      {Tokens: []string{" \n"}},
		"BASIC_AUTH_PASSWORD": {BasicUser: "admin"},
		`"a b=c"`:             {Aliases: map[string]string{"a b": "c"}},
		"each side":           {Aliases: map[string]string{"a": ""}},
		"PRIVATE_REGISTRY":    {ArtifactoryHost: "a b"},
	} {
		options.Tracked, options.Inbox = &fixture{}, &fixture{}
		if _, err := New(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %s", err, want)
		}
	}
}
