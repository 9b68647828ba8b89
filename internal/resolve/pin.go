package resolve

import (
	"context"
	"errors"
	"time"

	"skeg.dev/skeg/registry"
)

// maxPinAge is how old an answer on a pin may be at a poll that finds nothing new, so that few polls cost a second request.
const maxPinAge = 10 * time.Minute

// checkPin asks whether the registry still serves the digest that the template names. Some registries, such as Quay,
// delete a manifest when its tag moves, and no replacement pod can pull the image after that.
func (s *search) checkPin(ctx context.Context) {
	pin, since := s.Current.Digest, s.Since
	if pin == "" || s.found.Served == pin {
		return
	}
	if hasNews := s.Follow || len(s.Hints) > 0 || s.found.HasCandidate() || len(s.found.Passed) > 0; !hasNews {
		since = since.Add(-maxPinAge)
	}
	// Any other error proves nothing, and must not hold up the update that would replace the pin.
	_, err := s.Registry.Digest(ctx, s.Access, s.repo, string(pin), since)
	s.found.PinMissing = errors.Is(err, registry.ErrNotFound)
	s.found.PinChecked = err == nil || s.found.PinMissing
}
