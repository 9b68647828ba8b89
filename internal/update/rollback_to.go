package update

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
)

// A rollback to a version of a person's choice is a manual block of the template's image, with a request for a rollback
// and with that version as its LastGood. No gate holds a rollback, so the daemon checks the version and trusts no part of it.

// RollbackChoice is the version that a person wants one container to go back to.
type RollbackChoice struct {
	Container string
	// To may lack its digest.
	To Version
	// Served is what the container's present tag serves, if that is known.
	Served image.Digest
}

// NewRollbackTo returns the record that asks for containers to go back together.
func (s *State) NewRollbackTo(choices []RollbackChoice, by string, now time.Time) (*v1alpha1.ImageUpdate, error) {
	var changes []v1alpha1.ContainerUpdate
	for _, choice := range choices {
		if err := s.CheckRollbackTo(choice); err != nil {
			return nil, err
		}
		img := s.Image(choice.Container)
		left := img.imageToLeave(choice)
		if left.Digest == "" && (img.Rule.FollowsDigest() || left.Tag == choice.To.Tag) {
			return nil, Refuse("neither a ready pod nor the registry shows which image of tag %s to block; set the image yourself", left.Tag)
		}
		if VersionOf(left) == choice.To {
			return nil, Refuse("%s", img.describeSameImage(left))
		}
		changes = append(changes, v1alpha1.ContainerUpdate{
			Name: img.Name, From: ImageOf(img.Spec, img.Spec.Digest), To: left, LastGood: img.imageOf(choice.To),
		})
	}
	record := s.newBlockRecord(changes, by, now)
	record.Spec.Requests = []v1alpha1.Request{{Action: v1alpha1.ActionRollback, By: by, At: storedTime(now)}}
	return record, nil
}

// CheckRollbackTo returns why a container cannot go back to a version, as far as that is known without the registry.
func (s *State) CheckRollbackTo(choice RollbackChoice) error {
	img := s.Image(choice.Container)
	switch {
	case s.Invalid != nil:
		return Refuse("no version can be checked while the settings are invalid: %v", s.Invalid)
	case img == nil:
		return Refuse("container %q has no policy, so the daemon leaves it alone", choice.Container)
	case img.Spec.EffectiveTag() == "":
		return Refuse("the image of container %s has no tag, so the daemon leaves it alone", img.Name)
	}
	if err := s.checkSynced(func(c *Change) bool { return c.Name == img.Name }); err != nil {
		return err
	}
	if err := s.checkNoChoice(img); err != nil {
		return err
	}
	if problem := img.rollbackProblem(img.imageOf(choice.To)); problem != "" {
		return Refuse("%s", problem)
	}
	return nil
}

func (img *ImageState) imageOf(v Version) v1alpha1.Image {
	return ImageOf(img.Spec.With(v.Tag, ""), v.Digest)
}

// imageToLeave returns what must be blocked so that a rollback from the template's image stands. A version
// that Skeg did not deploy is blocked whole, since its tag may serve another digest by now than the pods have.
func (img *ImageState) imageToLeave(choice RollbackChoice) v1alpha1.Image {
	var digest image.Digest
	switch c := img.Current; {
	case c != nil:
		digest = image.Digest(c.To.Digest)
	case img.Rule.FollowsDigest(), choice.To.Tag == img.Spec.EffectiveTag():
		digest = cmp.Or(img.TemplateDigest(), choice.Served)
	}
	return ImageOf(img.Spec.With(img.Spec.EffectiveTag(), digest), digest)
}

// EarlierImages returns the images that the container has had, most recent first. Only those with a digest are listed.
func (img *ImageState) EarlierImages() []Version {
	var versions []Version
	for _, c := range slices.Backward(img.Changes) {
		for _, i := range []v1alpha1.Image{c.To, c.From, c.LastGood} {
			if v := VersionOf(i); c.Update.Delivered() && v.Digest != "" && img.sameRepository(i) && !slices.Contains(versions, v) {
				versions = append(versions, v)
			}
		}
	}
	return versions
}

// hasRun reports whether the container has had this very image.
func (img *ImageState) hasRun(v Version) bool { return slices.Contains(img.EarlierImages(), v) }

// RollbackChoices returns the earlier images that the container could be asked to go back to.
func (img *ImageState) RollbackChoices() []Version {
	return filter(img.EarlierImages(), func(v Version) bool {
		return img.rollbackProblem(img.imageOf(v)) == ""
	})
}

// FindVersion reads a version as a person names it: a tag, a digest or the start of one, or both with an @ between.
// A tag that the container has had stands for the image that it had then.
func (img *ImageState) FindVersion(tag, digest string) (Version, error) {
	if whole, err := image.ParseDigest(digest); err == nil && tag != "" {
		return Version{tag, whole}, nil
	}
	found := filter(img.EarlierImages(), func(v Version) bool {
		_, hex, _ := strings.Cut(string(v.Digest), ":")
		return (tag == "" || v.Tag == tag) && (strings.HasPrefix(string(v.Digest), digest) || strings.HasPrefix(hex, digest))
	})
	switch whole, err := image.ParseDigest(digest); {
	case digest == "" && len(found) > 0:
		return found[0], nil
	case digest == "":
		return Version{Tag: tag}, nil
	case len(found) == 0 && err == nil && !img.Rule.FollowsDigest():
		return Version{}, Refuse("no image on record has that digest; give its tag too, as TAG@DIGEST")
	case len(found) == 0 && err == nil:
		return Version{img.Spec.EffectiveTag(), whole}, nil
	case len(found) == 0:
		return Version{}, Refuse("no image on record has a digest that begins with %s; give the whole digest", digest)
	case slices.ContainsFunc(found, func(v Version) bool { return v.Digest != found[0].Digest }):
		return Version{}, Refuse("several images have a digest that begins with %s; give more of it", digest)
	}
	return found[0], nil
}

// FurtherRollback returns the choices that take the containers of the last rollback one good version further back, together.
// It returns none, and no error, if the last update is no rollback. It refuses if no selected change can go back,
// or if the person may not know of that rollback.
func (s *State) FurtherRollback(by string, selected func(*Change) bool) ([]RollbackChoice, error) {
	u := s.Latest
	if u == nil || !u.InPlace() || u.mayBeRolledBack() || slices.ContainsFunc(s.Updates, s.isBrokenUpdate) {
		return nil, nil
	}
	var choices []RollbackChoice
	for _, c := range filter(u.Changes, func(c *Change) bool { return c.InPlace }) {
		if good := s.Image(c.Name).goodBefore(c); good != (Version{}) {
			choices = append(choices, RollbackChoice{Container: c.Name, To: good})
		}
	}
	at := u.Status.Summary.To
	switch {
	case !slices.ContainsFunc(choices, func(choice RollbackChoice) bool { return selected(u.Change(choice.Container)) }):
		return nil, Refuse("it has been rolled back to %s, and no earlier good image is on record; name one with --to", at)
	case u.Spec.By == "" && u.Failure() == nil:
		img := s.Image(choices[0].Container)
		return nil, Refuse("it has been rolled back to %s automatically; to go further, add --to %s", at, img.Short(choices[0].To))
	case u.Spec.By != by && u.Stage != Done:
		return nil, Refuse("%s is already rolling it back to %s; to go further, wait for that or name a version with --to", u.Spec.By, at)
	}
	return choices, nil
}

func (s *State) isBrokenUpdate(u *Update) bool { return u.mayBeRolledBack() && s.isBroken(u) }

// goodBefore returns the good image before the one that a rollback has restored. It is zero if none is on record.
func (img *ImageState) goodBefore(restore *Change) Version {
	deployed := last(img.Changes, func(c *Change) bool { return c.Update.Delivered() && !c.Update.IsRollback() && c.isTarget(restore.To) })
	if deployed == nil {
		return Version{}
	}
	good := img.skipFailed(deployed.LastGood)
	if img.rollbackProblem(good) != "" {
		return Version{}
	}
	return VersionOf(good)
}

// rollbackProblem says why the container must not go back to an image, as far as that is known without the registry.
func (img *ImageState) rollbackProblem(to v1alpha1.Image) string {
	v, current, name := VersionOf(to), img.Spec.EffectiveTag(), img.short(to)
	if !img.isWellFormed(to) {
		return fmt.Sprintf("%q is no image of %s", to.Image, img.Spec.Name)
	}
	switch block, hasRun := img.BlockOf(v), img.hasRun(v); {
	case img.isTemplateImage(v):
		return img.describeSameImage(to)
	case block != nil:
		return fmt.Sprintf("%s is blocked: %s; skeg retry lifts that", name, block.BlockCause())
	case img.Rule.Lower(current, v.Tag), !hasRun && img.RuleAfterPush(v.Tag).Lower(current, v.Tag):
		return fmt.Sprintf("%s is later than %s, and a rollback only goes back", name, current)
	case hasRun:
		return ""
	case slices.ContainsFunc(img.waitingChanges(), func(c *Change) bool { return c.leadsTo(v) }):
		return name + " is waiting to be deployed, and a rollback must not take it past the gates"
	case !img.Rule.Allows(v.Tag):
		return "allow-tags does not allow " + v.Tag
	case img.Rule.OrdersByPush() && !img.Rule.Watches(v.Tag):
		return fmt.Sprintf("%s does not match policy %s, and no record shows that it has run here", v.Tag, img.Rule)
	case img.ordersByName() && v.Tag != current && !img.Rule.Lower(v.Tag, current):
		return fmt.Sprintf("policy %s cannot tell that %s is earlier than %s, and no record shows that it has run here", img.Rule, name, current)
	}
	return ""
}

func (img *ImageState) describeSameImage(to v1alpha1.Image) string {
	return fmt.Sprintf("container %s is at %s already", img.Name, img.short(to))
}

// ordersByName reports whether the names of the tags tell which is earlier. If not, only the build dates can.
func (img *ImageState) ordersByName() bool {
	return !img.Rule.FollowsDigest() && !img.Rule.OrdersByPush()
}

func (img *ImageState) isWellFormed(i v1alpha1.Image) bool {
	if _, err := image.ParseDigest(i.Digest); err != nil && i.Digest != "" {
		return false
	}
	return image.ValidTag(i.Tag) && img.sameRepository(i)
}

func (img *ImageState) isTemplateImage(v Version) bool {
	return v.Tag == img.Spec.EffectiveTag() && (v.Digest == "" || v.Digest == img.TemplateDigest())
}

// TemplateDigest returns the digest of the template's image, as a record, a pin or the ready pods show it. It may be unknown.
func (img *ImageState) TemplateDigest() image.Digest {
	switch {
	case img.Current != nil:
		return image.Digest(img.Current.To.Digest)
	case img.Spec.Digest == "" && img.Running.Image == img.Spec.String():
		return image.Digest(img.Running.Digest)
	}
	return img.Spec.Digest
}

// leadsTo reports whether the change is to this version, which may lack its digest.
func (c *Change) leadsTo(v Version) bool {
	if v.Digest == "" {
		return c.To.Tag == v.Tag
	}
	return c.To.Digest == string(v.Digest)
}
