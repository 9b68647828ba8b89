package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/internal/update"
)

// The exit codes. 64 and 69 come from sysexits.h, and 130 is what a shell reports after SIGINT.
const (
	exitFailed      = 1
	exitTimedOut    = 2
	exitHeld        = 3
	exitSuperseded  = 4
	exitNoMatch     = 5
	exitUsage       = 64
	exitNoAnswer    = 69
	exitInterrupted = 130
)

// exitError ends the program with a code. The cause is nil if the command has already printed it.
type exitError struct {
	code  int
	cause error
}

func (e *exitError) Error() string {
	if e.cause == nil {
		return fmt.Sprint("exit code ", e.code)
	}
	return e.cause.Error()
}

func exit(code int) error {
	if code == 0 {
		return nil
	}
	return &exitError{code: code}
}

func exitErrorf(code int, format string, args ...any) error {
	return &exitError{code, fmt.Errorf(format, args...)}
}

// classifyErrors gives each error of a command its exit code.
func classifyErrors(cmd *cobra.Command) {
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch err := run(cmd, args); {
		case err == nil:
			return nil
		case cmd.Name() == "run":
			return &exitError{exitFailed, err}
		case errors.Is(cmd.Context().Err(), context.Canceled):
			return exitErrorf(exitInterrupted, "interrupted")
		default:
			return classify(err)
		}
	}
}

// classify gives an unknown error the code for no answer, so that it is never mistaken for a failed rollout.
func classify(err error) *exitError {
	if known, ok := errors.AsType[*exitError](err); ok {
		if known.cause == nil {
			return known
		}
		// The outer error may say what was done before the failure.
		return &exitError{known.code, err}
	}
	switch request, isNetworkError := errors.AsType[*url.Error](err); {
	case errors.Is(err, update.ErrRefused), apierrors.IsInvalid(err):
		return &exitError{exitFailed, err}
	case apierrors.IsNotFound(err):
		return &exitError{exitNoMatch, err}
	case apierrors.IsUnauthorized(err):
		err = errors.New("the API server refuses these credentials; log in again, or check --context")
	case isNetworkError:
		if address, parseErr := url.Parse(request.URL); parseErr == nil {
			err = fmt.Errorf("cannot reach %s: %w", address.Host, request.Err)
		}
	}
	return &exitError{exitNoAnswer, err}
}
