// Package webhook turns registries' push notifications into hints. It
// authenticates the caller, decodes the sender's format and hands the hints
// for tracked repositories to an inbox. It decides nothing and asks no registry.
package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"

	"skeg.dev/skeg/image"
)

const (
	routePrefix = "/v1/webhooks/"
	// storeTimeout keeps an answer under a second, which is distribution's default timeout.
	storeTimeout = 900 * time.Millisecond
)

// Options configures a Handler.
type Options struct {
	// Tokens are the shared secrets. Any one of them authenticates a call.
	Tokens []string
	// LogOnly logs a call that lacks a valid token instead of refusing it. It
	// does not lift the demand for Basic credentials.
	LogOnly bool
	// BasicUser and BasicPassword, if set, are demanded on every route, unless
	// the call has a valid token.
	BasicUser, BasicPassword string
	// Aliases maps an announced host[/prefix] to the one that workloads use.
	Aliases map[string]string
	// ArtifactoryHost is the host[/prefix] that Artifactory's images are pulled from.
	ArtifactoryHost string

	// Tracked and Inbox are required.
	Tracked Tracked
	Inbox   Inbox
	// Log is a new logger on standard error if nil.
	Log logrus.FieldLogger
	// Registerer receives the skeg_webhook_* metrics. It may be nil.
	Registerer prometheus.Registerer
}

// Tracked says which repositories workloads use.
type Tracked interface {
	// Workloads counts those that track a repository. It must be cheap.
	Workloads(image.Repository) int
	// Repositories lists all that are tracked. It is called at most ten times a second.
	Repositories() []image.Repository
}

// Inbox stores hints.
type Inbox interface {
	// Put returns nil once the hints would survive a crash, and promptly when ctx ends.
	Put(ctx context.Context, hints []image.Hint) error
}

// Handler serves /v1/webhooks/SENDER. It expects the whole path.
type Handler struct {
	senders  []sender
	auth     authenticator
	matcher  *matcher
	inbox    Inbox
	recorder *recorder
	// buffered counts the body bytes that all calls together hold.
	buffered atomic.Int64
}

// New checks the options and returns a Handler. It logs a warning if callers
// need no credential.
func New(options Options) (*Handler, error) {
	if options.Tracked == nil || options.Inbox == nil {
		return nil, errors.New("webhooks need both Tracked and Inbox")
	}
	if options.Log == nil {
		options.Log = logrus.New()
	}
	artifactoryHost, err := parsePrefix(options.ArtifactoryHost)
	if err != nil {
		return nil, fmt.Errorf("read --artifactory-host (PRIVATE_REGISTRY): %w", err)
	}
	h := &Handler{senders: senders(artifactoryHost), inbox: options.Inbox}
	if h.auth, err = newAuthenticator(options); err != nil {
		return nil, err
	}
	if h.matcher, err = newMatcher(options.Tracked, options.Aliases); err != nil {
		return nil, err
	}
	if h.recorder, err = newRecorder(options.Log, options.Registerer, h.senders); err != nil {
		return nil, err
	}
	if warning := h.auth.warning(); warning != "" {
		options.Log.Warn(warning)
	}
	return h, nil
}

// call is one request to a known route.
type call struct {
	*http.Request
	sender        sender
	authenticated bool
	// logOnly is true if only log-only mode let the call in.
	logOnly bool
}

// ServeHTTP answers one webhook call.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	began := time.Now()
	setDeadlines(w, began)
	c := &call{Request: r}
	result := h.serve(w, c)
	h.recorder.record(c, result, began)
	result.write(w)
}

func (h *Handler) serve(w http.ResponseWriter, c *call) reply {
	var known bool
	route := strings.Trim(strings.TrimPrefix(strings.ToLower(c.URL.Path), routePrefix), "/ ")
	if c.sender, known = findSender(h.senders, route); !known {
		// The path is not quoted: a mistyped URL can have the token in it.
		return errorReply(http.StatusNotFound, "unknown sender: use "+routePrefix+" and one of "+senderNames(h.senders))
	}
	preflight := c.Method == http.MethodOptions && c.sender.preflight != nil
	if c.Method != http.MethodPost && !preflight {
		w.Header().Set("Allow", http.MethodPost)
		return errorReply(http.StatusMethodNotAllowed, "send a POST with a JSON body")
	}
	c.authenticated = h.auth.hasValidCredential(c)
	if !c.authenticated && h.auth.enforced && !c.sender.hasSignatureHeader(c.Header) {
		return h.auth.unauthorized(c.sender)
	}
	body := &meteredBody{total: &h.buffered}
	defer body.release()
	if refusal, ok := body.read(w, c.Request); !ok {
		return refusal
	}
	c.authenticated = c.authenticated || h.auth.hasValidSignature(c, body.data)
	if !c.authenticated && h.auth.enforced {
		return h.auth.unauthorized(c.sender)
	}
	c.logOnly = !c.authenticated && len(h.auth.tokens) > 0
	if preflight {
		c.sender.preflight(w.Header(), c.Header)
		return reply{Outcome: outcomeHandshake}
	}
	return h.handleBody(c, body.data)
}

// handleBody decodes a body, and stores the hints for tracked repositories.
func (h *Handler) handleBody(c *call, body []byte) reply {
	received := time.Now()
	ctx, cancel := context.WithTimeout(c.Context(), storeTimeout)
	defer cancel()
	events, err := c.sender.read(body, c.URL.Query().Get("host"))
	if err != nil {
		return bodyErrorReply(err)
	}
	result := reply{Outcome: outcomeIgnored}
	var hints []image.Hint
	for _, e := range events {
		if e.validationCode != "" {
			return reply{Outcome: outcomeHandshake, ValidationResponse: e.validationCode}
		}
		if e.ignoreReason != "" {
			result.add(eventReply{Outcome: outcomeIgnored, Reason: e.ignoreReason})
			continue
		}
		matches := h.matcher.match(e, received)
		if len(matches) == 0 {
			result.add(h.unmatched(c, e))
		}
		for _, m := range matches {
			result.add(acceptedReply(e, m))
			hints = append(hints, image.Hint{
				Repository: m.repository, Tag: e.tag, Digest: image.Digest(e.digest),
				Sender: c.sender.name(), Actor: e.actor, Authenticated: c.authenticated, Received: received,
			})
		}
	}
	if len(hints) > 0 {
		if err := h.inbox.Put(ctx, hints); err != nil {
			return notStoredReply(err)
		}
	}
	return result
}

func (h *Handler) unmatched(c *call, e event) eventReply {
	result := eventReply{
		Outcome: outcomeUnmatched, Image: e.displayName(), Tag: e.tag, Digest: e.digest,
		Reason: "no workload matched",
	}
	// Once there is a token, only those who hold it learn what else runs here.
	if !c.logOnly {
		result.NearMiss = h.matcher.nearMiss(result.Image)
	}
	return result
}
