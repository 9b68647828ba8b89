package git_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"skeg.dev/skeg/internal/git"
	"skeg.dev/skeg/internal/git/gittest"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// asSavedOnWindows gives every value a byte-order mark and CRLF line ends.
func asSavedOnWindows(data secret) secret {
	saved := secret{}
	for key, value := range data {
		saved[key] = []byte("\ufeff" + strings.ReplaceAll(strings.TrimSuffix(string(value), "\n")+"\n", "\n", "\r\n"))
	}
	return saved
}

func TestHTTPCredentials(t *testing.T) {
	for _, options := range []gittest.Options{
		{Username: "bot", Password: " pass: wört ", TLS: true},
		{BearerToken: "example-token", TLS: true},
	} {
		server := gittest.NewServer(t, options)
		url := server.Create("fleet", oneFile()).URL
		remote := open(t, url, asSavedOnWindows(server.Secret()))
		fetch(t, remote)
		wantEqual(t, must(remote.Token(t.Context()))(t), options.Password+options.BearerToken)

		anonymous := open(t, url, secret{"caFile": server.Secret()["ca.crt"]})
		_, err := anonymous.Branches(t.Context())
		wantError(t, err, "access denied (HTTP 401): Invalid credentials.")
		wantIs(t, anonymous.CheckWriteAccess(t.Context()), git.ErrRefused)

		_, err = open(t, url, nil).Branches(t.Context())
		wantError(t, err, "certificate")
	}
}

func TestReadCredentials(t *testing.T) {
	key := gittest.NewSSHKey(t, "ed25519", "")
	for want, data := range map[string]secret{
		"none of the keys":   {"token": []byte("hunter2")},
		"no PEM certificate": {"ca.crt": []byte("hunter2")},
		"private key":        {"identity": []byte(key.Public)},
		"known_hosts":        {"identity": []byte(key.Private), "known_hosts": []byte("# none\n")},
		"GitHub App needs":   {"githubAppID": []byte("1")},
	} {
		_, err := git.ReadCredentials(data)
		wantError(t, err, want)
	}
	read := func(password string) git.Credentials {
		return must(git.ReadCredentials(secret{"username": []byte("bot"), "password": []byte(password)}))(t)
	}
	wantEqual(t, read("a").Hash(), read("a").Hash())
	wantEqual(t, read("a").Hash() == read("b").Hash(), false)
	wantEqual(t, strings.Contains(fmt.Sprintf("%v %+[1]v %#[1]v", read("hunter2")), "hunter2"), false)
}

func TestReadOnlyCredentials(t *testing.T) {
	remote := open(t, gittest.NewServer(t, gittest.Options{ReadOnly: true}).Create("fleet", oneFile()).URL, nil)
	_, err := remote.Push(t.Context(), change(fetch(t, remote), "app.yaml", "2"))
	wantIs(t, err, git.ErrRefused)
	wantError(t, err, "Write access is not granted.")
}

func TestErrorsHideCredentials(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		http.Error(w, "Got "+r.Header.Get("Authorization")+"\x1b[2J and "+password, http.StatusBadGateway)
	})
	_, err := open(t, url+"/fleet", secret{"password": []byte("hunter2")}).Branches(t.Context())
	wantError(t, err, "HTTP 502: Got Basic [redacted] and [redacted]")
}

func TestSignInPage(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>Sign in</html>") })
	_, err := open(t, url+"/fleet", nil).Branches(t.Context())
	wantError(t, err, "not that of a Git server")
}

func TestRedirects(t *testing.T) {
	other := gittest.NewServer(t, gittest.Options{})
	server := gittest.NewServer(t, gittest.Options{
		Username: "bot", Password: "hunter2", TLS: true,
		Wrap: func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				name, rest, _ := strings.Cut(r.RequestURI[1:], "/")
				targets := map[string]string{"renamed": "", "moved": other.URL, "plain": "http://" + r.Host}
				if target, ok := targets[name]; ok {
					w.Header().Set("Location", target+"/fleet.git/"+rest)
					w.WriteHeader(http.StatusMovedPermanently)
					return
				}
				next.ServeHTTP(w, r)
			})
		},
	})
	server.Create("fleet", oneFile())

	renamed := open(t, server.URL+"/renamed", server.Secret())
	must(renamed.Push(t.Context(), change(fetch(t, renamed), "app.yaml", "2")))(t)
	for _, name := range []string{"/moved", "/plain"} {
		_, err := open(t, server.URL+name, server.Secret()).Branches(t.Context())
		wantError(t, err, "redirect to another server")
	}
	wantEqual(t, other.Requests(), 0)
}

func TestFetchOffersMultiACK(t *testing.T) {
	server := gittest.NewServer(t, gittest.Options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if r.Method == http.MethodPost && !bytes.Contains(body, []byte("multi_ack_detailed")) {
				t.Errorf("Azure DevOps would reject %q", body)
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
			next.ServeHTTP(w, r)
		})
	}})
	fetch(t, open(t, server.Create("fleet", oneFile()).URL, nil))
}

func TestHTTPHonoursTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	_, err := open(t, url+"/fleet", nil).Fetch(ctx, "", 1)
	wantIs(t, err, context.Canceled)
}

func TestGitHubApp(t *testing.T) {
	key := must(rsa.GenerateKey(rand.Reader, 2048))(t)
	var issued atomic.Int64
	api := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, err := jwt.Parse(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "),
			func(*jwt.Token) (any, error) { return &key.PublicKey, nil },
			jwt.WithValidMethods([]string{"RS256"}), jwt.WithIssuer("12"), jwt.WithExpirationRequired(), jwt.WithIssuedAt())
		if err != nil || r.Method != http.MethodPost || r.URL.Path != "/api/v3/app/installations/34/access_tokens" {
			http.Error(w, `{"message": "Integration not found"}`, http.StatusNotFound)
			return
		}
		// The first token is about to expire.
		lifetime := time.Hour
		if issued.Add(1) == 1 {
			lifetime = time.Minute
		}
		w.WriteHeader(http.StatusCreated)
		_, _ = fmt.Fprintf(w, `{"token": "ghs_example", "expires_at": %q}`, time.Now().Add(lifetime).Format(time.RFC3339))
	})
	server := gittest.NewServer(t, gittest.Options{Username: "x-access-token", Password: "ghs_example"})
	url := server.Create("fleet", oneFile()).URL
	data := asSavedOnWindows(secret{
		"githubAppID":             []byte("12"),
		"githubAppInstallationID": []byte("34"),
		"githubAppPrivateKey":     pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}),
		"githubAppBaseURL":        []byte(api + "/api/v3/"),
	})
	remote := open(t, url, data)
	must(remote.Push(t.Context(), change(fetch(t, remote), "app.yaml", "2")))(t)
	wantEqual(t, must(remote.Token(t.Context()))(t), "ghs_example")
	wantEqual(t, issued.Load(), 2)

	data["githubAppID"] = []byte("13")
	_, err := open(t, url, data).Branches(t.Context())
	wantError(t, err, "GitHub App: HTTP 404: Integration not found")

	data["githubAppBaseURL"] = []byte("http://github.example.com")
	_, err = git.ReadCredentials(data)
	wantError(t, err, "HTTPS")
}
