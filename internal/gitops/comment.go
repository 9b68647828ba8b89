package gitops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/forge"
	"skeg.dev/skeg/internal/notify"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// commentReceiver is stored in a notice until it has been posted on the update's pull request.
const commentReceiver = "pull-request"

const (
	// commentTimeout is less than the minute after which a notice is sent again.
	commentTimeout = 50 * time.Second
	maxCommentAge  = 24 * time.Hour
)

// commenter adds the pull request to the receivers of a verdict, so that a restart loses no comment either.
type commenter struct {
	notify.Sender
	ctx    context.Context
	writer *Writer
}

// WithComments returns a sender that also posts the pods' verdicts on pull requests, until the context ends.
func (w *Writer) WithComments(ctx context.Context, sender notify.Sender) notify.Sender {
	return commenter{sender, ctx, w}
}

func (c commenter) Receivers(n notify.Notice) []string {
	isOutcome := n.Event == string(v1alpha1.PhaseApplied) || n.Event == string(update.EventCompletedLate)
	if n.WriteBack.PullRequest != 0 && n.Reason != update.ReasonWriteBackFailed && (isOutcome || n.Level != update.LevelInfo) {
		return append(slices.Clone(c.Sender.Receivers(n)), commentReceiver)
	}
	return c.Sender.Receivers(n)
}

func (c commenter) Send(receiver string, n notify.Notice, done func()) {
	if receiver != commentReceiver {
		c.Sender.Send(receiver, n, done)
		return
	}
	go func() {
		err := classify(c.writer.comment(c.ctx, n))
		if err != nil {
			c.writer.Log.WithField("record", n.Record).WithError(err).Warn("the result could not be posted on the pull request")
		}
		if err == nil || deliver.IsRefused(err) || time.Since(n.Time) > maxCommentAge {
			done()
		}
	}()
}

func (w *Writer) comment(ctx context.Context, n notify.Notice) error {
	ctx, cancel := context.WithTimeout(ctx, commentTimeout)
	defer cancel()
	workload := w.Workloads.Workload(kubernetes.Key{Kind: rollout.Kind(n.Kind), Namespace: n.Namespace, Name: n.Name})
	if workload == nil {
		return deliver.Refused(errors.New("the workload is gone"))
	} else if workload.Invalid != nil {
		return workload.Invalid
	}
	images := map[string]image.Reference{}
	for _, container := range workload.Containers {
		images[container.Name] = container.Image
	}
	t, err := w.targetOf(ctx, workload, images)
	if err != nil {
		return err
	}
	remote, err := t.open()
	if err != nil {
		return err
	}
	defer remote.Close()
	host, err := forge.Open(ctx, remote, t.forge, t.forgeURL)
	if err != nil {
		return err
	}
	request, err := host.Get(ctx, n.WriteBack.PullRequest)
	if err != nil {
		return err
	}
	// Others may edit the number in the record, so comment only on a request whose marker names this record.
	idPrefix := n.Namespace + "/" + n.Record + "/"
	if !hasMarker(request.Body, proposedMarker, idPrefix) && !hasMarker(request.Body, withdrawnMarker, idPrefix) {
		return nil
	}
	return host.Comment(ctx, request.Number, n.ID, w.commentText(n))
}

// commentText leaves out the container's log, since more people may read the request than the cluster.
func (w *Writer) commentText(n notify.Notice) string {
	text := fmt.Sprintf("**%s**: %s\n\n%s\n", n.Headline, forge.Code(n.Namespace+"/"+n.Name+w.inCluster()), forge.Code(n.Detail))
	if n.Next != "" {
		text += "\nNext: " + forge.Code(n.Next) + "\n"
	}
	return text
}
