package ui

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	"skeg.dev/skeg/internal/sanitize"
)

//go:embed page.html assets
var files embed.FS

// contentPolicy lets in the page's own files and nothing else, and forbids turning a string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func withHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cache-Control", "no-store")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("X-Frame-Options", "DENY")
		next.ServeHTTP(w, r)
	})
}

// sameOrigin refuses the actions that another site has made a browser send.
func sameOrigin(address string, next http.Handler) http.Handler {
	protection := http.NewCrossOriginProtection()
	// Over plain HTTP a browser gives only its Origin, and a proxy may have rewritten the Host to compare it with.
	if public, err := url.Parse(address); err == nil && public.Host != "" {
		_ = protection.AddTrustedOrigin(public.Scheme + "://" + strings.ToLower(public.Host)) // It has just been parsed.
	}
	protection.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fail(w, refuse(http.StatusForbidden, "the request comes from another site; behind a proxy, set --ui-url to the page's address"))
	}))
	return protection.Handler(next)
}

// mounted serves next under the address's path as well, so that a proxy may strip that path or keep it.
func mounted(address string, next http.Handler) http.Handler {
	public, err := url.Parse(address)
	if err != nil || strings.Trim(public.Path, "/") == "" {
		return next
	}
	prefix := path.Clean(public.Path)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == prefix:
			http.Redirect(w, r, prefix+"/", http.StatusTemporaryRedirect)
		case strings.HasPrefix(r.URL.Path, prefix+"/"):
			http.StripPrefix(prefix, next).ServeHTTP(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// document serves the HTML. Its links are relative, by way of root, so it works under any prefix.
func document(root string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		text, _ := files.ReadFile("page.html") // It is embedded.
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = io.WriteString(w, strings.ReplaceAll(string(text), "ROOT", root))
	})
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	name := path.Base(r.PathValue("file"))
	// The system's own table of types may be wrong about scripts, and a browser then runs none.
	if path.Ext(name) == ".js" {
		w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
	}
	http.ServeFileFS(w, r, files, "assets/"+name)
}

// refusal is an error with its HTTP status.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

func refuse(status int, format string, args ...any) error {
	return refusal{status, fmt.Sprintf(format, args...)}
}

// endpoint sends answer's result as JSON. Half-filled caches would pass for a quiet cluster, so it waits for them.
func endpoint[T any](p *Page, answer func(*http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !p.options.Workloads.Synced() || !p.options.Histories.Synced() {
			fail(w, refuse(http.StatusServiceUnavailable, "still reading the cluster's workloads"))
		} else if body, err := answer(r); err != nil {
			fail(w, err)
		} else {
			send(w, http.StatusOK, body)
		}
	})
}

func fail(w http.ResponseWriter, err error) {
	known := refusal{status: http.StatusBadGateway}
	if errors.As(err, &known) && known.status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Basic realm="Skeg", charset="UTF-8"`)
	}
	send(w, known.status, struct {
		Error string `json:"error"`
	}{line(err.Error())})
}

func send[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The caller has gone.
}

// line makes others' text fit to show: one bounded line, with nothing invisible in it.
func line(text string) string { return sanitize.Cut(sanitize.Line(text), 1000) }

// each converts a list. The result is never nil, which JSON would spell null.
func each[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i := range list {
		converted[i] = convert(list[i])
	}
	return converted
}
