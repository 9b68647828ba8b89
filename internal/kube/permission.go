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

const imageUpdatesResource = v1alpha1.Resource + "." + v1alpha1.Group

// Permission is one verb on one resource.
type Permission struct {
	authorizationv1.ResourceAttributes
	// Without describes what stops working if the permission is denied. It is empty if the permission is required.
	Without string
}

// Setup is the part of the daemon's configuration that determines which permissions it needs.
type Setup struct {
	// Namespaces lists the watched namespaces. A single empty name means all namespaces.
	Namespaces []string
	// Home is the namespace of the Lease and the ConfigMaps. Instance is the name of the Lease, and the prefix of the
	// ConfigMaps' names.
	Home, Instance            string
	DryRun, LeaderElect, Logs bool
	// HelmNamespaces lists those whose Helm releases may be changed. A single empty name means all.
	HelmNamespaces []string
}

// Inbox returns the name of the ConfigMap that holds hints.
func (s Setup) Inbox() string { return s.Instance + "-inbox" }

// Baselines returns the name of the ConfigMap that holds baselines.
func (s Setup) Baselines() string { return s.Instance + "-baselines" }

// Needs returns every permission that a daemon with this setup uses. Secrets other than Helm's are left out, because
// access to them may be granted by name.
func (s Setup) Needs() []Permission {
	permissions := expandPermissions("", "list watch", "nodes", "",
		"platforms and a DaemonSet's failed nodes are inferred from the pods, which is less exact")
	for _, namespace := range s.Namespaces {
		permissions = append(permissions, s.namespacePermissions(namespace)...)
	}
	if s.DryRun {
		return permissions
	}
	permissions = slices.Concat(permissions,
		expandPermissions(s.Home, "create", "configmaps", "", ""),
		expandPermissions(s.Home, "list watch patch", "configmaps", s.Inbox(), ""),
		expandPermissions(s.Home, "get update", "configmaps", s.Baselines(), ""))
	for _, namespace := range s.HelmNamespaces {
		permissions = append(permissions, expandPermissions(namespace, "get list watch create update delete", "secrets", "",
			"Helm releases there are neither updated nor read for Keel's settings")...)
	}
	if s.LeaderElect {
		const leases = "leases.coordination.k8s.io"
		permissions = slices.Concat(permissions,
			expandPermissions(s.Home, "create", leases, "", ""),
			expandPermissions(s.Home, "get update", leases, s.Instance, ""))
	}
	return permissions
}

func (s Setup) namespacePermissions(namespace string) []Permission {
	var workloads string
	for _, kind := range kubernetes.Kinds() {
		if kind.Updatable {
			workloads += " " + kind.Resource.GroupResource().String()
		}
	}
	permissions := slices.Concat(
		expandPermissions(namespace, "get list watch", workloads, "", ""),
		expandPermissions(namespace, "list watch", "pods replicasets.apps controllerrevisions.apps", "", ""),
		expandPermissions(namespace, "get", "serviceaccounts", "", "ServiceAccounts' pull secrets are not used"),
		namespaceReads(namespace))
	if s.DryRun {
		return permissions
	}
	permissions = slices.Concat(permissions,
		expandPermissions(namespace, "patch", workloads, "", ""),
		expandPermissions(namespace, "create", "pods/eviction", "", ""),
		expandPermissions(namespace, "list watch create update delete", imageUpdatesResource, "", ""),
		expandPermissions(namespace, "get list create patch", "events", "",
			"Events are not written, or not read for the cause of a failure"),
		expandPermissions(namespace, "get", "persistentvolumeclaims", "",
			"there is no warning before a surge onto a ReadWriteOnce volume"))
	if s.Logs {
		permissions = append(permissions, expandPermissions(namespace, "get", "pods/log", "", "notices have no log lines")...)
	}
	return permissions
}

// WithoutNamespaces is what follows if a daemon may not read a Namespace.
const WithoutNamespaces = "the Namespace's defaults, gates and freeze are ignored"

// namespaceReads returns the permissions to follow a Namespace, or all of them if the name is empty. A Role in a namespace can grant the former.
func namespaceReads(name string) []Permission {
	if name == "" {
		return expandPermissions("", "get list watch", "namespaces", "", WithoutNamespaces)
	}
	return expandPermissions(name, "get watch", "namespaces", name, WithoutNamespaces)
}

// RecordReads returns the permissions that a dry run needs to take earlier updates into account.
func (s Setup) RecordReads() []Permission {
	var permissions []Permission
	for _, namespace := range s.Namespaces {
		permissions = append(permissions, expandPermissions(namespace, "list watch", imageUpdatesResource, "", "")...)
	}
	return permissions
}

// expandPermissions returns a permission for each verb on each resource. Both lists are separated by spaces, and each
// resource is written as RESOURCE[/SUBRESOURCE][.GROUP].
func expandPermissions(namespace, verbs, resources, name, without string) []Permission {
	var permissions []Permission
	for text := range strings.FieldsSeq(resources) {
		attributes := authorizationv1.ResourceAttributes{Namespace: namespace, Name: name}
		text, attributes.Group, _ = strings.Cut(text, ".")
		attributes.Resource, attributes.Subresource, _ = strings.Cut(text, "/")
		for attributes.Verb = range strings.FieldsSeq(verbs) {
			permissions = append(permissions, Permission{attributes, without})
		}
	}
	return permissions
}

// DeniedPermissions returns those of the permissions that the client's own account lacks.
func DeniedPermissions(
	ctx context.Context, reviews typedv1.SelfSubjectAccessReviewInterface, permissions []Permission,
) ([]Permission, error) {
	allowed := make([]bool, len(permissions))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, permission := range permissions {
		group.Go(func() error {
			spec := authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &permission.ResourceAttributes}
			review, err := reviews.Create(ctx, &authorizationv1.SelfSubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
			allowed[i] = err == nil && review.Status.Allowed
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("check permissions: %w", err)
	}
	var denied []Permission
	for i, permission := range permissions {
		if !allowed[i] {
			denied = append(denied, permission)
		}
	}
	return denied, nil
}

// GroupByConsequence groups the permissions that have the same Without, in the order of their first appearance.
func GroupByConsequence(permissions []Permission) (groups [][]Permission) {
	for _, permission := range permissions {
		i := slices.IndexFunc(groups, func(group []Permission) bool { return group[0].Without == permission.Without })
		if i < 0 {
			groups = append(groups, []Permission{permission})
		} else {
			groups[i] = append(groups[i], permission)
		}
	}
	return groups
}

// DescribePermissions formats permissions as one line, such as "list, watch pods in namespace shop".
func DescribePermissions(permissions []Permission) string {
	const maxObjects = 3
	var objects []string
	verbs := map[string][]string{}
	for _, permission := range permissions {
		object := permission.describeObject()
		if verbs[object] == nil {
			objects = append(objects, object)
		}
		verbs[object] = append(verbs[object], permission.Verb)
	}
	var parts []string
	for _, object := range objects[:min(len(objects), maxObjects)] {
		parts = append(parts, strings.Join(verbs[object], ", ")+" "+object)
	}
	if len(objects) > maxObjects {
		parts = append(parts, fmt.Sprintf("and %d more", len(objects)-maxObjects))
	}
	return strings.Join(parts, "; ")
}

func (p Permission) describeObject() string {
	object := strings.TrimSuffix(p.Resource+"/"+p.Subresource, "/")
	if p.Name != "" {
		object += " named " + p.Name
	}
	if p.Namespace == "" {
		return object + " cluster-wide"
	}
	return object + " in namespace " + p.Namespace
}
