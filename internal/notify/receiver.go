package notify

import (
	"context"
	"time"
)

const sendTimeout = 10 * time.Second

// receiver is one configured destination.
type receiver struct {
	name string // Stable and free of secrets: it is stored in the cluster.

	// send makes one attempt for one channel, and returns when ctx ends. Any error except a permanentError is retried.
	send func(ctx context.Context, n Notice, from origin, channel string) error

	// unusable says why the receiver is skipped, without any secret. If it is set, send is nil.
	unusable error

	channels []string      // The default channels. If there are none, send is called once with "".
	routable bool          // Whether a workload may name other channels.
	secrets  []string      // What must not show in an error.
	timeout  time.Duration // For one send; sendTimeout if zero.
	parallel int           // Sends at a time; one if zero, as chat services limit rates.
}

// permanentError is an error that sending the same notice again cannot fix.
type permanentError struct{ error }

func (r permanentError) Unwrap() error { return r.error }

// notFoundError means that nothing accepts notices at the URL. The webhook may have been deleted, or an ingress may be
// restarting, so the notice is retried until notFoundTimeout.
type notFoundError struct{ error }

func (n notFoundError) Unwrap() error { return n.error }

// throttledError is an error with which the receiver asked for a pause.
type throttledError struct {
	error
	wait time.Duration
}

func (t throttledError) Unwrap() error { return t.error }
