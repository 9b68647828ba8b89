package cli

import (
	"context"
	"slices"
	"strings"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
)

// versionArgument is the value of --to. It has a tag, a digest or both.
type versionArgument struct {
	// repository is empty unless the value was a whole image reference.
	repository image.Repository
	// digest may be only the start of one, as skeg history shows it.
	tag, digest string
}

func parseVersionArgument(text string) (versionArgument, error) {
	text = strings.TrimSpace(text)
	tag, digest, _ := strings.Cut(strings.TrimPrefix(text, ":"), "@")
	if strings.HasPrefix(strings.ToLower(text), "sha256:") {
		tag, digest = "", text
	}
	v := versionArgument{tag: tag, digest: strings.ToLower(digest)}
	if strings.ContainsAny(tag, ":/") {
		ref, err := image.Parse(tag)
		if err != nil {
			return v, &exitError{exitUsage, err}
		}
		v.repository, v.tag = ref.Repository, ref.Tag
	}
	isHex := strings.Trim(strings.TrimPrefix(v.digest, "sha256:"), "0123456789abcdef") == "" && v.digest != "sha256:"
	if isHex && (image.ValidTag(v.tag) || v.tag == "" && v.digest != "") {
		return v, nil
	}
	return v, exitErrorf(exitUsage, "--to %q is no version; want TAG, TAG@DIGEST or DIGEST", text)
}

// choose returns the containers that --to is for, each with that version.
// Containers of one repository go back together, as an init container and its application must.
func (o *rollbackOptions) choose(w *client.Workload) (choices []update.RollbackChoice, err error) {
	images := slices.DeleteFunc(o.selectedImages(w), func(img *update.ImageState) bool {
		isOtherRepository := o.to.repository != "" && img.Spec.Repository != o.to.repository
		return isOtherRepository || o.container != "" && img.Name != strings.TrimSpace(o.container)
	})
	switch {
	case w.Invalid != nil:
		return nil, w.CheckRollbackTo(update.RollbackChoice{})
	case len(images) == 0:
		return nil, exitErrorf(exitNoMatch, "it has no such container or image with a policy; those with one are %s", containerNames(w.Images))
	case hasSeveralRepositories(images):
		return nil, exitErrorf(exitUsage, "say with --container which of %s is to go back", containerNames(images))
	}
	for _, img := range images {
		to, err := img.FindVersion(o.to.tag, o.to.digest)
		if err != nil {
			return nil, err
		}
		choices = append(choices, update.RollbackChoice{Container: img.Name, To: to})
	}
	return choices, nil
}

func hasSeveralRepositories(images []*update.ImageState) bool {
	return slices.ContainsFunc(images, func(img *update.ImageState) bool { return img.Spec.Repository != images[0].Spec.Repository })
}

func containerNames(images []*update.ImageState) string {
	names := make([]string, len(images))
	for i, img := range images {
		names[i] = img.Name
	}
	return strings.Join(names, ", ")
}

func (o *rollbackOptions) rollBackTo(
	ctx context.Context, s *session, actor client.Actor, w *client.Workload, choices []update.RollbackChoice,
) (string, error) {
	if err := s.PrepareRollback(ctx, w, choices); err != nil {
		return "", err
	}
	u, err := actor.RollbackTo(ctx, w.State, choices)
	if err != nil {
		return "", err
	}
	var good, blocked, containers []string
	for i, c := range u.Changes {
		good, blocked = appendNew(good, update.Short(choices[i].To.Tag, choices[i].To.Digest)), appendNew(blocked, c.BlockedImage())
		containers = append(containers, c.Name)
	}
	o.await(w, u, containers...)
	return describeRollback(good, blocked), nil
}
