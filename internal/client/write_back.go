package client

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/gitops"
	"skeg.dev/skeg/internal/imageyaml"
	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

const previewTimeout = 90 * time.Second

// PreviewWriteBack finds the value that a container's updates change, with the Secrets that the caller may
// read. Under Git it adds the diff of an update to the given image, unless that is zero.
func (c *Client) PreviewWriteBack(ctx context.Context, w *Workload, img *update.ImageState, to image.Reference) (deliver.Preview, error) {
	ctx, cancel := context.WithTimeout(ctx, previewTimeout)
	defer cancel()
	container, _ := w.Source.Container(img.Name)
	if w.Settings.WriteBackMethod() == policy.WriteBackHelm {
		return c.Helm.Preview(ctx, w.Source, container)
	}
	var committed []image.Reference
	for _, change := range img.Changes {
		if ref, err := image.Parse(change.To.Image); err == nil && change.Update.AwaitsSync() {
			committed = append(committed, ref)
		}
	}
	return c.Git.Preview(ctx, w.Source, container, to, committed...)
}

// isWriteBackProblem reports whether the daemon would get this error too. A Forbidden error does not count, since the
// daemon may have rights that the caller lacks.
func isWriteBackProblem(err error) bool { return deliver.IsRefused(err) && !apierrors.IsForbidden(err) }

func (c *Client) addWriteBack(ctx context.Context, e *PlanEntry, w *Workload, img *update.ImageState) {
	if e.WriteBack == nil || c.Git == nil {
		return
	}
	var to image.Reference
	if e.WouldDeploy != nil {
		to, _ = image.Parse(e.WouldDeploy.Image)
	}
	preview, err := c.PreviewWriteBack(ctx, w, img, to)
	e.WriteBack.set(preview)
	switch {
	case err == nil:
	case errors.As(err, new(*deliver.WaitError)):
		e.Warnings = append(e.Warnings, sanitize.Line("the write-back would wait: "+err.Error()))
	case isWriteBackProblem(err):
		e.Invalid = sanitize.Line("write-back: " + err.Error())
	default:
		e.Error = sanitize.Line("write-back: " + err.Error())
	}
}

// WriteBack says how and where an update would be written.
type WriteBack struct {
	Method policy.WriteBackMethod `json:"method"`
	deliver.Preview
}

func (w *WriteBack) set(preview deliver.Preview) {
	for _, text := range []*string{&preview.Repository, &preview.Branch, &preview.Release, &preview.Key} {
		*text = sanitize.Line(*text)
	}
	preview.SharedWith, preview.Diff = sanitizeAll(preview.SharedWith), sanitize.Lines(preview.Diff)
	w.Preview = preview
}

// CheckCheckout finds the values that the manifests' updates would change in a local checkout. Dir is the folder that was given.
func CheckCheckout(entries []PlanEntry, tree *imageyaml.Tree, dir string) {
	for i := range entries {
		e := &entries[i]
		if e.WriteBack == nil || !e.WriteBack.Method.UsesGit() || e.Invalid != "" {
			continue
		}
		container := e.source.Containers[slices.IndexFunc(e.source.Containers, func(c kubernetes.Container) bool { return sanitize.Line(c.Name) == e.Container })]
		switch key, err := gitops.FindInCheckout(tree, dir, e.source, container); {
		case err == nil:
			e.WriteBack.set(deliver.Preview{Key: key.String()})
		case e.source.Settings.WriteBack.Path == "" && errors.As(err, new(*imageyaml.AmbiguousError)):
			e.Warnings = append(e.Warnings, sanitize.Line("unless the path from Flux or Argo CD settles it: "+err.Error()))
		default:
			e.Invalid = sanitize.Line("write-back: " + err.Error())
		}
	}
}
