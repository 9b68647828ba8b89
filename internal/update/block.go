package update

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/provider/rollout"
)

// An update that goes badly blocks its own image. A person can also block any image, with a record whose trigger is block.
// Such a record is called a manual block here. It may carry a request to leave the image, which rollback_to.go describes.

// IsBlock reports whether the record is a manual block.
func (u *Update) IsBlock() bool { return u.Spec.Trigger == v1alpha1.TriggerBlock }

// IsPlainBlock reports whether the record is a manual block that asks for no rollback.
func (u *Update) IsPlainBlock() bool { return u.AnyChange((*Change).isPlainBlock) }

func (u *Update) blocksTargetOf(other *Update) bool {
	return u.AnyChange(func(c *Change) bool {
		return other.Change(c.Name) != nil && c.blocksImage(other.Change(c.Name).target())
	})
}

// foldManualBlock sets whether the change, which belongs to a manual block, is in force.
func (c *Change) foldManualBlock(img *ImageState) {
	c.Blocked = !c.retried() && c.Update.RollbackRefusal() == "" && img.sameRepository(c.To)
}

// blocksWholeTag reports whether a manual block holds for any digest that its tag gets.
func (c *Change) blocksWholeTag() bool {
	return c.Update.IsBlock() && namesWholeTag(c.To)
}

func namesWholeTag(i v1alpha1.Image) bool { return !strings.Contains(i.Image, "@") }

// blocksImage reports whether the change's block, if it is in force, is for exactly this image.
func (c *Change) blocksImage(v Version) bool {
	return Block{Version: c.target(), WholeTag: c.blocksWholeTag()}.Matches(v)
}

// block returns a blocked change in the form that a scan takes.
func (c *Change) block() Block {
	why := "update " + c.Update.Name + " " + c.outcome()
	if c.Update.IsBlock() {
		why = c.BlockCause()
	}
	return Block{Version: c.target(), WholeTag: c.blocksWholeTag(), SparesLowerTags: !c.CoversLowerTags(), Why: why}
}

func (img *ImageState) queryBlocks() (blocks []Block) {
	for _, c := range img.Blocks {
		blocks = append(blocks, c.block())
	}
	return blocks
}

// BlockOf returns the newest change that blocks exactly this image, or nil.
func (img *ImageState) BlockOf(v Version) *Change {
	return last(img.Blocks, func(c *Change) bool { return c.blocksImage(v) })
}

// ManualBlockOf returns the newest manual block of this image that is in force, or nil.
func (img *ImageState) ManualBlockOf(v Version) *Change {
	return last(img.Blocks, func(c *Change) bool { return c.Update.IsBlock() && c.blocksImage(v) })
}

// blockOfTemplate returns the manual block of the template's image, or nil.
func (img *ImageState) blockOfTemplate() *Change {
	return img.ManualBlockOf(img.templateVersion())
}

// ImagesMatching returns the containers whose image in the pod template is the one that a request would block.
func (s *State) ImagesMatching(request BlockRequest) []*ImageState {
	return filter(s.Images, func(img *ImageState) bool {
		to, err := s.imageToBlock(img, request)
		if err != nil || img.Spec.Repository != request.Image.Repository {
			return false
		}
		block := Block{Version: VersionOf(to), WholeTag: namesWholeTag(to)}
		if block.Matches(img.templateVersion()) {
			return true
		}
		// If no record and no ready pod shows the digest, a pod that crashes may.
		return img.TemplateDigest() == "" && slices.ContainsFunc(sightings(s.comparablePods(img.Container), img.Name), func(seen rollout.Sighting) bool {
			return block.Matches(Version{Digest: image.DigestOfImageID(seen.ImageID)})
		})
	})
}

func (img *ImageState) templateVersion() Version {
	return Version{img.Spec.EffectiveTag(), img.TemplateDigest()}
}

// Covers reports whether one of the container's blocks also keeps the image of another from being deployed.
func (img *ImageState) Covers(block, other *Change) bool {
	// A block of a whole tag may have no digest to compare.
	isSameTag := other.To.Digest == "" && block.To.Tag == other.To.Tag
	isAbove := block.CoversLowerTags() && img.Rule.Lower(other.To.Tag, block.To.Tag)
	return block.blocksImage(other.target()) || isSameTag || isAbove
}

// wasJustUnblocked reports whether a manual block has been lifted since the container's last update.
func (img *ImageState) wasJustUnblocked() bool {
	return slices.ContainsFunc(img.manualBlocks, func(c *Change) bool {
		return c.retried() && (img.Last == nil || !c.Request.At.Time.Before(img.Last.Update.Status.Rollout.StartedAt.Time))
	})
}

// endBlocked ends the pending updates whose images a person has blocked. It needs no answer from the registry.
func (d *decision) endBlocked() {
	for _, u := range d.uncommitted() {
		for _, c := range u.Changes {
			img := d.Image(c.Name)
			if img == nil {
				continue
			}
			if block := img.ManualBlockOf(c.target()); block != nil {
				d.cancelAndEnd(u, v1alpha1.PhaseSuperseded, ReasonBlocked, img.short(c.To)+" is blocked: "+block.BlockCause())
				break
			}
		}
	}
}

// BlockRequest is an image that a person wants blocked.
type BlockRequest struct {
	// Image has a tag, a digest or both.
	Image image.Reference
	// Served is what its tag serves, if that is known.
	Served image.Digest
	// Meaning says which image is meant if Image names only a tag that the container follows.
	Meaning TagMeaning
}

// TagMeaning says which image a followed tag stands for.
type TagMeaning int

// The values of TagMeaning.
const (
	// ServedImage is the image that the tag serves.
	ServedImage TagMeaning = iota
	// TemplateImage is the image that the container has.
	TemplateImage
	// ImageToLeave is the image that the container has, or the one that it has left if a rollback has restored the present one.
	ImageToLeave
)

// NewBlock returns the record that blocks an image in each container that tracks its repository.
func (s *State) NewBlock(request BlockRequest, by string, now time.Time) (*v1alpha1.ImageUpdate, error) {
	var changes []v1alpha1.ContainerUpdate
	var earlier *Change
	ref := request.Image
	for _, img := range filter(s.Images, func(img *ImageState) bool { return img.Spec.Repository == ref.Repository }) {
		to, err := s.imageToBlock(img, request)
		if err != nil {
			return nil, err
		}
		// A tag that was blocked before its push is blocked again for its digest.
		isSame := func(c *Change) bool {
			return c.isPlainBlock() && c.To.Image == to.Image && (to.Digest == "" || c.To.Digest == to.Digest)
		}
		if same := last(img.Blocks, isSame); same != nil {
			earlier = same
		} else {
			changes = append(changes, v1alpha1.ContainerUpdate{Name: img.Name, From: ImageOf(img.Spec, img.Spec.Digest), To: to})
		}
	}
	switch {
	case changes != nil:
		return s.newBlockRecord(changes, by, now), nil
	case earlier != nil:
		return nil, AlreadyBlockedError{Image: earlier.BlockedImage(), By: earlier.Update.Spec.By}
	}
	return nil, Refuse("no container tracks %s", ref.Name)
}

// AlreadyBlockedError means that there is nothing to add, since someone has made the same block.
type AlreadyBlockedError struct{ Image, By string }

func (e AlreadyBlockedError) Error() string { return e.Image + " is already blocked by " + e.By }

// imageToBlock never returns the whole of a tag that the container follows. That would block its rollback and every fix.
func (s *State) imageToBlock(img *ImageState, request BlockRequest) (v1alpha1.Image, error) {
	ref, digest := request.Image, request.Served
	// Invalid settings hide the policy.
	follows := img.Rule.FollowsDigest() || s.Invalid != nil && IsMovingName(ref.Tag)
	switch pending := img.Pending(); {
	case ref.Digest != "":
		return v1alpha1.Image{Image: img.Spec.With(ref.Tag, ref.Digest).String(), Tag: ref.Tag, Digest: string(ref.Digest)}, nil
	case !follows || ref.Tag != img.Spec.EffectiveTag():
		return ImageOf(img.Spec.With(ref.Tag, ""), digest), nil
	case request.Meaning == ImageToLeave && img.Current != nil && img.Current.restoresGoodImage():
		// The container has gone back already. The person means the image that it left, and not the good one.
		digest = cmp.Or(image.Digest(img.Current.From.Digest), digest)
	case request.Meaning != ServedImage:
		digest = cmp.Or(img.TemplateDigest(), digest)
	case digest == "" && pending != nil && pending.movesTag():
		digest = image.Digest(pending.To.Digest)
	}
	if digest == "" {
		return v1alpha1.Image{}, Refuse("it follows tag %s, and the registry does not tell you which image that is; name it as REPO@DIGEST", ref.Tag)
	}
	return ImageOf(img.Spec.With(ref.Tag, digest), digest), nil
}

// IsMovingName reports whether a tag reads like latest or main, and not like the name of one build.
func IsMovingName(tag string) bool { return !strings.ContainsAny(tag, "0123456789") }

func (s *State) newBlockRecord(changes []v1alpha1.ContainerUpdate, by string, now time.Time) *v1alpha1.ImageUpdate {
	record := s.newRecord(now)
	record.Spec.Trigger, record.Spec.By, record.Spec.Containers = v1alpha1.TriggerBlock, by, changes
	return record
}

// BlockedImage formats what a blocked change blocks.
func (c *Change) BlockedImage() string {
	if c.blocksWholeTag() || !c.Update.IsBlock() && !c.movesTag() {
		return c.To.Tag
	}
	return Short(c.To.Tag, image.Digest(c.To.Digest))
}
