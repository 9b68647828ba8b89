package notify

import (
	"context"
	"time"
)

const sendTimeout = 10 * time.Second

// receiver is one configured destination.
type receiver struct {
	name string // Stable and free of secrets: it is stored in the cluster.

	// send makes one attempt for one channel, and ends when ctx does. An error
	// is tried again unless it is a refusal.
	send func(ctx context.Context, n Notice, from origin, channel string) error

	// unusable says why the receiver is skipped, without any secret. If it is set, send is nil.
	unusable error

	channels []string      // Where a notice goes by default; none means one send to "".
	routable bool          // Whether a workload may name other channels.
	secrets  []string      // What must not show in an error.
	timeout  time.Duration // For one send; sendTimeout if zero.
	parallel int           // Sends at a time; one if zero, as chat services limit rates.
}

// refusal is an error that sending the same notice again cannot heal.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// notFound is an answer that nothing takes notices at the address. That may be
// a deleted webhook or an ingress that restarts, and only time tells them apart.
type notFound struct{ error }

func (n notFound) Unwrap() error { return n.error }

// throttled is an error with which the receiver asked for a pause.
type throttled struct {
	error
	wait time.Duration
}

func (t throttled) Unwrap() error { return t.error }
