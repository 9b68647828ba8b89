package client

import (
	"context"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/scan"
	"skeg.dev/skeg/internal/update"
)

// incidentTimeout is how long a block or a rollback waits for a registry. Both can do without its answer.
const incidentTimeout = 5 * time.Second

// Served returns the digest of a tag. It is empty if the tag does not exist, or if the registry does not tell the caller.
func (c *Client) Served(ctx context.Context, w *Workload, repository image.Repository, tag string) image.Digest {
	ctx, cancel := context.WithTimeout(ctx, incidentTimeout)
	defer cancel()
	digest, _ := c.Registry.Digest(ctx, w.RegistryAccess(), repository, tag, w.Now)
	return digest
}

// PrepareRollback sets what each container's tag serves, and returns the refusal that the daemon would give. The
// caller may lack the daemon's access to registries and keys, so whatever they cannot see is left to the daemon.
func (c *Client) PrepareRollback(ctx context.Context, w *Workload, choices []update.RollbackChoice) error {
	for i, choice := range choices {
		if err := w.CheckRollbackTo(choice); err != nil {
			return err
		}
		spec := w.Image(choice.Container).Spec
		choices[i].Served = c.Served(ctx, w, spec.Repository, spec.EffectiveTag())
	}
	record, err := w.NewRollbackTo(choices, "", w.Now)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, incidentTimeout)
	defer cancel()
	state := update.Fold(w.Workload, w.History().With(record))
	for _, choice := range choices {
		if choice.Served == "" {
			continue // Some registries answer a caller without access as if no image existed.
		}
		img := state.Image(choice.Container)
		query, _ := state.Query(img, update.Triggers{}, w.Now)
		query.Verify, query.List, query.Eligible = nil, false, nil
		if result, err := c.Resolver.Resolve(ctx, scan.Request{Query: query, Since: w.Now}); err == nil && result.RestoreRefusal != "" {
			return update.Refuse("cannot roll back to %s: %s", img.Short(choice.To), result.RestoreRefusal)
		}
	}
	return nil
}
