package ui

import (
	"bytes"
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
	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
)

// actionKind is the last part of an action's path.
type actionKind string

const (
	actionApprove  actionKind = "approve"
	actionReject   actionKind = "reject"
	actionRollback actionKind = "rollback"
	actionRetry    actionKind = "retry"
)

const (
	maxBodyBytes = 64 << 10
	// requestTimeout limits a request to the API server or a registry.
	requestTimeout = 20 * time.Second
)

// actionRequest names the update as the person saw it.
type actionRequest struct {
	Record  string   `json:"record"`
	Digests []string `json:"digests"`
}

type actionResponse struct {
	Action actionKind `json:"action"`
	Record string     `json:"record"`
	By     string     `json:"by"`
}

func (p *Page) handleAction(r *http.Request, action actionKind) (actionResponse, error) {
	v := p.viewer(r)
	if !v.mayAct {
		return actionResponse{}, httpErrorf(http.StatusForbidden, "the page is read-only: %s", p.options.ReadOnly)
	}
	request, err := readActionRequest(r)
	if err != nil {
		return actionResponse{}, err
	}
	w, err := p.requestedWorkload(r)
	if err != nil {
		return actionResponse{}, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	switch err := performAction(ctx, client.Actor{Records: p.options.Records, By: v.voter}, w, request, action); {
	case errors.Is(err, update.ErrRefused), apierrors.IsNotFound(err), apierrors.IsConflict(err):
		return actionResponse{}, httpErrorf(http.StatusConflict, "%v", err)
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err):
		return actionResponse{}, httpErrorf(http.StatusForbidden, "%v", err)
	case err != nil:
		return actionResponse{}, err
	}
	fields := logrus.Fields{"workload": w.Key.String(), "record": request.Record, "action": action, "by": v.voter}
	p.options.Log.WithFields(fields).Info("action on the web page")
	return actionResponse{action, request.Record, v.voter}, nil
}

func readActionRequest(r *http.Request) (actionRequest, error) {
	// A form cannot send this type, and a script on another site would need a CORS preflight, which is never granted.
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		return actionRequest{}, httpErrorf(http.StatusUnsupportedMediaType, "the Content-Type must be application/json")
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes+1))
	if len(body) > maxBodyBytes {
		return actionRequest{}, httpErrorf(http.StatusRequestEntityTooLarge, "the body is larger than %d bytes", maxBodyBytes)
	}
	var request actionRequest
	if err != nil || json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), &request) != nil || request.Record == "" || len(request.Digests) == 0 {
		return actionRequest{}, httpErrorf(http.StatusBadRequest, `the body must name the update that you saw: {"record": NAME, "digests": [DIGEST]}`)
	}
	return request, nil
}

func performAction(ctx context.Context, actor client.Actor, w *client.Workload, request actionRequest, action actionKind) error {
	u := w.Update(request.Record)
	switch {
	case u == nil:
		return update.Refuse("%s has no update %q", w.Key, request.Record)
	case !slices.Equal(u.Digests(), request.Digests):
		return update.Refuse("update %s is for another digest than you saw; look at it again", u.Name)
	}
	err := checkAction(w, u, actor.By, action)
	if err != nil {
		return err
	}
	switch action {
	case actionApprove:
		err = actor.Vote(ctx, u, v1alpha1.DecisionApprove)
	case actionReject:
		err = actor.Vote(ctx, u, v1alpha1.DecisionReject)
	case actionRollback:
		err = actor.Rollback(ctx, w.State, u)
	case actionRetry:
		_, err = actor.Retry(ctx, w.State, []*update.Update{u})
	}
	return err
}

// availableActions returns what the viewer may do with an update now.
func availableActions(w *client.Workload, u *update.Update, v viewer) []actionKind {
	return slices.DeleteFunc([]actionKind{actionReject, actionApprove, actionRetry, actionRollback}, func(action actionKind) bool {
		return !v.mayAct || checkAction(w, u, v.voter, action) != nil
	})
}

// checkAction returns why an action is not possible now, or nil if it is. It decides both the buttons and the requests.
func checkAction(w *client.Workload, u *update.Update, voter string, action actionKind) error {
	switch action {
	case actionRollback:
		return checkRollback(w, u)
	case actionRetry:
		return checkRetry(w, u)
	}
	needsVotes := w.Settings.Gates.Approvals() > 0 && !u.IsRollback()
	if u.Stage == update.Gated && !needsVotes {
		return update.Refuse("update %s needs no approval", u.Name)
	}
	if action == actionReject {
		return u.CheckVote(voter, v1alpha1.DecisionReject, w.Now)
	}
	return u.CheckVote(voter, v1alpha1.DecisionApprove, w.Now)
}

// checkRollback allows what skeg rollback would do if its --image named this update.
func checkRollback(w *client.Workload, u *update.Update) error {
	if err := w.CheckRollback(u); err != nil {
		return err
	}
	target, err := w.RollbackTarget(func(c *update.Change) bool { return c.Update == u })
	if target != nil && target != u {
		return update.Refuse("the rollback of update %s comes first; look at it again when that is done", target.Name)
	}
	return err
}

// checkRetry allows the retries of skeg retry, except those that would have no effect or would cancel a rollback.
func checkRetry(w *client.Workload, u *update.Update) error {
	if err := w.CheckRetry(u); err != nil {
		return err
	}
	targets := w.RetryTargets(func(c *update.Change) bool { return u.Change(c.Name) != nil })
	switch {
	case !u.HasRecentBlock():
		return update.Refuse("a later update has gone well since update %s, so there is nothing to retry", u.Name)
	case w.AwaitsRollback(u):
		return update.Refuse("update %s is about to be rolled back, and a retry would cancel that", u.Name)
	case targets[len(targets)-1] != u:
		// A newer block also covers the lower tags, so lifting an older one would have no effect.
		return update.Refuse("update %s is not the newest that blocks an image; look at it again", u.Name)
	}
	return nil
}
