package webhook

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

const (
	maxBodyBytes = 1 << 20
	// maxBufferedBytes bounds the bodies of all calls in flight together.
	maxBufferedBytes = 16 << 20
	// maxPushes is no more than one repository's share of an empty inbox.
	maxPushes   = 250
	readTimeout = 10 * time.Second
	// writeTimeout is what a call may take beyond readTimeout.
	writeTimeout = 5 * time.Second
)

var (
	errOverLimit = errors.New("the body is over a limit")
	errBusy      = errors.New("too many large bodies are arriving at once; send it again")
)

// setDeadlines also covers refused calls, whose bodies the server drains. A
// writer that has no deadlines is no connection, so the errors mean nothing.
func setDeadlines(w http.ResponseWriter, began time.Time) {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(began.Add(readTimeout))
	_ = control.SetWriteDeadline(began.Add(readTimeout + writeTimeout))
}

// meteredBody is a request's body, counted against a total that all calls share.
type meteredBody struct {
	total *atomic.Int64
	data  []byte
}

func (b *meteredBody) Write(chunk []byte) (int, error) {
	// Bodies of the size that senders really use pass even when large ones crowd in.
	const alwaysAllowed = 32 << 10
	b.data = append(b.data, chunk...)
	if b.total.Add(int64(len(chunk))) > maxBufferedBytes && len(b.data) > alwaysAllowed {
		return len(chunk), errBusy
	}
	return len(chunk), nil
}

func (b *meteredBody) release() { b.total.Add(-int64(len(b.data))) }

func (b *meteredBody) read(w http.ResponseWriter, r *http.Request) (refusal reply, ok bool) {
	var err error
	if r.ContentLength <= maxBodyBytes {
		_, err = io.CopyBuffer(b, http.MaxBytesReader(w, r.Body, maxBodyBytes), make([]byte, 4<<10))
	}
	var tooLarge *http.MaxBytesError
	switch {
	case r.ContentLength > maxBodyBytes, errors.As(err, &tooLarge):
		return bodyErrorReply(fmt.Errorf("%w: it is larger than 1 MiB", errOverLimit)), false
	case errors.Is(err, errBusy):
		return errorReply(http.StatusServiceUnavailable, err.Error()), false
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errorReply(http.StatusRequestTimeout, "the body did not arrive within "+readTimeout.String()), false
	case err != nil:
		return errorReply(http.StatusBadRequest, "the body broke off before its end"), false
	}
	return reply{}, true
}
