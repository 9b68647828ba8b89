package webhook

import (
	"encoding/json"
	"errors"
	"net/http"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/sanitize"
)

const (
	retryAfterSeconds = "5"
	// maxMessageBytes bounds a message, which may quote the caller.
	maxMessageBytes = 400
)

// outcome says what became of a call or an event. The words appear in
// answers, logs and metric labels.
type outcome string

const (
	outcomeAccepted     outcome = "accepted"
	outcomeUnmatched    outcome = "unmatched"
	outcomeIgnored      outcome = "ignored"
	outcomeHandshake    outcome = "handshake"
	outcomeUnauthorized outcome = "unauthorized"
	outcomeInvalid      outcome = "invalid"
	outcomeUnavailable  outcome = "unavailable"
)

type reply struct {
	Outcome outcome      `json:"outcome"`
	Error   string       `json:"error,omitempty"`
	Events  []eventReply `json:"events,omitempty"`
	// ValidationResponse completes Event Grid's handshake.
	ValidationResponse string `json:"validationResponse,omitempty"`

	// status is zero for 200.
	status int
	// cause is for the log alone: it can name the cluster's objects and accounts.
	cause error
}

type eventReply struct {
	Outcome   outcome          `json:"outcome"`
	Image     string           `json:"image,omitempty"`
	Tag       string           `json:"tag,omitempty"`
	Digest    string           `json:"digest,omitempty"`
	Workloads int              `json:"workloads,omitempty"`
	Reason    string           `json:"reason,omitempty"`
	NearMiss  image.Repository `json:"nearMiss,omitempty"`
}

func acceptedReply(e event, m match) eventReply {
	return eventReply{
		Outcome: outcomeAccepted, Image: string(m.repository), Tag: e.tag, Digest: e.digest,
		Workloads: m.workloads, Reason: e.note,
	}
}

// add appends an event. The call's outcome is the best of its events'.
func (r *reply) add(e eventReply) {
	e.Reason = sanitizeMessage(e.Reason)
	r.Events = append(r.Events, e)
	if e.Outcome == outcomeAccepted || r.Outcome == outcomeIgnored {
		r.Outcome = e.Outcome
	}
}

func errorReply(status int, message string) reply {
	result := reply{Outcome: outcomeInvalid, Error: sanitizeMessage(message), status: status}
	switch status {
	case http.StatusUnauthorized:
		result.Outcome = outcomeUnauthorized
	case http.StatusServiceUnavailable:
		result.Outcome = outcomeUnavailable
	}
	return result
}

func bodyErrorReply(err error) reply {
	if errors.Is(err, errOverLimit) {
		return errorReply(http.StatusRequestEntityTooLarge, err.Error())
	}
	return errorReply(http.StatusBadRequest, err.Error())
}

func notStoredReply(cause error) reply {
	result := errorReply(http.StatusServiceUnavailable,
		"the push is not stored: the inbox is full or could not be written in time (Skeg's log says which); send it again")
	result.cause = cause
	return result
}

func sanitizeMessage(message string) string {
	return sanitize.Cut(sanitize.Line(message), maxMessageBytes)
}

func (r reply) write(w http.ResponseWriter) {
	header := w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("X-Content-Type-Options", "nosniff")
	switch r.status {
	case 0:
		r.status = http.StatusOK
	case http.StatusUnauthorized:
		// Some clients send the credentials in their URL only once challenged.
		header.Set("WWW-Authenticate", `Basic realm="skeg"`)
	case http.StatusServiceUnavailable:
		header.Set("Retry-After", retryAfterSeconds)
	}
	w.WriteHeader(r.status)
	_ = json.NewEncoder(w).Encode(r) // It fails only if the caller has gone.
}
