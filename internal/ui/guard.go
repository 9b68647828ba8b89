package ui

import (
	"context"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"skeg.dev/skeg/internal/sanitize"
)

// The daemon writes the page's votes on its viewers' behalf. The prefix keeps those
// names apart from the users that Kubernetes authenticated.
const (
	voterPrefix = "skeg-page:"
	// sharedVoter does not depend on the user name, since changing that name would otherwise allow a second vote.
	sharedVoter  = voterPrefix + "shared-password"
	maxUserBytes = 256
)

// Guard authenticates a request and returns the voter's name.
type Guard func(*http.Request) (voter string, err error)

// Password accepts one shared password. Everyone who uses it counts as the same voter.
func Password(user, password string) Guard {
	return func(r *http.Request) (string, error) {
		givenUser, givenPassword, _ := r.BasicAuth()
		userOK, passwordOK := sanitize.SameSecret(givenUser, user), sanitize.SameSecret(givenPassword, password)
		if !userOK || !passwordOK {
			return "", httpErrorf(http.StatusUnauthorized, "the user name or the password is wrong")
		}
		return sharedVoter, nil
	}
}

// Proxy accepts the user that a header names, if the request comes straight from one of the proxies.
func Proxy(header string, proxies []netip.Prefix) Guard {
	return func(r *http.Request) (string, error) {
		peer, _ := netip.ParseAddrPort(r.RemoteAddr)
		address := peer.Addr().Unmap().WithZone("")
		if !slices.ContainsFunc(proxies, func(proxy netip.Prefix) bool { return proxy.Contains(address) }) {
			return "", httpErrorf(http.StatusForbidden, "%s is not one of --ui-trusted-proxies", address)
		}
		// Two names mean that the proxy added its own to one that the browser sent.
		values := r.Header.Values(header)
		if len(values) != 1 || values[0] == "" || strings.Contains(values[0], ",") {
			return "", httpErrorf(http.StatusForbidden, "the proxy must name exactly one user in the header %s", header)
		}
		if len(values[0]) > maxUserBytes || sanitize.Line(values[0]) != values[0] {
			return "", httpErrorf(http.StatusForbidden, "the user in the header %s must be at most %d bytes of visible text", header, maxUserBytes)
		}
		// Many sign-ins ignore case, which must not give one person several votes.
		return voterPrefix + strings.ToLower(values[0]), nil
	}
}

// tokenGuard accepts requests whose path begins with the token. A cookie would not do, since every port of a host receives it.
func tokenGuard(host, token, voter string) Guard {
	return func(r *http.Request) (string, error) {
		// Another site may point its own name at this address. A tunnel may change the port.
		if name := hostname(r.Host); name != hostname(host) && name != "localhost" {
			return "", httpErrorf(http.StatusForbidden, "skeg ui answers only at the address that it printed")
		}
		if first, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/"); !sanitize.SameSecret(first, token) {
			return "", httpErrorf(http.StatusForbidden, "open the whole address that skeg ui printed; it is new at each start")
		}
		return voter, nil
	}
}

func hostname(hostPort string) string { return strings.ToLower((&url.URL{Host: hostPort}).Hostname()) }

type voterKey struct{}

func (p *Page) withGuard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		voter, err := p.options.Guard(r)
		if err != nil {
			writeError(w, err)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), voterKey{}, voter)))
	})
}
