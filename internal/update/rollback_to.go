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

// NewRollbackTo returns the record that asks for a container to go back to a version. The version's digest may be
// unknown. Served is what the container's present tag serves, if that is known.
func (s *State) NewRollbackTo(img *ImageState, to Version, served image.Digest, by string, now time.Time) (*v1alpha1.ImageUpdate, error) {
	if err := s.checkSynced(func(c *Change) bool { return c.Name == img.Name }); err != nil {
		return nil, err
	}
	if c := s.requestedRollback(img); c != nil {
		return nil, Refuse("%s has already asked for a rollback to %s", c.Update.Spec.By, img.short(c.LastGood))
	}
	target := ImageOf(img.Spec.With(to.Tag, ""), to.Digest)
	if problem := img.rollbackProblem(target); problem != "" {
		return nil, Refuse("%s", problem)
	}
	change := v1alpha1.ContainerUpdate{Name: img.Name, From: ImageOf(img.Spec, img.Spec.Digest), To: img.imageToLeave(served), LastGood: target}
	record := s.newBlockRecord([]v1alpha1.ContainerUpdate{change}, by, now)
	record.Spec.Requests = []v1alpha1.Request{{Action: v1alpha1.ActionRollback, By: by, At: storedTime(now)}}
	return record, nil
}

// imageToLeave returns what must be blocked so that a rollback from the template's image stands. A pod
// may report another digest than the registry does, so without the registry's the whole tag is blocked.
func (img *ImageState) imageToLeave(served image.Digest) v1alpha1.Image {
	var digest image.Digest
	switch c := img.Current; {
	case c != nil:
		digest = image.Digest(c.To.Digest)
	case img.Rule.FollowsDigest():
		digest = cmp.Or(img.Spec.Digest, served)
	}
	return ImageOf(img.Spec.With(img.Spec.EffectiveTag(), digest), digest)
}

// EarlierImages returns the images that the container has had, most recent first. Only those with a digest are listed.
func (img *ImageState) EarlierImages() []Version {
	var versions []Version
	for _, c := range slices.Backward(img.Changes) {
		for _, i := range []v1alpha1.Image{c.To, c.From, c.LastGood} {
			if v := versionOf(i); c.Update.Delivered() && v.Digest != "" && img.sameRepository(i) && !slices.Contains(versions, v) {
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
		return img.rollbackProblem(ImageOf(img.Spec.With(v.Tag, ""), v.Digest)) == ""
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
	case len(found) == 0 && err == nil:
		return Version{img.Spec.EffectiveTag(), whole}, nil
	case len(found) == 0:
		return Version{}, Refuse("no image on record has a digest that begins with %s; give the whole digest", digest)
	case slices.ContainsFunc(found, func(v Version) bool { return v.Digest != found[0].Digest }):
		return Version{}, Refuse("several images have a digest that begins with %s; give more of it", digest)
	}
	return found[0], nil
}

// PreviousGood returns the good image before the one that a rollback has restored. It is zero if none is on record.
func (img *ImageState) PreviousGood() Version {
	c := img.Current
	if c == nil || !c.restoresGoodImage() {
		return Version{}
	}
	first := last(img.Changes, func(earlier *Change) bool {
		return earlier.Update.Delivered() && !earlier.Update.IsRollback() && earlier.isTarget(c.To)
	})
	if first == nil {
		return Version{}
	}
	good := img.skipFailed(first.LastGood)
	if img.rollbackProblem(good) != "" {
		return Version{}
	}
	return versionOf(good)
}

// rollbackProblem says why the container must not go back to an image, as far as that is known without the registry.
func (img *ImageState) rollbackProblem(to v1alpha1.Image) string {
	v, current, name := versionOf(to), img.Spec.EffectiveTag(), img.short(to)
	switch block := img.BlockOf(v); {
	case !img.isWellFormed(to):
		return fmt.Sprintf("%q is no image of %s", to.Image, img.Spec.Name)
	case img.isTemplateImage(v):
		return fmt.Sprintf("container %s is at %s already", img.Name, name)
	case block != nil:
		return fmt.Sprintf("%s is blocked: %s; skeg retry lifts that", name, block.BlockCause())
	case img.Rule.Lower(current, v.Tag):
		return fmt.Sprintf("%s is later than %s, and a rollback only goes back", name, current)
	case img.hasRun(v):
		return ""
	case slices.ContainsFunc(img.Changes, func(c *Change) bool { return c.isHeldAs(v) }):
		return name + " is waiting to be deployed, and a rollback must not take it past the gates"
	case !img.Rule.Allows(v.Tag):
		return "allow-tags does not allow " + v.Tag
	case img.ordersByName() && v.Tag != current && !img.Rule.Lower(v.Tag, current):
		return fmt.Sprintf("policy %s cannot tell that %s is earlier than %s, and no record shows that it has run here", img.Rule, name, current)
	}
	return ""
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
	return v.Tag == img.Spec.EffectiveTag() && (v.Digest == "" || v.Digest == img.templateDigest())
}

// templateDigest returns the digest of the template's image, as a record, a pin or the ready pods show it. It may be unknown.
func (img *ImageState) templateDigest() image.Digest {
	switch {
	case img.Current != nil:
		return image.Digest(img.Current.To.Digest)
	case img.Spec.Digest == "" && img.Running.Image == img.Spec.String():
		return image.Digest(img.Running.Digest)
	}
	return img.Spec.Digest
}

// isHeldAs reports whether the change waits to deploy this version.
func (c *Change) isHeldAs(v Version) bool {
	sameTag := v.Digest == "" && c.To.Tag == v.Tag
	return c.Update.isPending() && !c.Update.IsRollback() && (sameTag || c.To.Digest == string(v.Digest))
}

// openRequest returns the container's manual block whose request for a rollback has not been closed, or nil.
func (img *ImageState) openRequest() *Change {
	return last(img.manualBlocks, func(c *Change) bool { return c.RollbackRequested && c.Update.condition(conditionRequestClosed) == nil })
}

// requestedRollback returns the manual block whose rollback is due, or nil.
func (s *State) requestedRollback(img *ImageState) *Change {
	if c := img.openRequest(); c != nil && !s.triedRollback(c) && img.requestProblem(c) == "" {
		return c
	}
	return nil
}

// requestProblem says why a request cannot be carried out as things stand.
func (img *ImageState) requestProblem(c *Change) string {
	isUnchanged := img.Spec.String() == c.From.Image
	// An automatic rollback may have come first. The person still wants their own choice.
	wasRolledBack := img.Current != nil && img.Current.Update.IsRollback() && img.Current.From.Image == c.From.Image
	if !isUnchanged && !wasRolledBack {
		return fmt.Sprintf("the image changed to %s before the rollback began", img.Spec)
	}
	return img.rollbackProblem(c.LastGood)
}

// closeRequests notes on each request for a rollback that it has had its effect, or why it cannot have one. Without
// that, it could come due again once the rollback's record is pruned, or once the registry gets the tag.
func (d *decision) closeRequests() {
	for _, img := range d.Tracked() {
		c := img.openRequest()
		if c == nil {
			continue
		}
		reason, message := d.requestOutcome(img, c)
		if reason == "" {
			continue
		}
		d.edit(c.Update, func(record *v1alpha1.ImageUpdate) {
			setCondition(record, conditionRequestClosed, reason, message, d.now)
			if reason == reasonRollbackImpossible {
				d.addNotice(record, EventWarning, reason, message)
			}
		})
	}
}

// requestOutcome returns why a request is over. The reason is empty while it is not.
func (d *decision) requestOutcome(img *ImageState, c *Change) (reason, message string) {
	undo := d.RollbackOf(c.Update)
	switch {
	case d.triedRollback(c):
		return ReasonRolledBack, "see update " + undo.Name
	case undo != nil && (undo.Stage == Delivering || undo.AwaitsSync()):
		return "", ""
	}
	problem := img.requestProblem(c)
	if result := d.results[img.Name]; problem == "" && result != nil {
		problem = result.RestoreRefusal
	}
	if problem == "" {
		return "", ""
	}
	d.needLiveRead()
	if img.Current != nil && img.Current.Update.IsRollback() && img.isTemplateImage(versionOf(c.LastGood)) {
		return ReasonRolledBack, "see update " + img.Current.Update.Name
	}
	return reasonRollbackImpossible, fmt.Sprintf("cannot roll back %s to %s: %s", img.Name, img.short(c.LastGood), problem)
}

// RollbackRefusal says why the daemon has refused this record's request. Such a record blocks nothing. It is empty otherwise.
func (u *Update) RollbackRefusal() string {
	if closed := u.condition(conditionRequestClosed); closed != nil && closed.Reason == reasonRollbackImpossible {
		return closed.Message
	}
	return ""
}

// restoreCheck returns what the registry must show about a version that a person has chosen.
func (img *ImageState) restoreCheck(v Version) *RestoreCheck {
	check := &RestoreCheck{HasRun: img.hasRun(v), IsLower: img.Rule.Lower(v.Tag, img.Spec.EffectiveTag())}
	for _, c := range img.Changes {
		if c.Update.isPending() && !c.Update.IsRollback() {
			check.Pending = append(check.Pending, image.Digest(c.To.Digest))
		}
	}
	return check
}

// chosenImage returns a person's choice in the form that the template should get. A tag that is followed stays, since
// the container would otherwise never see its next push. Under force, only a name without a digit is taken to be such a tag.
func (img *ImageState) chosenImage(to v1alpha1.Image, digest image.Digest) v1alpha1.Image {
	owned, tag := img.withoutTemporaryPin(), to.Tag
	isMoving := !img.Rule.ChoosesTags() || !strings.ContainsAny(owned.EffectiveTag(), "0123456789")
	if img.Rule.FollowsDigest() && isMoving {
		tag = owned.EffectiveTag()
	}
	if owned.Digest == "" {
		return ImageOf(owned.With(tag, ""), digest)
	}
	return ImageOf(owned.With(tag, digest), digest)
}
