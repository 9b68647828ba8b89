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
	// maxQuoteBytes bounds a message, which may quote the caller.
	maxQuoteBytes = 400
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

type answer struct {
	Outcome outcome       `json:"outcome"`
	Error   string        `json:"error,omitempty"`
	Events  []eventAnswer `json:"events,omitempty"`
	// ValidationResponse completes Event Grid's handshake.
	ValidationResponse string `json:"validationResponse,omitempty"`

	// status is zero for 200.
	status int
	// cause is for the log alone: it can name the cluster's objects and accounts.
	cause error
}

type eventAnswer struct {
	Outcome   outcome          `json:"outcome"`
	Image     string           `json:"image,omitempty"`
	Tag       string           `json:"tag,omitempty"`
	Digest    string           `json:"digest,omitempty"`
	Workloads int              `json:"workloads,omitempty"`
	Reason    string           `json:"reason,omitempty"`
	NearMiss  image.Repository `json:"nearMiss,omitempty"`
}

func accepted(e event, m match) eventAnswer {
	return eventAnswer{
		Outcome: outcomeAccepted, Image: string(m.repository), Tag: e.tag, Digest: e.digest,
		Workloads: m.workloads, Reason: e.remark,
	}
}

// add appends an event. The call's outcome is the best of its events'.
func (a *answer) add(e eventAnswer) {
	e.Reason = quotable(e.Reason)
	a.Events = append(a.Events, e)
	if e.Outcome == outcomeAccepted || a.Outcome == outcomeIgnored {
		a.Outcome = e.Outcome
	}
}

func refuse(status int, message string) answer {
	result := answer{Outcome: outcomeInvalid, Error: quotable(message), status: status}
	switch status {
	case http.StatusUnauthorized:
		result.Outcome = outcomeUnauthorized
	case http.StatusServiceUnavailable:
		result.Outcome = outcomeUnavailable
	}
	return result
}

func refuseBody(err error) answer {
	if errors.Is(err, errOverLimit) {
		return refuse(http.StatusRequestEntityTooLarge, err.Error())
	}
	return refuse(http.StatusBadRequest, err.Error())
}

func notStored(cause error) answer {
	result := refuse(http.StatusServiceUnavailable,
		"the push is not stored: the inbox is full or could not be written in time (Skeg's log says which); send it again")
	result.cause = cause
	return result
}

func quotable(message string) string { return sanitize.Cut(sanitize.Line(message), maxQuoteBytes) }

func (a answer) write(w http.ResponseWriter) {
	header := w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("X-Content-Type-Options", "nosniff")
	switch a.status {
	case 0:
		a.status = http.StatusOK
	case http.StatusUnauthorized:
		// Some clients send the credentials in their URL only once challenged.
		header.Set("WWW-Authenticate", `Basic realm="skeg"`)
	case http.StatusServiceUnavailable:
		header.Set("Retry-After", retryAfterSeconds)
	}
	w.WriteHeader(a.status)
	_ = json.NewEncoder(w).Encode(a) // It fails only if the caller has gone.
}
