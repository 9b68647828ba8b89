package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
)

// rollBackImage is skeg rollback --image REPO:TAG for one workload. It blocks the image first, so that it
// stays blocked even if the rollback is refused. It fails unless each container that has the image will go back.
func (o *rollbackOptions) rollBackImage(ctx context.Context, s *session, w *client.Workload) (string, error) {
	request := o.blockRequest(ctx, s, w)
	request.Meaning = update.ImageToLeave
	if o.toText != "" {
		request.Meaning = update.TemplateImage
	}
	blocked, err := s.block(ctx, w, request)
	// A role from the first release may request a rollback, but may not create a block. Go on without the block,
	// unless the image is only pending, since nothing else would stop that update.
	if apierrors.IsForbidden(err) && (len(w.ImagesMatching(request)) > 0 || !o.isPending(w)) {
		blocked, o.blockErr = "not blocked by name, since you may not create ImageUpdates", err
	} else if err != nil {
		return "", err
	}
	// The daemon may have deployed the image between the first read and the block.
	if w, err = o.reread(ctx, s, w); err != nil {
		return "", fmt.Errorf("%s, but cannot tell whether the workload has it: %w", blocked, err)
	}
	affected := w.ImagesMatching(request)
	switch u := o.deliveringUpdate(w); {
	case u != nil:
		return "", update.Refuse("%s, but update %s to it has begun and may still arrive; run this again when it has ended", blocked, u.Name)
	case len(affected) == 0:
		return blocked, nil
	}
	done, err := o.rollBackContainers(ctx, s, w, o.awaitExistingRequests(w, affected))
	switch {
	case err != nil:
		return "", fmt.Errorf("%s, but the workload still has it: %w", strings.Join(append([]string{blocked}, done...), "; "), err)
	case done == nil:
		return blocked + "; a rollback is due already", nil
	}
	return strings.Join(done, "; "), nil
}

// reread returns the workload with what this command has just added to its records. A dry run adds nothing.
func (o *rollbackOptions) reread(ctx context.Context, s *session, w *client.Workload) (*client.Workload, error) {
	if o.dryRun {
		return w, nil
	}
	return s.Get(ctx, w.Key)
}

// isPending reports whether an update to the image that --image names is waiting.
func (o *rollbackOptions) isPending(w *client.Workload) bool {
	return slices.ContainsFunc(w.Pending(), func(u *update.Update) bool { return u.AnyChange(o.selectsChange) })
}

// awaitExistingRequests has the command wait for the rollbacks that someone has requested already, and returns the
// containers that still need a request. An automatic rollback does not count, since it is called off if the pods
// become ready.
func (o *rollbackOptions) awaitExistingRequests(w *client.Workload, images []*update.ImageState) (containers []string) {
	for _, img := range images {
		if u := w.DueRequest(img); u != nil && o.toText == "" {
			o.await(w, u, img.Name)
		} else {
			containers = append(containers, img.Name)
		}
	}
	return containers
}

// rollBackContainers stores as many requests as it takes, since the containers may have got their image from different updates.
func (o *rollbackOptions) rollBackContainers(ctx context.Context, s *session, w *client.Workload, containers []string) (done []string, err error) {
	for len(containers) > 0 {
		if done != nil {
			if w, err = o.reread(ctx, s, w); err != nil {
				return done, err
			}
		}
		selected := func(c *update.Change) bool { return c.InPlace && slices.Contains(containers, c.Name) }
		// A container that an earlier rollback has restored can go further back only while that is the last update.
		canUndo := func(u *update.Update) bool { return u.AnyChange(selected) && (!u.IsRollback() || u == w.Latest) }
		if o.toText == "" && !slices.ContainsFunc(w.Updates, canUndo) {
			return done, update.Refuse("Skeg has no update of container %s to undo; name a version with --to", strings.Join(containers, ", "))
		}
		text, err := o.rollBack(ctx, s, w, selected)
		if err != nil {
			return done, err
		}
		done = append(done, text)
		rest := slices.DeleteFunc(slices.Clone(containers), func(name string) bool { return o.awaits(w, name) })
		switch {
		case o.toText != "":
			return done, nil // The person has chosen the containers too.
		case len(rest) == len(containers):
			return done, update.Refuse("no earlier good image of %s is on record; name one with --to", strings.Join(rest, ", "))
		}
		containers = rest
	}
	return done, nil
}
