package ui

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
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
	actionApprove    actionKind = "approve"
	actionReject     actionKind = "reject"
	actionRollback   actionKind = "rollback"
	actionRetry      actionKind = "retry"
	actionUnblock    actionKind = "unblock"
	actionRollbackTo actionKind = "rollback-to"
)

func actionKinds() []actionKind {
	return []actionKind{actionApprove, actionReject, actionRollback, actionRetry, actionUnblock, actionRollbackTo}
}

const (
	maxBodyBytes = 64 << 10
	// requestTimeout limits a request to the API server or a registry.
	requestTimeout = 20 * time.Second
)

// actionRequest names what the person saw.
type actionRequest struct {
	// Record and Digests are for every action but rollback-to, which has From and To instead.
	Record  string           `json:"record"`
	Digests []string         `json:"digests"`
	From    []containerImage `json:"from"`
	To      version          `json:"to"`
}

type actionResponse struct {
	Action actionKind `json:"action"`
	Record string     `json:"record"`
	By     string     `json:"by"`
	// Blocked has the images that a rollback to a chosen version has blocked.
	Blocked []string `json:"blocked,omitempty"`
}

// action is one person's request about one workload.
type action struct {
	actionRequest
	kind     actionKind
	voter    string
	workload *client.Workload
}

// readAction returns the request's action, if the viewer may take it and it makes sense as things stand.
func (p *Page) readAction(r *http.Request, kind actionKind) (action, error) {
	if p.options.ReadOnly != "" {
		return action{}, httpErrorf(http.StatusForbidden, "the page is read-only: %s", p.options.ReadOnly)
	}
	request, err := readActionRequest(r, kind)
	if err != nil {
		return action{}, err
	}
	w, err := p.requestedWorkload(r)
	if err != nil {
		return action{}, err
	}
	v := p.viewer(r)
	if denial := v.denial(w.Key.Namespace, kind); denial != "" {
		return action{}, httpErrorf(http.StatusForbidden, "%s", denial)
	}
	a := action{request, kind, v.voter, w}
	if err := a.check(); err != nil {
		return action{}, httpErrorf(http.StatusConflict, "%v", err)
	}
	return a, nil
}

// checkOnly answers as the action would, and stores nothing. An open dialog asks it whether it has gone stale.
// It has a path of its own, since an older replica would ignore a parameter and take the action.
func (p *Page) checkOnly(r *http.Request, kind actionKind) (actionResponse, error) {
	a, err := p.readAction(r, kind)
	return actionResponse{Action: kind, Record: a.Record, By: a.voter}, err
}

func (p *Page) handleAction(r *http.Request, kind actionKind) (actionResponse, error) {
	a, err := p.readAction(r, kind)
	if err != nil {
		return actionResponse{}, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	response, err := p.perform(ctx, a)
	if err != nil {
		return actionResponse{}, p.actionError(ctx, a, err)
	}
	fields := logrus.Fields{"workload": a.workload.Key.String(), "record": response.Record, "action": kind, "by": a.voter}
	p.options.Log.WithFields(fields).Info("action on the web page")
	return response, nil
}

func (p *Page) actionError(ctx context.Context, a action, err error) error {
	switch {
	case errors.Is(err, update.ErrRefused), apierrors.IsNotFound(err), apierrors.IsConflict(err):
		return httpErrorf(http.StatusConflict, "%v", err)
	case apierrors.IsForbidden(err):
		// A role may have been taken away since the last review. Otherwise admission has refused, and its words say why.
		p.permissions.forget()
		if denial := p.permissions.denial(ctx, a.workload.Key.Namespace, a.kind); denial != "" {
			return httpErrorf(http.StatusForbidden, "%s", denial)
		}
		return httpErrorf(http.StatusForbidden, "%v", err)
	case apierrors.IsInvalid(err):
		return httpErrorf(http.StatusForbidden, "%v", err)
	}
	return err
}

func readActionRequest(r *http.Request, kind actionKind) (actionRequest, error) {
	// A form cannot send this type, and a script on another site would need a CORS preflight, which is never granted.
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/json" {
		return actionRequest{}, httpErrorf(http.StatusUnsupportedMediaType, "the Content-Type must be application/json")
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes+1))
	if len(body) > maxBodyBytes {
		return actionRequest{}, httpErrorf(http.StatusRequestEntityTooLarge, "the body is larger than %d bytes", maxBodyBytes)
	}
	var request actionRequest
	if err == nil {
		err = json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), &request)
	}
	isComplete := request.Record != "" && len(request.Digests) > 0
	wanted := `the update that you saw: {"record": NAME, "digests": [DIGEST]}`
	if kind == actionRollbackTo {
		isComplete = len(request.From) > 0 && request.To.Tag != "" && request.To.Digest != ""
		wanted = `the images that you saw and the version to go back to: ` +
			`{"from": [{"container": NAME, "image": IMAGE, "digest": DIGEST}], "to": {"tag": TAG, "digest": DIGEST}}`
	}
	if err != nil || !isComplete {
		return actionRequest{}, httpErrorf(http.StatusBadRequest, "the body must name %s", wanted)
	}
	return request, nil
}

func (p *Page) perform(ctx context.Context, a action) (response actionResponse, err error) {
	actor := client.Actor{Records: p.options.Records, By: a.voter}
	state, u := a.workload.State, a.workload.Update(a.Record)
	response = actionResponse{Action: a.kind, Record: a.Record, By: a.voter}
	switch a.kind {
	case actionApprove:
		err = actor.Vote(ctx, u, v1alpha1.DecisionApprove)
	case actionReject:
		err = actor.Vote(ctx, u, v1alpha1.DecisionReject)
	case actionRollback:
		err = actor.Rollback(ctx, state, u)
	case actionRetry, actionUnblock:
		_, err = actor.Retry(ctx, state, update.RetriesOf(u))
	case actionRollbackTo:
		if u, err = p.rollBackTo(ctx, actor, a); err == nil {
			response.Record, response.Blocked = u.Name, mapSlice(u.Changes, (*update.Change).BlockedImage)
		}
	}
	return response, err
}
