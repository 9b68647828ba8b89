package ui

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/action"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
)

// verb is an action, as the last part of its path.
type verb string

const (
	approve  verb = "approve"
	reject   verb = "reject"
	rollBack verb = "rollback"
	retry    verb = "retry"
)

const (
	largestBody = 64 << 10
	// patience bounds a request to the API server or a registry.
	patience = 20 * time.Second
)

// sight names the update as the person saw it.
type sight struct {
	Record  string   `json:"record"`
	Digests []string `json:"digests"`
}

type receipt struct {
	Action verb   `json:"action"`
	Record string `json:"record"`
	By     string `json:"by"`
}

func (p *Page) act(r *http.Request, wish verb) (receipt, error) {
	v := p.viewer(r)
	if !v.mayAct {
		return receipt{}, refuse(http.StatusForbidden, "the page is read-only: %s", p.options.ReadOnly)
	}
	seen, err := readSight(r)
	if err != nil {
		return receipt{}, err
	}
	s, err := p.named(r)
	if err != nil {
		return receipt{}, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	switch err := carryOut(ctx, action.Actor{Records: p.options.Records, By: v.voter}, s, seen, wish); {
	case errors.Is(err, action.ErrRefused), apierrors.IsNotFound(err), apierrors.IsConflict(err):
		return receipt{}, refuse(http.StatusConflict, "%v", err)
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err):
		return receipt{}, refuse(http.StatusForbidden, "%v", err)
	case err != nil:
		return receipt{}, err
	}
	p.options.Log.WithFields(logrus.Fields{"workload": s.Key.String(), "record": seen.Record, "action": wish, "by": v.voter}).Info("action on the web page")
	return receipt{wish, seen.Record, v.voter}, nil
}

func readSight(r *http.Request) (sight, error) {
	// No form can send this type, and no script of another site without a consent that is never given.
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		return sight{}, refuse(http.StatusUnsupportedMediaType, "the Content-Type must be application/json")
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, largestBody+1))
	if len(body) > largestBody {
		return sight{}, refuse(http.StatusRequestEntityTooLarge, "the body is larger than %d bytes", largestBody)
	}
	var seen sight
	if err != nil || json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), &seen) != nil || seen.Record == "" || len(seen.Digests) == 0 {
		return sight{}, refuse(http.StatusBadRequest, `the body must name the update that you saw: {"record": NAME, "digests": [DIGEST]}`)
	}
	return seen, nil
}

func carryOut(ctx context.Context, actor action.Actor, s plan.Situation, seen sight, wish verb) error {
	only := s.History.Where(func(u *v1alpha1.ImageUpdate) bool { return u.Name == seen.Record })
	switch {
	case len(only) == 0:
		return action.Refuse("%s has no update %q", s.Key, seen.Record)
	case !slices.Equal(record.Digests(only[0]), seen.Digests):
		return action.Refuse("update %s is for another digest than you saw; look at it again", seen.Record)
	}
	err := objection(s, only[0], actor.By, wish)
	if err != nil {
		return err
	}
	switch wish {
	case approve:
		err = actor.Vote(ctx, only[0], v1alpha1.DecisionApprove)
	case reject:
		err = actor.Vote(ctx, only[0], v1alpha1.DecisionReject)
	case rollBack:
		_, err = actor.Rollback(ctx, only)
	case retry:
		_, err = actor.Retry(ctx, only)
	}
	return err
}

// offered returns what the viewer may do with an update now.
func offered(s plan.Situation, u *v1alpha1.ImageUpdate, v viewer) []verb {
	return slices.DeleteFunc([]verb{reject, approve, retry, rollBack}, func(wish verb) bool {
		return !v.mayAct || objection(s, u, v.voter, wish) != nil
	})
}

// objection says why an action makes no sense as things stand. It is nil if it does.
func objection(s plan.Situation, u *v1alpha1.ImageUpdate, voter string, wish verb) error {
	switch wish {
	case rollBack:
		if u != s.History.Latest() || !s.Shows(u) {
			return action.Refuse("update %s is not the one that the workload has now; look at it again", u.Name)
		}
		return cmp.Or(action.WouldHeed(s.Workload, u), action.MayRollBack(u))
	case retry:
		// A newer block covers the lower tags, so lifting an older one would do nothing.
		if blocking := action.Retriable(s.History); len(blocking) == 0 || blocking[len(blocking)-1] != u {
			return action.Refuse("update %s is not the newest that blocks an image; look at it again", u.Name)
		}
		return nil
	}
	if u.Status.Phase == v1alpha1.PhasePending && (s.Settings.Gates.Approvals() == 0 || record.IsRollback(u)) {
		return action.Refuse("update %s needs no approval", u.Name)
	}
	return action.MayVote(u, voter, s.Now)
}
