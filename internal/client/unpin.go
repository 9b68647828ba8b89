package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/util/retry"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/registry"
)

// Unpin takes the digests off a workload's tracked images, or off those of one repository, and returns the new
// images. Unless force is true, it refuses if the bare tag would give the pods an image that Skeg itself would not.
func (c *Client) Unpin(ctx context.Context, key kubernetes.Key, only image.Repository, force bool) (map[string]image.Reference, error) {
	var bare map[string]image.Reference
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		w, err := c.Get(ctx, key)
		if err != nil {
			return err
		}
		bare = map[string]image.Reference{}
		for _, img := range w.Pinned(only) {
			if !force {
				if err := c.checkUnpin(ctx, w, img); err != nil {
					return err
				}
			}
			bare[img.Name] = img.Spec.With(img.Spec.Tag, "")
		}
		if len(bare) == 0 {
			return update.Refuse("no tracked image has both a tag and a pin")
		}
		_, err = c.Cluster.Patch(ctx, w.Source, kubernetes.Patch{Images: bare, Manager: kubernetes.ManagerCommand})
		return err
	})
	return bare, err
}

// Pinned returns the tracked images that have both a pin and a tag. If only is not empty, they are of that repository.
func (w *Workload) Pinned(only image.Repository) []*update.ImageState {
	return slices.DeleteFunc(slices.Clone(w.Tracked()), func(img *update.ImageState) bool {
		selected := only == "" || img.Spec.Repository == only
		return !selected || img.Spec.Digest == "" || img.Spec.Tag == ""
	})
}

func (c *Client) checkUnpin(ctx context.Context, w *Workload, img *update.ImageState) error {
	served, err := c.Registry.Digest(ctx, w.RegistryAccess(), img.Spec.Repository, img.Spec.Tag, time.Now())
	if err != nil && !errors.Is(err, registry.ErrNotFound) {
		return fmt.Errorf("find the digest of tag %s: %w", img.Spec.Tag, err)
	}
	if err := w.CheckUnpin(img, served, w.Now); err != nil {
		return fmt.Errorf("%w; --force unpins anyway", err)
	}
	return nil
}
