package scan

import (
	"context"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
)

// restore finds the name under which the registry still serves the last good image.
func (s *search) restore(ctx context.Context) error {
	if s.Restore == (update.Version{}) {
		return nil
	}
	// Pods may have reported a platform's manifest or the config. The index is better, as it serves every node.
	for _, name := range []string{s.Restore.Tag, string(s.RestoreIndex), string(s.Restore.Digest)} {
		if name == "" {
			continue
		}
		digest, err := s.digest(ctx, name)
		if err != nil {
			return err
		}
		if digest == "" {
			continue
		}
		byTag := name == s.Restore.Tag
		fits, err := s.restores(ctx, digest, byTag)
		if fits {
			s.result.Restore = &update.Restore{Digest: digest, TagServesIt: byTag}
		}
		if fits || err != nil {
			return err
		}
	}
	return nil
}

// restores reports whether the digest is the last good image, for every node that needs it.
func (s *search) restores(ctx context.Context, digest image.Digest, byTag bool) (bool, error) {
	wanted := s.Restore.Digest
	if byTag && (wanted == "" || wanted == digest) {
		return true, nil
	}
	manifest, err := s.manifest(ctx, digest)
	if err != nil {
		return false, err
	}
	if digest != wanted {
		if included, err := s.includes(ctx, manifest, wanted); !included {
			return false, err
		}
	}
	if len(s.Platforms) < 2 {
		return len(manifest.Builds) > 0, nil
	}
	running, err := s.running(ctx)
	_, lacking := s.lackingPlatform(manifest, running)
	return err == nil && !lacking, err
}
