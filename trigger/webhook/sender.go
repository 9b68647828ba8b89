package webhook

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// sender is one registry's way of announcing a push.
type sender struct {
	// routes are the names under /v1/webhooks/. The first is used in hints and metrics.
	routes []string
	// decode returns an error only if the document as a whole is not this sender's.
	decode func(doc []byte) ([]event, error)

	signatures []signature
	// tokenHeader is a header of the sender's own that may hold the plain token.
	tokenHeader string
	// preflight answers an OPTIONS handshake.
	preflight func(response, request http.Header)
	// pullHost narrows the matches of a push that names no host, unless ?host= does.
	pullHost string
	// retriesForever marks a sender that repeats a refused event for ever and
	// holds back all later ones. Its invalid events are ignored instead.
	retriesForever bool
}

// senders lists those that are understood. A new one adds its line here.
func senders(artifactoryHost string) []sender {
	return []sender{
		native(),
		dockerHub(),
		quay(),
		azure(),
		harbor(),
		github(),
		distribution(),
		artifactory(artifactoryHost),
		nexus(),
		gitea(),
		eventGrid(),
		pubSub(),
		ecr(),
	}
}

func findSender(all []sender, route string) (sender, bool) {
	for _, s := range all {
		if slices.Contains(s.routes, route) {
			return s, true
		}
	}
	return sender{}, false
}

func senderNames(all []sender) string {
	var names []string
	for _, s := range all {
		names = append(names, s.routes...)
	}
	return strings.Join(names, ", ")
}

func (s sender) name() string {
	if len(s.routes) == 0 {
		return "unknown"
	}
	return s.routes[0]
}

func (s sender) hasSignatureHeader(header http.Header) bool {
	return slices.ContainsFunc(s.signatures, func(sig signature) bool { return header.Get(sig.header) != "" })
}

// read returns a body's events, each either ignored or a checked push. An invalid
// event fails the call only if the body has no valid one.
func (s sender) read(body []byte, pullHost string) ([]event, error) {
	hostPrefix, err := parsePrefix(pullHost)
	if err != nil {
		return nil, fmt.Errorf("read ?host=: %w", err)
	}
	if hostPrefix == "" {
		hostPrefix = s.pullHost
	}
	doc, err := extractJSON(body)
	if err != nil {
		return nil, err
	}
	events, err := s.decode(doc)
	if err != nil {
		return nil, err
	}
	var errs []error
	pushes := 0
	for i, e := range events {
		if events[i], err = e.validate(hostPrefix); err != nil {
			errs = append(errs, err)
			events[i] = event{ignoreReason: err.Error()}
		} else if events[i].ignoreReason == "" {
			pushes++
		}
	}
	if pushes > maxPushes {
		return nil, fmt.Errorf("%w: it announces more than %d tags", errOverLimit, maxPushes)
	}
	if len(errs) > 0 && len(errs) == len(events) && !s.retriesForever {
		return nil, errs[0]
	}
	return events, nil
}
