package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
)

const (
	maxBodyBytes  = 32 << 20
	maxDrainBytes = 64 << 10
)

// boundedBody limits a body's size, and ends its request's timeout when it is closed.
type boundedBody struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func newBoundedBody(body io.ReadCloser, cancel context.CancelFunc) io.ReadCloser {
	return boundedBody{ReadCloser: http.MaxBytesReader(nil, body, maxBodyBytes), cancel: cancel}
}

func (b boundedBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}

func readBody(response *http.Response, limit int64) ([]byte, error) {
	if response.ContentLength <= limit {
		body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, limit))
		if err == nil {
			return body, nil
		}
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); !tooLarge {
			return nil, fmt.Errorf("read answer: %w", err)
		}
	}
	return nil, fmt.Errorf("answer is over the limit of %d MiB", limit>>20)
}

// discard reads a short body to its end, so that the connection can be used again.
func discard(response *http.Response) {
	_, _ = io.CopyN(io.Discard, response.Body, maxDrainBytes)
	_ = response.Body.Close()
}
