package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/provider/kubernetes"
)

const records = v1alpha1.Resource + "." + v1alpha1.Group

// Permission is one verb on one resource.
type Permission struct {
	authorizationv1.ResourceAttributes
	// Without says what is lost if it is denied. It is empty if the daemon cannot run without it.
	Without string
}

// Setup is the part of the daemon's configuration that decides what it needs.
type Setup struct {
	// Namespaces has one empty name to mean all.
	Namespaces []string
	// Home is the namespace of the Lease and ConfigMaps, and Instance their name.
	Home, Instance            string
	DryRun, LeaderElect, Logs bool
}

// Inbox returns the name of the ConfigMap that holds hints.
func (s Setup) Inbox() string { return s.Instance + "-inbox" }

// Baselines returns the name of the ConfigMap that holds baselines.
func (s Setup) Baselines() string { return s.Instance + "-baselines" }

// Needs returns all that a daemon with this setup uses. Secrets are left out, as access may be granted by name.
func (s Setup) Needs() []Permission {
	needs := expand("", "list watch", "nodes", "", "platforms and a DaemonSet's failed nodes are inferred from the pods, which is less exact")
	for _, namespace := range s.Namespaces {
		needs = append(needs, s.needsIn(namespace)...)
	}
	if s.DryRun {
		return needs
	}
	needs = slices.Concat(needs,
		expand(s.Home, "create", "configmaps", "", ""),
		expand(s.Home, "list watch patch", "configmaps", s.Inbox(), ""),
		expand(s.Home, "get update", "configmaps", s.Baselines(), ""))
	if s.LeaderElect {
		const leases = "leases.coordination.k8s.io"
		needs = slices.Concat(needs, expand(s.Home, "create", leases, "", ""), expand(s.Home, "get update", leases, s.Instance, ""))
	}
	return needs
}

func (s Setup) needsIn(namespace string) []Permission {
	var workloads string
	for _, kind := range kubernetes.Kinds() {
		if kind.Updatable {
			workloads += " " + kind.Resource.GroupResource().String()
		}
	}
	needs := slices.Concat(
		expand(namespace, "get list watch", workloads, "", ""),
		expand(namespace, "list watch", "pods replicasets.apps controllerrevisions.apps", "", ""),
		expand(namespace, "get", "serviceaccounts", "", "ServiceAccounts' pull secrets are not used"))
	if s.DryRun {
		return needs
	}
	needs = slices.Concat(needs,
		expand(namespace, "patch", workloads, "", ""),
		expand(namespace, "create", "pods/eviction", "", ""),
		expand(namespace, "list watch create update delete", records, "", ""),
		expand(namespace, "get list create patch", "events", "", "Events are not written, or not read for the cause of a failure"),
		expand(namespace, "get", "persistentvolumeclaims", "", "there is no warning before a surge onto a ReadWriteOnce volume"))
	if s.Logs {
		needs = append(needs, expand(namespace, "get", "pods/log", "", "notices have no log lines")...)
	}
	return needs
}

// RecordReads returns what a dry run needs to take earlier updates into account.
func (s Setup) RecordReads() []Permission {
	var needs []Permission
	for _, namespace := range s.Namespaces {
		needs = append(needs, expand(namespace, "list watch", records, "", "")...)
	}
	return needs
}

// expand takes verbs and resources as lists separated by spaces, each resource as RESOURCE[/SUBRESOURCE][.GROUP].
func expand(namespace, verbs, resources, name, without string) []Permission {
	var needs []Permission
	for text := range strings.FieldsSeq(resources) {
		attributes := authorizationv1.ResourceAttributes{Namespace: namespace, Name: name}
		text, attributes.Group, _ = strings.Cut(text, ".")
		attributes.Resource, attributes.Subresource, _ = strings.Cut(text, "/")
		for attributes.Verb = range strings.FieldsSeq(verbs) {
			needs = append(needs, Permission{attributes, without})
		}
	}
	return needs
}

// DeniedPermissions returns the needs that the caller's own account lacks.
func DeniedPermissions(ctx context.Context, reviews typedv1.SelfSubjectAccessReviewInterface, needs []Permission) ([]Permission, error) {
	allowed := make([]bool, len(needs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, need := range needs {
		group.Go(func() error {
			spec := authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &need.ResourceAttributes}
			review, err := reviews.Create(ctx, &authorizationv1.SelfSubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
			allowed[i] = err == nil && review.Status.Allowed
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("check permissions: %w", err)
	}
	var denied []Permission
	for i, need := range needs {
		if !allowed[i] {
			denied = append(denied, need)
		}
	}
	return denied, nil
}

// DescribePermissions words needs for one line, such as "list, watch pods in namespace shop".
func DescribePermissions(needs []Permission) string {
	const most = 3
	var objects []string
	verbs := map[string][]string{}
	for _, need := range needs {
		object := need.object()
		if verbs[object] == nil {
			objects = append(objects, object)
		}
		verbs[object] = append(verbs[object], need.Verb)
	}
	var parts []string
	for _, object := range objects[:min(len(objects), most)] {
		parts = append(parts, strings.Join(verbs[object], ", ")+" "+object)
	}
	if len(objects) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(objects)-most))
	}
	return strings.Join(parts, "; ")
}

func (n Permission) object() string {
	object := strings.TrimSuffix(n.Resource+"/"+n.Subresource, "/")
	if n.Name != "" {
		object += " named " + n.Name
	}
	if n.Namespace == "" {
		return object + " cluster-wide"
	}
	return object + " in namespace " + n.Namespace
}
