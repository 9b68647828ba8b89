package client

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/internal/store"
	"skeg.dev/skeg/internal/update"
)

// Actor adds one person's votes and requests to records, for the daemon to act on.
type Actor struct {
	Records *store.RecordClient
	// By is the user name that Kubernetes authenticated.
	By string
}

// WhoAmI returns the name under which the API server knows the caller.
func WhoAmI(ctx context.Context, api kube.Clients) (string, error) {
	review, err := api.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("ask the API server who you are: %w", err)
	}
	return review.Status.UserInfo.Username, nil
}

// Vote adds a vote for the digests of an update, which must be the version that the person saw.
func (a Actor) Vote(ctx context.Context, seen *update.Update, decision v1alpha1.Decision) error {
	return a.retryOnConflict(ctx, seen, func(record *v1alpha1.ImageUpdate) error {
		u := update.ReadUpdate(record)
		if err := u.CheckVote(a.By, decision, time.Now()); err != nil {
			return err
		}
		if !slices.Equal(u.Digests(), seen.Digests()) {
			return update.Refuse("update %s is now for another digest than you saw; look at it again", u.Name)
		}
		return a.Records.SetVote(ctx, record, v1alpha1.Vote{By: a.By, Decision: decision, Digests: seen.Digests(), At: metav1.Now()})
	})
}

// Rollback asks for one of the workload's updates to be undone.
func (a Actor) Rollback(ctx context.Context, s *update.State, u *update.Update) error {
	return a.request(ctx, s, u, v1alpha1.Request{Action: v1alpha1.ActionRollback}, (*update.State).CheckRollback)
}

// Block stores a manual block of an image.
func (a Actor) Block(ctx context.Context, s *update.State, request update.BlockRequest) (*update.Update, error) {
	return a.create(ctx, s, func(s *update.State) (*v1alpha1.ImageUpdate, error) { return s.NewBlock(request, a.By, time.Now()) })
}

// RollbackTo asks for containers to go back to the chosen versions, and blocks the images that they have.
func (a Actor) RollbackTo(ctx context.Context, s *update.State, choices []update.RollbackChoice) (*update.Update, error) {
	return a.create(ctx, s, func(s *update.State) (*v1alpha1.ImageUpdate, error) {
		return s.NewRollbackTo(choices, a.By, time.Now())
	})
}

// create stores the workload's next record. If someone else has taken its name, it reads the records again and starts over.
func (a Actor) create(ctx context.Context, s *update.State, build func(*update.State) (*v1alpha1.ImageUpdate, error)) (*update.Update, error) {
	if a.By == "" {
		return nil, errNoName()
	}
	var saved *v1alpha1.ImageUpdate
	err := retry.OnError(writeBackoff(), apierrors.IsAlreadyExists, func() error {
		record, err := build(s)
		if err != nil {
			return err
		}
		if saved, err = a.Records.Save(ctx, record); !apierrors.IsAlreadyExists(err) {
			return err
		}
		taken, getErr := a.Records.Get(ctx, record.Namespace, record.Name)
		if getErr != nil {
			return getErr
		}
		s = update.Fold(s.Workload, s.History().With(taken))
		return err
	})
	if err != nil {
		return nil, err
	}
	return update.ReadUpdate(saved), nil
}

func errNoName() error { return update.Refuse("votes and requests need an authenticated name") }

func writeBackoff() wait.Backoff {
	return wait.Backoff{Steps: 10, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 1}
}

// Retry adds these requests, from the last to the first. It returns those that it added, even after an error.
func (a Actor) Retry(ctx context.Context, s *update.State, retries []update.Retry) ([]update.Retry, error) {
	if len(retries) == 0 {
		return nil, update.Refuse("nothing to retry: no image is blocked")
	}
	// The newest record comes last in the list. If a lower tag were unblocked before a higher one, the daemon might deploy it.
	for i, r := range slices.Backward(retries) {
		request := v1alpha1.Request{Action: v1alpha1.ActionRetry, Image: r.Image}
		err := a.request(ctx, s, r.Update, request, (*update.State).CheckRetry)
		if apierrors.IsInvalid(err) && strings.Contains(err.Error(), "unknown field") {
			err = update.Refuse("update %s blocks another image too, and to lift only one block needs this release's CRD; "+
				"install it with %s, or leave out the tag to lift both", r.Update.Name, kube.CRDInstallCommand)
		}
		if err != nil {
			return retries[i+1:], err
		}
	}
	return retries, nil
}

// request adds a request to a record, if the record as it is now passes the check.
func (a Actor) request(
	ctx context.Context, s *update.State, seen *update.Update, request v1alpha1.Request, check func(*update.State, *update.Update) error,
) error {
	return a.retryOnConflict(ctx, seen, func(record *v1alpha1.ImageUpdate) error {
		now := update.Fold(s.Workload, s.History().With(record))
		if err := check(now, now.Update(record.Name)); err != nil {
			return err
		}
		request.By, request.At = a.By, metav1.Now()
		return a.Records.AppendRequest(ctx, record, request)
	})
}

// retryOnConflict calls write with the record as it is now, and starts over if the daemon changed it meanwhile.
func (a Actor) retryOnConflict(ctx context.Context, seen *update.Update, write func(*v1alpha1.ImageUpdate) error) error {
	if a.By == "" {
		return errNoName()
	}
	return retry.RetryOnConflict(writeBackoff(), func() error {
		record, err := a.Records.Get(ctx, seen.Namespace, seen.Name)
		if err != nil {
			return err
		}
		if seen.UID != "" && record.UID != seen.UID {
			return update.Refuse("update %s has been replaced since you saw it; look at it again", seen.Name)
		}
		return write(record)
	})
}
