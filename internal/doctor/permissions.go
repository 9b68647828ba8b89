package doctor

import (
	"context"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"skeg.dev/skeg/internal/kube"
)

func (d Doctor) permissions(ctx context.Context, setup kube.Setup, account string) []Finding {
	denied, err := kube.DeniedPermissions(ctx, onBehalf{d.API.AuthorizationV1().SubjectAccessReviews(), setup.Home, account}, setup.Needs())
	if apierrors.IsForbidden(err) {
		return found("permissions", Unchecked, "you may not create SubjectAccessReviews")
	} else if err != nil {
		return found("permissions", Unchecked, "%v", err)
	}
	var findings []Finding
	for len(denied) > 0 {
		without := denied[0].Without
		alike := slices.DeleteFunc(slices.Clone(denied), func(n kube.Permission) bool { return n.Without != without })
		denied = slices.DeleteFunc(denied, func(n kube.Permission) bool { return n.Without == without })
		if without == "" {
			findings = append(findings, found("permissions", Problem, "ServiceAccount %s may not %s", account, kube.DescribePermissions(alike))...)
		} else {
			findings = append(findings, found("permissions", Warning, "ServiceAccount %s may not %s, so %s", account, kube.DescribePermissions(alike), without)...)
		}
	}
	if findings == nil {
		return found("permissions", OK, "ServiceAccount %s/%s has all that it needs; Secrets were not checked", setup.Home, account)
	}
	return findings
}

// onBehalf asks a ServiceAccount's questions about itself for it.
type onBehalf struct {
	reviews            typedv1.SubjectAccessReviewInterface
	namespace, account string
}

func (b onBehalf) Create(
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
