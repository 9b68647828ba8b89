// Package doctor examines an installation from the outside, with the caller's
// credentials, and says plainly what it could not examine.
package doctor

import (
	"context"
	"fmt"
	"slices"

	"skeg.dev/skeg/internal/action"
	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/internal/observe"
	"skeg.dev/skeg/internal/sanitize"
)

// Result is how a check came out.
type Result string

// The results.
const (
	OK        Result = "ok"
	Warning   Result = "warning"
	Problem   Result = "problem"
	Unchecked Result = "unchecked"
)

// Finding is the result of one check. Its text is safe to show.
type Finding struct {
	Check   string `json:"check"`
	Result  Result `json:"result"`
	Message string `json:"message"`
}

func found(check string, result Result, format string, args ...any) []Finding {
	return []Finding{{check, result, sanitize.Line(fmt.Sprintf(format, args...))}}
}

// Doctor examines one cluster.
type Doctor struct {
	API      kube.Clients
	Observer *observe.Observer
	// Scope selects the workloads.
	Scope observe.Scope
	// Home is where to seek Skeg and Keel. If it is empty, that is the whole cluster.
	Home string
}

// Examine runs every check. An error means that the cluster did not answer at all.
func (d Doctor) Examine(ctx context.Context) ([]Finding, error) {
	who, err := action.WhoAmI(ctx, d.API)
	if err != nil {
		return nil, err
	}
	findings := slices.Concat(found("cluster", OK, "you are %s", who), d.definition(ctx))
	seen := d.deployments(ctx)
	return slices.Concat(findings, d.daemons(ctx, seen), seen.keel(), d.workloads(ctx)), nil
}

func (d Doctor) definition(ctx context.Context) []Finding {
	switch state, err := kube.CheckCRD(ctx, d.API.CoreV1().RESTClient()); {
	case err != nil:
		return found("crd", Unchecked, "%v", err)
	case state == kube.CRDMissing:
		return found("crd", Problem, "ImageUpdate is not installed; run: %s", kube.CRDInstallCommand)
	case state == kube.CRDOutdated:
		return found("crd", Warning, "ImageUpdate differs from this build's; to upgrade it, run: %s", kube.CRDInstallCommand)
	}
	return found("crd", OK, "ImageUpdate is installed")
}
