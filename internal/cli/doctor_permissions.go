package cli

import (
	"cmp"
	"context"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"skeg.dev/skeg/internal/kube"
)

func (d doctor) checkPermissions(ctx context.Context, deployment appsv1.Deployment, setup kube.Setup) []finding {
	reviews := d.daemonReviews(deployment, setup)
	account := reviews.account
	denied, err := kube.DeniedPermissions(ctx, reviews, setup.Needs())
	if apierrors.IsForbidden(err) {
		return findingf("permissions", resultUnchecked, "you may not create SubjectAccessReviews")
	} else if err != nil {
		return findingf("permissions", resultUnchecked, "%v", err)
	}
	var findings []finding
	for _, group := range kube.GroupByConsequence(denied) {
		if without := group[0].Without; without == "" {
			findings = append(findings, findingf("permissions", resultProblem, "ServiceAccount %s may not %s", account, kube.DescribePermissions(group))...)
		} else {
			findings = append(findings, findingf("permissions", resultWarning, "ServiceAccount %s may not %s, so %s", account, kube.DescribePermissions(group), without)...)
		}
	}
	if findings == nil {
		return findingf("permissions", resultOK, "ServiceAccount %s/%s has all that it needs; Secrets were not checked", setup.Home, account)
	}
	return findings
}

// serviceAccountReviews answers a SelfSubjectAccessReview for a ServiceAccount, by sending a SubjectAccessReview.
type serviceAccountReviews struct {
	reviews            typedv1.SubjectAccessReviewInterface
	namespace, account string
}

// daemonReviews returns a client that reviews the access of the daemon's ServiceAccount.
func (s *session) daemonReviews(deployment appsv1.Deployment, setup kube.Setup) serviceAccountReviews {
	account := cmp.Or(deployment.Spec.Template.Spec.ServiceAccountName, "default")
	return serviceAccountReviews{s.api.AuthorizationV1().SubjectAccessReviews(), setup.Home, account}
}

func (r serviceAccountReviews) Create(
	ctx context.Context, own *authorizationv1.SelfSubjectAccessReview, options metav1.CreateOptions,
) (*authorizationv1.SelfSubjectAccessReview, error) {
	review, err := r.reviews.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		ResourceAttributes: own.Spec.ResourceAttributes,
		User:               "system:serviceaccount:" + r.namespace + ":" + r.account,
		Groups:             []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + r.namespace},
	}}, options)
	if err != nil {
		return nil, err
	}
	return &authorizationv1.SelfSubjectAccessReview{Status: review.Status}, nil
}
