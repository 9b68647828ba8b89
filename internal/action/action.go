// Package action carries out a person's wishes, for the command line and the web page alike:
// it says whether one makes sense, and writes it to a record or a workload for the daemon to act on.
package action

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

// ErrRefused is in the chain of every error for a wish that makes no sense as things stand.
var ErrRefused = errors.New("refused")

type refusal string

func (r refusal) Error() string { return string(r) }
func (refusal) Unwrap() error   { return ErrRefused }

// Refuse returns an error that wraps ErrRefused and has only the given words.
func Refuse(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

// Actor acts in one person's name.
type Actor struct {
	Records *record.Client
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

// Vote adds a vote for the digests of u, which must be the record as the person saw it.
func (a Actor) Vote(ctx context.Context, u *v1alpha1.ImageUpdate, d v1alpha1.Decision) error {
	_, err := a.amend(ctx, u, func(now *v1alpha1.ImageUpdate) (*v1alpha1.ImageUpdate, error) {
		if err := MayVote(now, a.By, time.Now()); err != nil {
			return nil, err
		}
		if !slices.Equal(record.Digests(now), record.Digests(u)) {
			return nil, Refuse("update %s is now for another digest than you saw; look at it again", now.Name)
		}
		return a.Records.AppendVote(ctx, now, v1alpha1.Vote{By: a.By, Decision: d, Digests: record.Digests(u), At: metav1.Now()})
	})
	return err
}

// MayVote returns why an update takes no vote from a person, or nil if it does.
func MayVote(u *v1alpha1.ImageUpdate, by string, now time.Time) error {
	switch voted := slices.IndexFunc(u.Spec.Votes, func(v v1alpha1.Vote) bool { return v.By == by }); {
	case u.Status.Phase != v1alpha1.PhasePending:
		return Refuse("update %s is %s; only a Pending one takes votes", u.Name, u.Status.Phase)
	// The record says that it has expired only once a daemon has seen it.
	case u.Status.Reason == policy.ReasonAwaitingApproval && u.Status.HeldUntil != nil && !now.Before(u.Status.HeldUntil.Time):
		return Refuse("the request for update %s expired at %s", u.Name, u.Status.HeldUntil.UTC().Format(time.RFC3339))
	case voted >= 0:
		return Refuse("%s has already voted on update %s (%s)", by, u.Name, u.Spec.Votes[voted].Decision)
	}
	return nil
}

// Rollback asks for the workload's last update to be undone, and returns that update.
func (a Actor) Rollback(ctx context.Context, history record.History) (*v1alpha1.ImageUpdate, error) {
	latest := history.Latest()
	if latest == nil {
		return nil, Refuse("nothing to roll back: no update by Skeg is on record")
	}
	return a.request(ctx, latest, v1alpha1.ActionRollback, MayRollBack)
}

// MayRollBack returns why a workload's last update cannot be rolled back, or nil if it can.
func MayRollBack(u *v1alpha1.ImageUpdate) error {
	returns := slices.ContainsFunc(u.Spec.Containers, func(c v1alpha1.ContainerUpdate) bool {
		good := c.LastGood
		return good.Tag != "" && (good.Tag != c.To.Tag || good.Digest != "" && good.Digest != c.To.Digest)
	})
	switch {
	case record.IsRollback(u):
		return Refuse("the last update, %s, is itself a rollback; to go forward again, use skeg retry", u.Name)
	case u.Status.Override != nil:
		return Refuse("nothing to roll back: someone else has changed the image since update %s", u.Name)
	case record.Asked(u, v1alpha1.ActionRollback):
		return Refuse("%s has already asked to roll back update %s", record.LastRequest(u).By, u.Name)
	case !returns:
		return Refuse("nothing to return to: update %s knows no earlier good image", u.Name)
	}
	return nil
}

// WouldHeed returns why the daemon would leave a request about this update lying, or nil.
// Such a request would be carried out whenever the policy came back.
func WouldHeed(w *kubernetes.Workload, u *v1alpha1.ImageUpdate) error {
	tracked := slices.ContainsFunc(u.Spec.Containers, func(c v1alpha1.ContainerUpdate) bool {
		_, ok := w.Settings.Rule(c.Name)
		return ok
	})
	if !tracked && w.Invalid == nil {
		return Refuse("the image of update %s has no policy now, so the daemon leaves it alone; give it one, or set the image yourself", u.Name)
	}
	return nil
}

// Retry lifts the workload's blocks, and returns the records that it did so for, even after an error.
func (a Actor) Retry(ctx context.Context, history record.History) (record.History, error) {
	blocking := Retriable(history)
	if len(blocking) == 0 {
		return nil, Refuse("nothing to retry: no image is blocked")
	}
	var lifted record.History
	// Newest first: were a lower tag freed before a higher one, the daemon might deploy it.
	for _, u := range slices.Backward(blocking) {
		saved, err := a.request(ctx, u, v1alpha1.ActionRetry, func(u *v1alpha1.ImageUpdate) error {
			if !record.Blocks(u) {
				return Refuse("update %s no longer blocks its image", u.Name)
			}
			return nil
		})
		if err != nil {
			return lifted, err
		}
		lifted = lifted.With(saved)
	}
	return lifted, nil
}

// Retriable returns the records whose blocks Retry would lift. Those that a
// good update has left behind stay blocked, unless there are no others.
func Retriable(history record.History) record.History {
	blocking := history.Where(record.Blocks)
	recent := blocking.Where(func(u *v1alpha1.ImageUpdate) bool {
		return slices.ContainsFunc(u.Spec.Containers, func(c v1alpha1.ContainerUpdate) bool { return !history.MovedOn(u, c.Name) })
	})
	if len(recent) > 0 {
		return recent
	}
	return blocking
}

// request appends a request to the record, if the record as it is now passes the check.
func (a Actor) request(
	ctx context.Context, seen *v1alpha1.ImageUpdate, action v1alpha1.Action, check func(*v1alpha1.ImageUpdate) error,
) (*v1alpha1.ImageUpdate, error) {
	return a.amend(ctx, seen, func(u *v1alpha1.ImageUpdate) (*v1alpha1.ImageUpdate, error) {
		if err := check(u); err != nil {
			return nil, err
		}
		return a.Records.AppendRequest(ctx, u, v1alpha1.Request{Action: action, By: a.By, At: metav1.Now()})
	})
}

// recordWrite makes one conditional write to a record, and returns the record as it was stored.
type recordWrite func(*v1alpha1.ImageUpdate) (*v1alpha1.ImageUpdate, error)

// amend writes to the record as it is now, and starts over if the daemon wrote to it meanwhile.
func (a Actor) amend(ctx context.Context, seen *v1alpha1.ImageUpdate, write recordWrite) (*v1alpha1.ImageUpdate, error) {
	if a.By == "" {
		return nil, Refuse("votes and requests need an authenticated name")
	}
	var saved *v1alpha1.ImageUpdate
	err := retry.RetryOnConflict(wait.Backoff{Steps: 10, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 1}, func() error {
		u, err := a.Records.Get(ctx, seen.Namespace, seen.Name)
		if err != nil {
			return err
		}
		if seen.UID != "" && u.UID != seen.UID {
			return Refuse("update %s has been replaced since you saw it; look at it again", seen.Name)
		}
		saved, err = write(u)
		return err
	})
	return saved, err
}
