package ui

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	typedv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/internal/update"
)

const (
	// permissionsTTL is how long the page takes to notice a role that has been granted.
	permissionsTTL = time.Minute
	reviewTimeout  = 3 * time.Second
)

// permissions knows what RBAC lets the user of skeg ui do with records, so that no button leads to a refusal.
// A nil one allows everything, since the daemon's page acts with the daemon's own permissions.
type permissions struct {
	user    string
	reviews typedv1.SelfSubjectAccessReviewInterface

	mu sync.Mutex
	// deniedVerbs is by namespace. The empty name stands for the whole cluster.
	deniedVerbs map[string][]string
	expires     time.Time
}

// denial says why the user may not take an action in a namespace. It is empty if they may, or if that is not known.
func (p *permissions) denial(ctx context.Context, namespace string, kind actionKind) string {
	if p == nil {
		return ""
	}
	// One review of the whole cluster spares an administrator one for each namespace.
	if permits(p.denied(ctx, ""), kind) || permits(p.denied(ctx, namespace), kind) {
		return ""
	}
	verb := "change"
	if kind == actionRollbackTo {
		verb = "create"
	}
	return fmt.Sprintf("%s may not %s ImageUpdates in namespace %s; ask for the approver role", update.CleanMessage(p.user), verb, namespace)
}

func permits(deniedVerbs []string, kind actionKind) bool {
	may := func(verb string) bool { return !slices.Contains(deniedVerbs, verb) }
	if kind == actionRollbackTo {
		return may("create")
	}
	mayWrite := may("patch") || may("update")
	return may("get") && mayWrite
}

func (p *permissions) denied(ctx context.Context, namespace string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !time.Now().Before(p.expires) {
		p.deniedVerbs, p.expires = map[string][]string{}, time.Now().Add(permissionsTTL)
	}
	verbs, known := p.deniedVerbs[namespace]
	if !known {
		verbs = p.review(ctx, namespace)
		p.deniedVerbs[namespace] = verbs
	}
	return verbs
}

func (p *permissions) review(ctx context.Context, namespace string) []string {
	// The answer is kept, so it must not depend on whether this caller stays.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reviewTimeout)
	defer cancel()
	wanted := mapSlice([]string{"get", "patch", "update", "create"}, func(verb string) kube.Permission {
		return kube.Permission{ResourceAttributes: authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: verb, Group: v1alpha1.Group, Resource: v1alpha1.Resource,
		}}
	})
	// A failed review must not take the buttons away during an incident. The API server still decides each action.
	denied, _ := kube.DeniedPermissions(ctx, p.reviews, wanted)
	return mapSlice(denied, func(permission kube.Permission) string { return permission.Verb })
}

// forget makes the next question a new review.
func (p *permissions) forget() {
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.expires = time.Time{}
	}
}
