// Package observe reads what the daemon would see, once and with the caller's
// own credentials: workloads, their records, and the registries' answers.
package observe

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/resolve"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/registry"
)

const (
	// registryPatience bounds the questions about one container, since a person is waiting.
	registryPatience = 30 * time.Second
	atOnce           = 16
)

// Observer reads a cluster and its registries. Without a cluster it can still ask registries.
type Observer struct {
	Cluster  *kubernetes.Client
	Records  *record.Client
	Registry *registry.Client
	Resolver resolve.Resolver
}

// Scope selects workloads. An empty namespace means all.
type Scope struct{ Namespace, Selector string }

// Situation reads one workload of any kind. The records come first, so the
// pods are never older than the verdicts on them. A missing CRD means no records.
func (o *Observer) Situation(ctx context.Context, key kubernetes.Key) (plan.Situation, error) {
	var histories map[types.UID]record.History
	var recordsErr error
	if kind, _ := Kind(key.Kind); kind.Updatable {
		histories, recordsErr = o.Records.Named(ctx, key)
	}
	snapshot, err := o.Cluster.Read(ctx, key)
	if err != nil {
		return plan.Situation{}, err
	}
	s := plan.Situation{Snapshot: snapshot, History: histories[snapshot.UID], Now: time.Now()}
	if recordsErr != nil && !apierrors.IsNotFound(recordsErr) && Addressed(s) {
		return plan.Situation{}, recordsErr
	}
	return s, nil
}

// Situations reads the workloads in scope that are addressed to Skeg.
func (o *Observer) Situations(ctx context.Context, scope Scope) ([]plan.Situation, error) {
	histories, err := o.Records.List(ctx, scope.Namespace)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	snapshots, err := o.Cluster.List(ctx, scope.Namespace, scope.Selector)
	if err != nil {
		return nil, err
	}
	var all []plan.Situation
	for _, snapshot := range snapshots {
		// A record may name any UID it likes, but counts only in its own namespace.
		history := histories[snapshot.UID].Where(func(u *v1alpha1.ImageUpdate) bool { return u.Namespace == snapshot.Key.Namespace })
		if s := (plan.Situation{Snapshot: snapshot, History: history, Now: time.Now()}); Addressed(s) {
			all = append(all, s)
		}
	}
	return all, nil
}

// Addressed reports whether a workload has a policy, or settings that may be meant as one.
func Addressed(s plan.Situation) bool { return s.Settings.Managed() || s.Invalid != nil }

// Inquiry is a workload with what the registries say of it.
type Inquiry struct {
	plan.Situation
	Answers plan.Answers
	// Errors has, by container, why there is no answer.
	Errors map[string]error
}

// Ask puts each workload's questions to the registries, as skeg check would make the daemon do.
func (o *Observer) Ask(ctx context.Context, situations ...plan.Situation) []Inquiry {
	since := time.Now()
	inquiries := make([]Inquiry, len(situations))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, s := range situations {
		group.Go(func() error {
			inquiries[i] = o.ask(ctx, s, since)
			return nil
		})
	}
	_ = group.Wait() // Each inquiry keeps its own errors.
	return inquiries
}

// baseline recovers, from an update that waits, the digest that the daemon first saw where there are no pods.
func baseline(s plan.Situation, c plan.Tracked) image.Digest {
	for _, u := range s.History.Waiting() {
		if change := record.Change(u, c.Name); change != nil {
			return image.Digest(change.From.Digest)
		}
	}
	return ""
}

func (o *Observer) ask(ctx context.Context, s plan.Situation, since time.Time) Inquiry {
	inquiry := Inquiry{Situation: s, Answers: plan.Answers{}, Errors: map[string]error{}}
	for _, c := range s.Tracked() {
		query, asks := s.Query(c, plan.Prompts{Check: true, Baseline: baseline(s, c)})
		if !asks {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, registryPatience)
		finding, err := o.Resolver.Resolve(ctx, resolve.Request{Query: query, Since: since})
		cancel()
		if err != nil {
			inquiry.Errors[c.Name] = err
			continue
		}
		if query.Follow && len(query.Running) == 0 && finding.Served != "" && finding.Best == nil {
			finding.Reason = fmt.Sprintf("tag %s serves %s; there is no pod to compare it with", c.Image.EffectiveTag(), finding.Served.Short())
		}
		inquiry.Answers[c.Name] = plan.Answer{Query: query, Finding: finding}
	}
	return inquiry
}
