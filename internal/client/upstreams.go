package client

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/internal/upstream"
	"skeg.dev/skeg/policy"
)

// upstreamReader reads each upstream at most once, with the caller's own credentials.
type upstreamReader struct {
	client *Client
	states map[policy.Upstream]*update.State
	errors map[policy.Upstream]error
}

// addUpstreams gives each follower among the workloads its upstreams.
func (c *Client) addUpstreams(ctx context.Context, workloads ...*Workload) {
	r := upstreamReader{client: c, states: map[policy.Upstream]*update.State{}, errors: map[policy.Upstream]error{}}
	for _, w := range workloads {
		r.states[upstream.RefOf(w.Key)] = w.State
	}
	for _, w := range workloads {
		w.ReadUpstreams(ctx, r.get)
	}
}

// ReadUpstreams adds to a follower's state what its upstreams show.
func (w *Workload) ReadUpstreams(ctx context.Context, get upstream.Getter) {
	if upstreams := upstream.Read(ctx, get, w.Source); upstreams != nil {
		workload := w.Workload
		workload.Upstreams = upstreams
		w.State = update.Fold(workload, w.History())
	}
}

func (r upstreamReader) get(ctx context.Context, ref policy.Upstream) (*update.State, error) {
	if ref.Cluster != "" {
		return nil, upstream.ErrOtherCluster
	}
	if r.states[ref] == nil && r.errors[ref] == nil {
		switch w, err := r.client.read(ctx, upstream.KeyOf(ref)); {
		case err == nil:
			r.states[ref] = w.State
		case apierrors.IsNotFound(err):
			r.errors[ref] = err
		default:
			// The daemon may have rights that the caller lacks.
			r.errors[ref] = fmt.Errorf("%w: %w", upstream.ErrUnread, err)
		}
	}
	return r.states[ref], r.errors[ref]
}
