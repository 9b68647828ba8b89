package update

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
)

// Upstreams has one entry for each workload in the after setting. If there are none, every image passes.
type Upstreams []Upstream

// Promotable is a follower's image, as it is looked for in an upstream.
type Promotable struct {
	Repository image.Repository
	Version
	// OtherDigests are digests under which an upstream's pods report the same image.
	OtherDigests []image.Digest
	// Moving is true if the tag is meant to move, so that it says nothing about the version.
	Moving bool
}

// NewPromotable describes a version that a container with this rule and current image could move to.
func NewPromotable(rule policy.Rule, current image.Reference, version Version) Promotable {
	isFollowed := rule.FollowsDigest() && version.Tag == current.EffectiveTag()
	return Promotable{Repository: current.Repository, Version: version, Moving: isFollowed || IsMovingName(version.Tag)}
}

// Promotion says whether an image may go ahead in a follower. It may if its Stability is Stable.
type Promotion struct {
	Stability Stability
	// Problem is true if an upstream cannot pass any image now. Stability is then Untried, unless it is Refused.
	Problem bool
	// Deployed is true if a Refused image had reached the upstream's pod template.
	Deployed bool
	// Message says what is missing.
	Message string
	// Until is when the image will pass if all goes well. It may be zero.
	Until time.Time
}

// Check returns the least favourable answer among the upstreams.
func (us Upstreams) Check(p Promotable) Promotion {
	worst := Promotion{Stability: Stable}
	for _, u := range us {
		worst = worst.and(u.check(p))
	}
	return worst
}

// and combines two answers that must both allow a promotion.
func (p Promotion) and(other Promotion) Promotion {
	switch {
	case p.Stability == Refused:
		return p
	case other.Stability == Refused:
		return other
	case p.Problem:
		return p
	case other.Problem, other.Stability < p.Stability:
		return other
	case other.Stability == p.Stability && !p.Until.IsZero() && (other.Until.IsZero() || other.Until.After(p.Until)):
		return other // That one takes longer.
	}
	return p
}

func (p Promotion) hold(now time.Time) policy.Hold {
	hold := policy.Hold{Reason: policy.ReasonAwaitingUpstream, Message: p.Message}
	if p.Until.After(now) {
		hold.Until = p.Until
	}
	return hold
}

// lacksRepository reports whether no image of this repository is known in the upstream. It ignores the registry's
// host, since the same repository is often served by one registry for each cluster.
func (u Upstream) lacksRepository(repository image.Repository) bool {
	isSame := func(other image.Repository) bool { return other.Path() == repository.Path() }
	hadIt := slices.ContainsFunc(u.Images, func(i UpstreamImage) bool { return isSame(i.Repository) })
	return !hadIt && !slices.ContainsFunc(u.Repositories, isSame)
}

// Corresponds reports whether one of the upstream's images plays the part that this repository has in a follower.
func (u Upstream) Corresponds(i UpstreamImage, repository image.Repository) bool {
	return i.Repository.Path() == repository.Path() || i.Main && u.lacksRepository(repository)
}

func (u Upstream) check(p Promotable) Promotion {
	found, byTag := UpstreamImage{}, !p.Moving && u.lacksRepository(p.Repository)
	for index, i := range u.Images {
		sameDigest := i.Digest == p.Digest || slices.Contains(p.OtherDigests, i.Digest)
		// If a tag was pushed twice, only its last image counts. A failure
		// counts in any container, such as one that migrates a database.
		isLastPush := !slices.ContainsFunc(u.Images[:index], func(newer UpstreamImage) bool { return newer.Container == i.Container && newer.Tag == i.Tag })
		sameVersion := byTag && i.Tag == p.Tag && isLastPush && (i.Main || i.Stability == Refused)
		if sameVersion && !sameDigest && i.Stability == Stable && len(u.Repositories) == 0 {
			i.Stability, i.Why = OnTrial, "cannot be matched by its tag until a pod shows which images the upstream has"
		}
		if (sameDigest || sameVersion) && (found.Why == "" || i.Stability > found.Stability) {
			found = i
		}
	}
	if found.Why == "" && slices.Contains(u.OnceStable, p.Digest) {
		found = UpstreamImage{Stability: Stable, Why: "was stable"}
	}
	if u.Problem != "" && found.Stability != Refused {
		return Promotion{Problem: true, Message: u.describeProblem()}
	}
	name := p.Tag
	if p.Moving {
		name = Short(p.Tag, p.Digest)
	}
	promotion := Promotion{Stability: found.Stability, Deployed: found.Deployed, Until: found.Until}
	promotion.Message = fmt.Sprintf("in %s, %s %s", u.Name, name, cmp.Or(found.Why, u.describeAbsence(p, byTag)))
	return promotion
}

func (u Upstream) describeProblem() string { return "upstream " + u.Name + " " + u.Problem }

// describeAbsence completes a sentence that begins with an image that the upstream does not have.
func (u Upstream) describeAbsence(p Promotable, byTag bool) string {
	sameTag := func(i UpstreamImage) bool { return i.Tag == p.Tag && i.Repository.Path() == p.Repository.Path() }
	switch {
	case !p.Moving && slices.ContainsFunc(u.Images, sameTag):
		return "is another build, with another digest"
	case !byTag && u.lacksRepository(p.Repository):
		return "has not run; it has no image of " + p.Repository.Path() + ", and only a version tag can be matched with another repository's"
	case byTag:
		return "has not run yet; it has no image of " + p.Repository.Path() + ", so its own version must reach that tag"
	}
	return "has not run yet"
}

// wentBack says where an upstream runs an image from before the change, as after kubectl rollout undo. It is empty if none does.
// An upstream that has no records leaves no other trace of a rollback.
func (us Upstreams) wentBack(img *ImageState, c *Change) string {
	p := img.promotable(c)
	for _, u := range us {
		if u.OnceStable = nil; u.Problem != "" || u.check(p).Stability != Untried {
			continue
		}
		for _, i := range u.Images {
			isOlder := string(i.Digest) == c.From.Digest || img.Rule.Lower(i.Tag, c.To.Tag)
			if i.InTemplate && u.Corresponds(i, p.Repository) && isOlder {
				return fmt.Sprintf("%s has gone back from %s to %s", u.Name, img.short(c.To), Short(i.Tag, i.Digest))
			}
		}
	}
	return ""
}

func (img *ImageState) promotable(c *Change) Promotable {
	p := NewPromotable(img.Rule, img.Spec, c.target())
	if !c.movesTag() {
		// The tag was a new one when the change was made, although the template may have it by now.
		p.Moving = IsMovingName(p.Tag)
	}
	return p
}

// upstreams returns the workload's upstreams. Those that the caller has not given let no image pass.
func (s *State) upstreams() Upstreams {
	after := s.Settings.Gates.After()
	if len(s.Upstreams) == len(after) {
		return s.withPassed(s.Upstreams)
	}
	unread := make(Upstreams, len(after))
	for i, name := range after {
		unread[i] = Upstream{Name: name.String(), Problem: "has not been read", Unread: true}
	}
	return unread
}

// IsFollower reports whether the workload has an after setting.
func (s *State) IsFollower() bool { return len(s.Settings.Gates.After()) > 0 }

// promotionOf checks all of an update's images. A rollback needs no promotion.
func (s *State) promotionOf(u *Update, upstreams Upstreams, results map[string]*Result) Promotion {
	worst := Promotion{Stability: Stable}
	if u.IsRollback() || len(upstreams) == 0 {
		return worst
	}
	for _, c := range u.Changes {
		img := s.Image(c.Name)
		if img == nil {
			return Promotion{Message: s.unmanagedMessage()}
		}
		p := img.promotable(c)
		if result := results[c.Name]; result != nil {
			p.OtherDigests = result.OtherDigests[p.Digest]
		}
		worst = worst.and(upstreams.Check(p))
	}
	return worst
}
