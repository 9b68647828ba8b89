package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"golang.org/x/sync/semaphore"
)

const (
	maxBodyBytes  = 32 << 20
	maxDrainBytes = 64 << 10
)

// boundedBody limits a body's size, and ends its request's timeout when it is closed.
type boundedBody struct {
	io.Reader
	body   io.Closer
	cancel context.CancelFunc
	// reservation is nil if whoever reads the body keeps only a part of it.
	reservation *reservation
}

func newBoundedBody(response *http.Response, budget *semaphore.Weighted, cancel context.CancelFunc) io.ReadCloser {
	b := &boundedBody{Reader: http.MaxBytesReader(nil, response.Body, maxBodyBytes), body: response.Body, cancel: cancel}
	switch {
	case response.StatusCode != http.StatusOK:
		b.Reader = io.LimitReader(response.Body, maxDrainBytes) // Only the start of an error is ever shown.
	case !strings.HasSuffix(response.Request.URL.Path, "/"+tagsPath):
		b.reservation = &reservation{budget: budget}
	}
	return b
}

func (b *boundedBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if b.reservation != nil && err == nil {
		err = b.reservation.grow(n)
	}
	return n, err
}

func (b *boundedBody) Close() error {
	defer b.cancel()
	if b.reservation != nil {
		b.reservation.release()
	}
	return b.body.Close()
}

func readBody(response *http.Response, limit int64) ([]byte, error) {
	if response.ContentLength > limit {
		return nil, tooLargeError(limit)
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, limit))
	if err != nil {
		return nil, readError(err, limit)
	}
	return body, nil
}

func tooLargeError(limit int64) error {
	return fmt.Errorf("answer is over the limit of %d MiB", limit>>20)
}

func readError(err error, limit int64) error {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return tooLargeError(limit)
	}
	return fmt.Errorf("read answer: %w", err)
}

// discard reads a short body to its end, so that the connection can be used again.
func discard(response *http.Response) {
	_, _ = io.CopyN(io.Discard, response.Body, maxDrainBytes)
	_ = response.Body.Close()
}
