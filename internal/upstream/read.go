// Package upstream reads the workloads that after settings name, in this cluster and in others.
// What their records and pods mean is decided in package update.
package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// Getter returns the state of a workload. The reference always has a namespace.
// The text of an error must complete a sentence that begins with the workload's name.
type Getter func(context.Context, policy.Upstream) (*update.State, error)

// ErrUnread is in the chain of a Getter's error if nothing is known to be wrong with the workload, but the caller cannot see it.
var ErrUnread = errors.New("has not been read")

// RefOf returns the reference to a workload in this cluster.
func RefOf(key kubernetes.Key) policy.Upstream {
	return policy.Upstream{Namespace: key.Namespace, Kind: string(key.Kind), Name: key.Name}
}

// KeyOf returns the key that a workload has in its own cluster.
func KeyOf(ref policy.Upstream) kubernetes.Key {
	return kubernetes.Key{Kind: rollout.Kind(ref.Kind), Namespace: ref.Namespace, Name: ref.Name}
}

// Refs returns the upstreams of a workload in this namespace, with their namespaces filled in.
func Refs(namespace string, settings policy.Settings) []policy.Upstream {
	refs := slices.Clone(settings.Gates.After())
	for i := range refs {
		refs[i].Namespace = cmp.Or(refs[i].Namespace, namespace)
	}
	return refs
}

// Read returns what each of a workload's upstreams shows now. An upstream that cannot be read has a Problem.
func Read(ctx context.Context, get Getter, follower *kubernetes.Workload) update.Upstreams {
	var upstreams update.Upstreams
	for i, ref := range Refs(follower.Key.Namespace, follower.Settings) {
		name := follower.Settings.Gates.After()[i].String()
		state, err := get(ctx, ref)
		switch {
		case apierrors.IsNotFound(err), err == nil && state.Rollout.Gone:
			upstreams = append(upstreams, update.Upstream{Name: name, Problem: errNotFound.Error()})
		case err != nil:
			upstreams = append(upstreams, update.Upstream{Name: name, Problem: err.Error(), Unread: errors.Is(err, ErrUnread)})
		default:
			upstream := state.AsUpstream(name, time.Now())
			if path := pathTo(ctx, get, ref, state, RefOf(follower.Key), map[policy.Upstream]bool{}); path != nil {
				upstream.Problem = fmt.Sprintf("is part of a cycle: %s after %s", RefOf(follower.Key), strings.Join(path, " after "))
			}
			upstreams = append(upstreams, upstream)
		}
	}
	return upstreams
}

// pathTo returns the chain of after settings that leads from one workload to the goal, or nil. It stays within
// this cluster, since the names of clusters mean something only to the daemon that was given them.
func pathTo(ctx context.Context, get Getter, from policy.Upstream, state *update.State, goal policy.Upstream, seen map[policy.Upstream]bool) []string {
	if from == goal {
		return []string{from.String()}
	}
	if from.Cluster != "" {
		return nil
	}
	for _, next := range Refs(from.Namespace, state.Settings) {
		if seen[next] || next.Cluster != "" {
			continue
		}
		seen[next] = true
		nextState, err := get(ctx, next)
		if err != nil {
			continue
		}
		if path := pathTo(ctx, get, next, nextState, goal, seen); path != nil {
			return slices.Insert(path, 0, from.String())
		}
	}
	return nil
}
