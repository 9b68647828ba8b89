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

// leaveImage is skeg rollback --image REPO:TAG for one workload. It blocks the image first, so that it
// stays blocked even if the rollback is refused. It fails unless each container that has the image will go back.
func (o *rollbackOptions) leaveImage(ctx context.Context, s *session, w *client.Workload) (string, error) {
	blocked, has, err := o.block(ctx, s, w, true)
	// A role from before there were manual blocks allows only rollbacks. One of those cannot stop a pending update.
	if apierrors.IsForbidden(err) && (len(has) > 0 || !o.isPending(w)) {
		blocked, o.blockErr = "not blocked by name, since you may not create ImageUpdates", err
	} else if err != nil {
		return "", err
	}
	if len(has) == 0 {
		return blocked, nil
	}
	done, err := o.rollBackContainers(ctx, s, w, o.withoutRequest(w, has))
	switch {
	case err != nil:
		return "", fmt.Errorf("%s, but the workload still has it: %w", strings.Join(append([]string{blocked}, done...), "; "), err)
	case done == nil:
		return blocked + "; a rollback is due already", nil
	}
	return strings.Join(done, "; "), nil
}

// isPending reports whether an update to the image that --image names is waiting.
func (o *rollbackOptions) isPending(w *client.Workload) bool {
	return slices.ContainsFunc(w.Pending(), func(u *update.Update) bool { return u.AnyChange(o.selectsChange) })
}

// withoutRequest returns the names of the containers whose rollback nobody has asked for, and awaits that of the others.
// An automatic rollback does not count, since it is called off if the pods become ready.
func (o *rollbackOptions) withoutRequest(w *client.Workload, images []*update.ImageState) (containers []string) {
	for _, img := range images {
		if u := w.DueRequest(img); u != nil && o.toText == "" {
			o.await(w, u)
		} else {
			containers = append(containers, img.Name)
		}
	}
	return containers
}

// rollBackContainers stores as many requests as it takes, since the containers may have got their image from different updates.
func (o *rollbackOptions) rollBackContainers(ctx context.Context, s *session, w *client.Workload, containers []string) (done []string, err error) {
	for len(containers) > 0 {
		// The workload has gained a record or a request since it was read.
		if !o.dryRun {
			if w, err = s.Get(ctx, w.Key); err != nil {
				return done, err
			}
		}
		selected := func(c *update.Change) bool { return c.InPlace && slices.Contains(containers, c.Name) }
		if o.toText == "" && !slices.ContainsFunc(w.Updates, func(u *update.Update) bool { return u.AnyChange(selected) }) {
			return done, update.Refuse("Skeg did not deploy that image to container %s; name a version with --to", strings.Join(containers, ", "))
		}
		text, goBack, err := o.rollBack(ctx, s, w, selected)
		if err != nil {
			return done, err
		}
		done = append(done, text)
		rest := slices.DeleteFunc(slices.Clone(containers), func(name string) bool { return slices.Contains(goBack, name) })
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
