package scan

import (
	"context"
	"slices"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
)

// restore finds the name under which the registry still serves the last good image.
func (s *search) restore(ctx context.Context) error {
	if s.Restore == (update.Version{}) {
		return nil
	}
	if err := s.findRestore(ctx); err != nil || s.RestoreCheck == nil {
		return err
	}
	refusal, err := s.checkChosen(ctx)
	if refusal != "" {
		s.result.Restore, s.result.RestoreRefusal = nil, refusal
	}
	return err
}

// checkChosen returns why the image that a person has named must not be deployed, if there is a reason.
func (s *search) checkChosen(ctx context.Context) (refusal string, err error) {
	if s.result.Restore == nil {
		return "the registry does not have it", nil
	}
	version, check := update.Version{Tag: s.Restore.Tag, Digest: s.result.Restore.Digest}, s.RestoreCheck
	candidate, rejected, err := s.examine(ctx, version)
	switch {
	case err != nil:
		return "", err
	case candidate == nil:
		return "it is " + rejected.reason, nil
	case check.HasRun:
		return "", nil
	case slices.Contains(check.Pending, version.Digest):
		return "it is waiting to be deployed, and a rollback must not take it past the gates", nil
	case candidate.SignatureError != "":
		return "it has not run here, and its signature is not valid: " + candidate.SignatureError, nil
	case check.IsLower && s.result.Restore.TagServesIt:
		return "", nil
	}
	return s.checkBuiltEarlier(ctx, version.Digest)
}

// checkBuiltEarlier refuses an image that is known to be newer than the running one.
func (s *search) checkBuiltEarlier(ctx context.Context, digest image.Digest) (refusal string, err error) {
	manifest, err := s.manifest(ctx, digest)
	if err != nil {
		return "", err
	}
	running, err := s.running(ctx)
	if policy.IsRealBuildDate(created(running)) && created(manifest).After(created(running)) {
		return "it was built after the running image, and a rollback only goes back", nil
	}
	return "", err
}

func (s *search) findRestore(ctx context.Context) error {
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
		fits, err := s.isRestoreTarget(ctx, digest, byTag)
		if fits {
			s.result.Restore = &update.Restore{Digest: digest, TagServesIt: byTag}
		}
		if fits || err != nil {
			return err
		}
	}
	return nil
}

// isRestoreTarget reports whether the digest is the last good image, for every node that needs it.
func (s *search) isRestoreTarget(ctx context.Context, digest image.Digest, byTag bool) (bool, error) {
	wanted := s.Restore.Digest
	if byTag && (wanted == "" || wanted == digest) {
		return true, nil
	}
	manifest, err := s.manifest(ctx, digest)
	if err != nil {
		return false, err
	}
	if digest != wanted {
		if included, err := s.hasBuildOrConfig(ctx, manifest, wanted); !included {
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
