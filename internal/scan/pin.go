package scan

import (
	"context"
	"errors"
	"time"

	"skeg.dev/skeg/registry"
)

// maxPinCheckAge is how old an answer on a pin may be at a poll that finds nothing new, so that few polls cost a second request.
const maxPinCheckAge = 10 * time.Minute

// checkPin asks whether the registry still serves the digest that the template names. Some registries, such as Quay,
// delete a manifest when its tag moves, and no replacement pod can pull the image after that.
func (s *search) checkPin(ctx context.Context) {
	pin, since := s.Current.Digest, s.Since
	if pin == "" || s.result.Served == pin {
		return
	}
	if needsFreshAnswer := s.Follow || len(s.Hints) > 0 || s.result.HasCandidate() || len(s.result.PassedOver) > 0; !needsFreshAnswer {
		since = since.Add(-maxPinCheckAge)
	}
	// Any other error proves nothing, and must not hold up the update that would replace the pin.
	_, err := s.Registry.Digest(ctx, s.access, s.repo, string(pin), since)
	s.result.PinMissing = errors.Is(err, registry.ErrNotFound)
	s.result.PinChecked = err == nil || s.result.PinMissing
}
