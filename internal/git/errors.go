package git

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"skeg.dev/skeg/internal/sanitize"
)

var (
	// ErrNoBranch means that the repository lacks the branch.
	ErrNoBranch = errors.New("no such branch")
	// ErrRace means that someone else changed the branch first. Fetch it again and redo the change.
	ErrRace = errors.New("the branch has changed")
	// ErrRefused means that the server does not allow the write, so a retry will not help.
	ErrRefused = errors.New("the server refused the write")
	// ErrTooLarge means that the repository is larger than MaxRepositorySize.
	ErrTooLarge = fmt.Errorf("the repository is larger than the limit of %d MiB", MaxRepositorySize>>20)

	errAccessDenied = errors.New("access denied")
)

const (
	maxServerText  = 8 << 10
	maxErrorLength = 700
)

// wrap prepares an error to leave the package. Any part of its text may come from the server,
// which may repeat the credentials that it was sent.
func (r *Remote) wrap(ctx context.Context, action string, err error) error {
	if err == nil {
		return nil
	}
	// Cancellation closes the connection, and the error about that would hide the reason.
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	text := sanitize.Redact(sanitize.Line(err.Error()), r.secrets()...)
	text = sanitize.Cut(strings.Join(strings.Fields(text), " "), maxErrorLength)
	return sanitize.Error(fmt.Sprintf("%s %s: %s", action, r.url, text), err)
}

// serverText collects the start of what a server writes for people to read.
type serverText struct {
	mu   sync.Mutex
	text []byte
}

func (s *serverText) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text = append(s.text, p[:min(len(p), maxServerText-len(s.text))]...)
	return len(p), nil
}

func (s *serverText) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.TrimSpace(string(s.text))
}

// withText adds a server's explanation to an error, if there is one.
func withText(err error, text string) error {
	if text = strings.TrimSpace(text); text == "" {
		return err
	}
	return fmt.Errorf("%w: %s", err, text)
}
