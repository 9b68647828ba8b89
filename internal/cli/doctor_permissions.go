package cli

import (
	"context"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"skeg.dev/skeg/internal/kube"
)

func (d doctor) checkPermissions(ctx context.Context, setup kube.Setup, account string) []finding {
	denied, err := kube.DeniedPermissions(ctx, serviceAccountReviews{d.api.AuthorizationV1().SubjectAccessReviews(), setup.Home, account}, setup.Needs())
	if apierrors.IsForbidden(err) {
		return findingf("permissions", resultUnchecked, "you may not create SubjectAccessReviews")
	} else if err != nil {
		return findingf("permissions", resultUnchecked, "%v", err)
	}
	var findings []finding
	for len(denied) > 0 {
		without := denied[0].Without
		group := slices.DeleteFunc(slices.Clone(denied), func(n kube.Permission) bool { return n.Without != without })
		denied = slices.DeleteFunc(denied, func(n kube.Permission) bool { return n.Without == without })
		if without == "" {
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

func (b serviceAccountReviews) Create(
	ctx context.Context, own *authorizationv1.SelfSubjectAccessReview, options metav1.CreateOptions,
) (*authorizationv1.SelfSubjectAccessReview, error) {
	review, err := b.reviews.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		ResourceAttributes: own.Spec.ResourceAttributes,
		User:               "system:serviceaccount:" + b.namespace + ":" + b.account,
		Groups:             []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + b.namespace},
	}}, options)
	if err != nil {
		return nil, err
	}
	return &authorizationv1.SelfSubjectAccessReview{Status: review.Status}, nil
}
