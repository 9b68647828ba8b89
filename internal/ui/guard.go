package ui

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"skeg.dev/skeg/internal/sanitize"
)

// The daemon writes the page's votes on its viewers' behalf. The prefix keeps
// them from passing for users that Kubernetes authenticated.
const (
	voterPrefix = "skeg-page:"
	// sharedVoter does not depend on the user name, or a change of that would be a second vote.
	sharedVoter = voterPrefix + "shared-password"
	longestUser = 256
)

// Guard lets a request in and names its voter, or says why it may not come in.
type Guard func(*http.Request) (voter string, err error)

// Password lets in those who know one password. Together they are one voter.
func Password(user, password string) Guard {
	return func(r *http.Request) (string, error) {
		givenUser, givenPassword, _ := r.BasicAuth()
		if userOK, passwordOK := same(givenUser, user), same(givenPassword, password); !userOK || !passwordOK {
			return "", refuse(http.StatusUnauthorized, "the user name or the password is wrong")
		}
		return sharedVoter, nil
	}
}

// Proxy lets in the user that a header names, if the request comes straight from one of the proxies.
func Proxy(header string, proxies []netip.Prefix) Guard {
	return func(r *http.Request) (string, error) {
		peer, _ := netip.ParseAddrPort(r.RemoteAddr)
		address := peer.Addr().Unmap().WithZone("")
		if !slices.ContainsFunc(proxies, func(proxy netip.Prefix) bool { return proxy.Contains(address) }) {
			return "", refuse(http.StatusForbidden, "%s is not one of --ui-trusted-proxies", address)
		}
		// Two names mean that the proxy added its own to one that the browser sent.
		values := r.Header.Values(header)
		if len(values) != 1 || values[0] == "" || strings.Contains(values[0], ",") {
			return "", refuse(http.StatusForbidden, "the proxy must name exactly one user in the header %s", header)
		}
		if len(values[0]) > longestUser || sanitize.Line(values[0]) != values[0] {
			return "", refuse(http.StatusForbidden, "the user in the header %s must be at most %d bytes of visible text", header, longestUser)
		}
		// Many sign-ins ignore case, which must not give one person several votes.
		return voterPrefix + strings.ToLower(values[0]), nil
	}
}

// secretPath lets in the voter who knows the address. A cookie would not do: every port of a host gets it.
func secretPath(host, token, voter string) Guard {
	return func(r *http.Request) (string, error) {
		// Another site may point its own name at this address. A tunnel may change the port.
		if name := hostname(r.Host); name != hostname(host) && name != "localhost" {
			return "", refuse(http.StatusForbidden, "skeg ui answers only at the address that it printed")
		}
		if first, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/"); !same(first, token) {
			return "", refuse(http.StatusForbidden, "open the whole address that skeg ui printed; it is new at each start")
		}
		return voter, nil
	}
}

func hostname(hostPort string) string { return strings.ToLower((&url.URL{Host: hostPort}).Hostname()) }

// same takes as long for a near miss as for a wild guess.
func same(a, b string) bool {
	sumA, sumB := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(sumA[:], sumB[:]) == 1
}

type voterKey struct{}

func (p *Page) guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		voter, err := p.options.Guard(r)
		if err != nil {
			fail(w, err)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), voterKey{}, voter)))
	})
}

// viewer is who is looking.
type viewer struct {
	voter  string
	mayAct bool
}

func (p *Page) viewer(r *http.Request) viewer {
	voter, _ := r.Context().Value(voterKey{}).(string)
	return viewer{voter, p.options.ReadOnly == ""}
}

type session struct {
	Voter    string `json:"voter"`
	ReadOnly string `json:"readOnly,omitempty"`
	Cluster  string `json:"cluster"`
}

func (p *Page) session(r *http.Request) (session, error) {
	return session{line(p.viewer(r).voter), p.options.ReadOnly, line(p.options.Cluster)}, nil
}
