package daemon

import (
	"context"
	"fmt"
	"slices"

	"skeg.dev/skeg/internal/kube"
)

// abilities is what the cluster lets this process do.
type abilities struct {
	nodes bool
	// records is false in a dry run that has no CRD, or may not read it.
	records bool
	// limits are the optional permissions that are missing, in words.
	limits []string
}

// preflight fails with the cause and the cure where the daemon could only loop on errors.
func preflight(ctx context.Context, conn *connection, setup kube.Setup) (abilities, error) {
	reviews := conn.api.AuthorizationV1().SelfSubjectAccessReviews()
	denied, err := kube.DeniedPermissions(ctx, reviews, setup.Needs())
	if err != nil {
		return abilities{}, err
	}
	if required := lacking(denied, ""); len(required) > 0 {
		cure := "grant that in a Role"
		if slices.Contains(setup.Namespaces, "") {
			cure = "grant that in a ClusterRole, or narrow the scope with --namespace"
		}
		return abilities{}, fmt.Errorf("this account may not %s; %s (docs/daemon.md lists every permission)", kube.DescribePermissions(required), cure)
	}
	can := abilities{nodes: !slices.ContainsFunc(denied, func(n kube.Permission) bool { return n.Resource == "nodes" }), records: true}
	for _, need := range denied {
		limit := fmt.Sprintf("this account may not %s, so %s", kube.DescribePermissions(lacking(denied, need.Without)), need.Without)
		if !slices.Contains(can.limits, limit) {
			can.limits = append(can.limits, limit)
		}
	}
	if !setup.DryRun {
		return can, kube.EnsureCRD(ctx, conn.api.CoreV1().RESTClient())
	}
	state, err := kube.CheckCRD(ctx, conn.api.CoreV1().RESTClient())
	if err != nil {
		return can, err
	}
	denied, err = kube.DeniedPermissions(ctx, reviews, setup.RecordReads())
	can.records = state != kube.CRDMissing && len(denied) == 0
	return can, err
}

func lacking(denied []kube.Permission, without string) []kube.Permission {
	return slices.DeleteFunc(slices.Clone(denied), func(n kube.Permission) bool { return n.Without != without })
}
