package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/provider/kubernetes"
)

// daemonCheckTimeout is short, since checking the daemons' permissions can only add a warning to a command's output.
const daemonCheckTimeout = 5 * time.Second

// configuredNamespaces returns the Namespaces in scope that have settings, by name.
func (s *session) configuredNamespaces(ctx context.Context) ([]*kubernetes.Namespace, error) {
	found, err := s.Cluster.Namespaces(ctx, s.scope.Namespace)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	var configured []*kubernetes.Namespace
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if found[name].Settings != nil {
			configured = append(configured, found[name])
		}
	}
	return configured, err
}

// namespaceWarnings says what is wrong with the Namespaces in scope, once for each and not for each workload.
func (s *session) namespaceWarnings(ctx context.Context) []string {
	namespaces, err := s.configuredNamespaces(ctx)
	if err != nil {
		return []string{describeUnreadNamespace(err)}
	}
	var warnings []string
	for _, n := range namespaces {
		if n.Settings.Err() != nil {
			warnings = append(warnings, describeInvalidNamespace(n))
		}
	}
	return append(warnings, s.daemonAccessWarnings(ctx, namespaces)...)
}

func describeUnreadNamespace(err error) string {
	if apierrors.IsForbidden(err) {
		return "you may not read Namespaces here, so their defaults, gates and freezes are left out"
	}
	return err.Error()
}

func describeInvalidNamespace(n *kubernetes.Namespace) string {
	return fmt.Sprintf("namespace %s gets no updates: %v", n.Name, n.Settings.Err())
}

// daemonAccessWarnings describes each daemon that watches one of the namespaces and may not read its Namespace.
// It leaves out those that the caller is not allowed to find or to check.
func (s *session) daemonAccessWarnings(ctx context.Context, namespaces []*kubernetes.Namespace) []string {
	if len(namespaces) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, daemonCheckTimeout)
	defer cancel()
	var warnings []string
	for _, deployment := range (doctor{session: s}).findInstallations(ctx).skeg {
		if unread := s.unreadNamespaces(ctx, deployment, namespaces); unread != "" {
			warnings = append(warnings, fmt.Sprintf("the daemon %s/%s may not read %s, so %s; see skeg doctor",
				deployment.Namespace, deployment.Name, unread, kube.WithoutNamespaces))
		}
	}
	return warnings
}

// unreadNamespaces returns a phrase such as "Namespace shop", or nothing.
func (s *session) unreadNamespaces(
	ctx context.Context, deployment appsv1.Deployment, namespaces []*kubernetes.Namespace,
) string {
	setup, _, err := readSetup(deployment)
	if err != nil {
		return ""
	}
	needs := slices.DeleteFunc(setup.Needs(), func(p kube.Permission) bool {
		isNamed := slices.ContainsFunc(namespaces, func(n *kubernetes.Namespace) bool { return n.Name == p.Name })
		return p.Without != kube.WithoutNamespaces || (p.Name != "" && !isNamed)
	})
	reviews := s.daemonReviews(deployment, setup)
	denied, _ := kube.DeniedPermissions(ctx, reviews, needs) // After an error there are none to warn of.
	var names []string
	for _, p := range denied {
		if p.Name == "" {
			return "Namespaces"
		}
		names = append(names, "Namespace "+p.Name)
	}
	return strings.Join(slices.Compact(names), ", ")
}

// checkNamespaces has no finding if no Namespace has settings. The check of a daemon's permissions covers its access.
func (d doctor) checkNamespaces(ctx context.Context) []finding {
	namespaces, err := d.configuredNamespaces(ctx)
	if err != nil {
		return findingf("namespaces", resultUnchecked, "%s", describeUnreadNamespace(err))
	}
	var findings []finding
	for _, n := range namespaces {
		switch freeze := n.Settings.Freeze(); {
		case n.Settings.Err() != nil:
			findings = append(findings, findingf("namespaces", resultProblem, "%s", describeInvalidNamespace(n))...)
		case freeze.Holds(time.Now()):
			findings = append(findings, findingf("namespaces", resultWarning, "%s is %s", n.Name, freeze)...)
		}
	}
	if findings == nil && len(namespaces) > 0 {
		return findingf("namespaces", resultOK, "valid for each Namespace with settings (%d)", len(namespaces))
	}
	return truncateFindings(findings)
}
