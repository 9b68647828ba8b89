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

	"skeg.dev/skeg/internal/update"
)

//go:embed page.html assets
var files embed.FS

// contentPolicy allows only the page's own files, and forbids turning a string into markup.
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
		_ = protection.AddTrustedOrigin(public.Scheme + "://" + strings.ToLower(public.Host)) // The origin is valid, since it has just been parsed.
	}
	protection.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		writeError(w, httpErrorf(http.StatusForbidden, "the request comes from another site; behind a proxy, set --ui-url to the page's address"))
	}))
	return protection.Handler(next)
}

// withPrefix serves next under the address's path as well, so that a proxy may strip that path or keep it.
func withPrefix(address string, next http.Handler) http.Handler {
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

// pageHandler serves the HTML. Its links are relative to root, so it works under any prefix.
func pageHandler(root string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		text, _ := files.ReadFile("page.html") // The file is embedded, so this cannot fail.
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = io.WriteString(w, strings.ReplaceAll(string(text), "ROOT", root))
	})
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	name := path.Base(r.PathValue("file"))
	// The system's MIME table may have the wrong type for scripts, and a browser would then refuse to run them.
	if path.Ext(name) == ".js" {
		w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
	}
	http.ServeFileFS(w, r, files, "assets/"+name)
}

// httpError is an error with its HTTP status.
type httpError struct {
	status  int
	message string
}

func (r httpError) Error() string { return r.message }

func httpErrorf(status int, format string, args ...any) error {
	return httpError{status, fmt.Sprintf(format, args...)}
}

// endpoint sends the handler's result as JSON. It fails until the caches are in sync, since partial data would look like a quiet cluster.
func endpoint[T any](p *Page, handle func(*http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !p.options.Workloads.Synced() || !p.options.Histories.Synced() {
			writeError(w, httpErrorf(http.StatusServiceUnavailable, "still reading the cluster's workloads"))
		} else if body, err := handle(r); err != nil {
			writeError(w, err)
		} else {
			writeJSON(w, http.StatusOK, body)
		}
	})
}

func writeError(w http.ResponseWriter, err error) {
	known := httpError{status: http.StatusBadGateway}
	if errors.As(err, &known) && known.status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Basic realm="Skeg", charset="UTF-8"`)
	}
	writeJSON(w, known.status, struct {
		Error string `json:"error"`
	}{update.CleanMessage(err.Error())})
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // An error means that the caller has disconnected.
}

// mapSlice converts a list. The result is never nil, since JSON would encode that as null.
func mapSlice[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i := range list {
		converted[i] = convert(list[i])
	}
	return converted
}
