package daemon

import (
	"context"
	"fmt"
	"slices"

	"skeg.dev/skeg/internal/kube"
)

// capabilities is what the cluster lets this process do.
type capabilities struct {
	nodes bool
	// records is false in a dry run that has no CRD, or may not read it.
	records bool
	// helmNamespaces are those in which Helm's Secrets may be watched.
	helmNamespaces []string
	// limitations describe the optional permissions that are missing.
	limitations []string
}

// preflight checks the permissions and the CRD, so that the daemon exits with advice instead of retrying for ever.
func preflight(ctx context.Context, conn *connection, setup kube.Setup) (capabilities, error) {
	reviews := conn.api.AuthorizationV1().SelfSubjectAccessReviews()
	denied, err := kube.DeniedPermissions(ctx, reviews, setup.Needs())
	if err != nil {
		return capabilities{}, err
	}
	required := slices.DeleteFunc(slices.Clone(denied), func(n kube.Permission) bool { return n.Without != "" })
	if len(required) > 0 {
		advice := "grant that in a Role"
		if slices.Contains(setup.Namespaces, "") {
			advice = "grant that in a ClusterRole, or narrow the scope with --namespace"
		}
		return capabilities{}, fmt.Errorf("this account may not %s; %s (docs/daemon.md lists every permission)", kube.DescribePermissions(required), advice)
	}
	found := capabilities{nodes: !slices.ContainsFunc(denied, func(n kube.Permission) bool { return n.Resource == "nodes" }), records: true}
	found.helmNamespaces = slices.DeleteFunc(slices.Clone(setup.HelmNamespaces), func(namespace string) bool {
		return slices.ContainsFunc(denied, func(n kube.Permission) bool { return n.Resource == "secrets" && n.Namespace == namespace })
	})
	for _, group := range kube.GroupByConsequence(denied) {
		limitation := fmt.Sprintf("this account may not %s, so %s", kube.DescribePermissions(group), group[0].Without)
		found.limitations = append(found.limitations, limitation)
	}
	if !setup.DryRun {
		return found, kube.EnsureCRD(ctx, conn.api.CoreV1().RESTClient())
	}
	state, err := kube.CheckCRD(ctx, conn.api.CoreV1().RESTClient())
	if err != nil {
		return found, err
	}
	denied, err = kube.DeniedPermissions(ctx, reviews, setup.RecordReads())
	found.records = state != kube.CRDMissing && len(denied) == 0
	return found, err
}
