package resolve

import "context"

// checkPin asks whether the registry still has the digest that the template names. Some registries, such as Quay,
// delete a manifest when its tag moves, and no replacement pod can pull the image after that.
func (s *search) checkPin(ctx context.Context) error {
	// A poll that finds nothing new spends no request on this.
	tagIsOnPin := s.found.Served == s.Current.Digest
	hasNews := s.Follow || s.found.HasCandidate() || len(s.found.Passed) > 0 || len(s.found.Warnings) > 0
	if s.Current.Digest == "" || tagIsOnPin || !hasNews {
		return nil
	}
	// An error proves nothing, and must not hold up the update that would replace the pin.
	digest, err := s.digest(ctx, string(s.Current.Digest))
	s.found.PinChecked, s.found.PinMissing = err == nil, err == nil && digest == ""
	return nil
}
