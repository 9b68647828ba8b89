package update

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
)

// A follower's scans choose only among the images that are stable upstream, so the rest of Decide needs to know
// little about upstreams. This file keeps a record for the image that is awaited, and reacts to an upstream's failure.

// upstreamRetryInterval is how soon an upstream is read again after a live read has contradicted the cache.
const upstreamRetryInterval = 15 * time.Second

// AwaitsUpstream reports whether the update is held because its image has not passed upstream.
func (u *Update) AwaitsUpstream() bool {
	return u.Stage == Gated && u.Status.Reason == policy.ReasonAwaitingUpstream
}

// passedUpstream reports whether the update's images were stable upstream at some time.
func (u *Update) passedUpstream() bool { return u.condition(conditionPassedUpstream) != nil }

func (d *decision) promotion(u *Update) Promotion { return d.promotionOf(u, d.upstreams(), d.results) }

// notePromotion marks the record of an update that has passed upstream.
func (d *decision) notePromotion(u *Update, record *v1alpha1.ImageUpdate) {
	if d.IsFollower() && !u.IsRollback() && d.promotion(u).Stability == Stable {
		setCondition(record, conditionPassedUpstream, conditionStable, d.passedMessage(), d.now)
	}
}

func (s *State) passedMessage() string {
	return CleanMessage(fmt.Sprint("the images have been stable in ", s.Settings.Gates.After()))
}

// withPassed adds to the upstreams the pending images that have passed in these same workloads.
func (s *State) withPassed(upstreams Upstreams) Upstreams {
	var passed []image.Digest
	for _, u := range filter(s.Pending(), (*Update).passedUpstream) {
		if u.condition(conditionPassedUpstream).Message != s.passedMessage() {
			continue
		}
		for _, c := range u.Changes {
			passed = append(passed, image.Digest(c.To.Digest))
		}
	}
	upstreams = slices.Clone(upstreams)
	for i := range upstreams {
		upstreams[i].OnceStable = passed
	}
	return upstreams
}

// noteStableOrigin stores that an image which had no soak of its own was stable when this update replaced it.
// Only its pods show that, and a follower may need it after they are gone.
func (d *decision) noteStableOrigin(u *Update, record *v1alpha1.ImageUpdate) {
	images, _ := d.podImages(d.now)
	for _, c := range filter(u.Changes, func(c *Change) bool { return d.Image(c.Name) != nil }) {
		isOnRecord := slices.ContainsFunc(d.Image(c.Name).Changes, func(earlier *Change) bool {
			return earlier.IsStable() && !earlier.note.CrashedLater && earlier.To.Digest == c.From.Digest
		})
		isStable := slices.ContainsFunc(images, func(i UpstreamImage) bool {
			return i.Container == c.Name && i.Version == VersionOf(c.From) && i.Stability == Stable
		})
		if isStable && !isOnRecord {
			editNote(record, c.Name, func(note *changeNote) { note.FromStable = true })
		}
	}
}

// awaitedDraft returns the update to the images that would be the best if they had passed upstream, or nil.
func (d *decision) awaitedDraft() *draft {
	return d.draftFrom(true, func(_ *ImageState, result *Result) *Candidate { return result.Awaiting })
}

// holdAwaited stores the awaited update, so that people can see what the workload waits for.
// It returns false if the other updates have to wait for the next decision.
func (d *decision) holdAwaited() bool {
	draft := d.awaitedDraft()
	if draft == nil {
		return true
	}
	resultsBefore := len(d.results)
	// Storing a record may change a query, whose result is then gone.
	return d.holdForUpstream(draft.Update, d.promotion(draft.Update)) && len(d.results) == resultsBefore
}

func (d *decision) holdForUpstream(u *Update, promotion Promotion) bool {
	held := d.hold(u, promotion.hold(d.now))
	if held && promotion.Problem {
		d.edit(u, func(record *v1alpha1.ImageUpdate) {
			d.addNotice(record, EventWarning, policy.ReasonAwaitingUpstream, promotion.Message)
		})
	}
	return held
}

// keepsAwaiting reports whether a pending update that has not passed may yet do so. It then keeps its record and its votes.
func (d *decision) keepsAwaiting(u *Update, promotion Promotion) bool {
	mayPass := promotion.Stability == OnTrial || promotion.Problem && u.passedUpstream()
	// An earlier record or a person may have deployed one of its images already, or a higher version.
	isPartlyDone := u.AnyChange(func(c *Change) bool {
		img := d.Image(c.Name)
		if img == nil {
			return false
		}
		// A new tag counts without its digest, since the workload may have no pod that shows one.
		hasTag := !c.movesTag() && c.To.Tag == img.Spec.EffectiveTag()
		return hasTag || img.isTemplateImage(c.target()) || img.Rule.Lower(c.To.Tag, img.Spec.EffectiveTag())
	})
	return mayPass && !isPartlyDone && d.overtakenBy(u) == nil
}

// confirmPromotion reports whether a live read shows the update's images to be stable upstream. A watch
// that has been cut off would go on showing ready pods, and their soak would seem to pass.
func (d *decision) confirmPromotion(u *Update) bool {
	if !d.IsFollower() || u.IsRollback() {
		return true
	}
	if d.facts.LiveUpstreams == nil {
		d.plan.Needs.Upstreams = true
		return false
	}
	promotion := d.promotionOf(u, d.withPassed(d.facts.LiveUpstreams), d.results)
	if promotion.Stability != Stable {
		d.holdForUpstream(u, promotion)
		d.requeueBy(d.now.Add(upstreamRetryInterval))
	}
	return promotion.Stability == Stable
}

// upstreamFailure says how an upstream has failed or given up a change's image, and whether it had deployed it.
func (s *State) upstreamFailure(c *Change) (message string, deployed bool) {
	img := s.Image(c.Name)
	if img == nil || !s.IsFollower() {
		return "", false
	}
	if promotion := s.upstreams().Check(img.promotable(c)); promotion.Stability == Refused {
		return promotion.Message, promotion.Deployed
	}
	if c.Update.passedUpstream() {
		return s.upstreams().wentBack(img, c), true
	}
	return "", false
}

// endRefusedUpstream ends the pending updates to images that an upstream has failed or given up.
func (d *decision) endRefusedUpstream() {
	for _, u := range filter(d.Pending(), func(u *Update) bool { return !u.IsRollback() }) {
		for _, c := range u.Changes {
			switch message, _ := d.upstreamFailure(c); {
			case message == "", d.Update(u.Name).Stage == Done:
			case u.AwaitsSync():
				message += fmt.Sprintf("; %s has yet to be synced here, so revert it in Git to stop it", u.WriteBack)
				d.edit(u, func(record *v1alpha1.ImageUpdate) {
					d.addNotice(record, EventWarning, reasonCommitFailedUpstream, message)
				})
			default:
				d.cancelAndEnd(u, v1alpha1.PhaseSuperseded, ReasonUpstreamFailed, message)
			}
		}
	}
}

// upstreamWarning says that the container has an image that has failed upstream, and how to go back. It is empty otherwise.
// Skeg does not roll back by itself, since the image may run well here.
func (s *State) upstreamWarning(img *ImageState) string {
	c, target := img.Current, fmt.Sprintf("-n %s %s/%s", s.Key.Namespace, strings.ToLower(string(s.Key.Kind)), s.Key.Name)
	var message string
	var deployed bool
	switch {
	case !s.IsFollower(), c != nil && c.Health == Failed:
	case c != nil:
		message, deployed = s.upstreamFailure(c)
	case img.Running.Digest != "":
		promotion := s.PromotionOf(img, VersionOf(img.Running))
		message, deployed = promotion.Message, promotion.Stability == Refused && promotion.Deployed
	}
	switch {
	case message == "" || !deployed:
		return ""
	case c != nil && s.CheckRollback(c.Update) == nil:
		return fmt.Sprintf("%s; container %s still has it here, so to go back run: skeg rollback %s", message, img.Name, target)
	}
	return fmt.Sprintf("%s; container %s still has it here, so to go back run: kubectl set image %s %s=IMAGE", message, img.Name, target, img.Name)
}

// UpstreamProblem says why no image can be promoted now. It is empty if one could be, or if that is not known.
func (s *State) UpstreamProblem() string {
	for _, u := range s.upstreams() {
		if u.Problem != "" && !u.Unread {
			return u.describeProblem()
		}
	}
	return ""
}

func (d *decision) warnOfUpstreams() {
	for _, u := range d.upstreams() {
		d.requeueBy(u.RecheckAt)
	}
	if problem := d.UpstreamProblem(); problem != "" {
		d.addWarning("", policy.ReasonAwaitingUpstream, problem)
	}
	for _, img := range d.Tracked() {
		switch message := d.upstreamWarning(img); {
		case message == "":
		case img.Current == nil:
			d.addWarning(LevelWarn, ReasonUpstreamFailed, message)
		default:
			d.edit(img.Current.Update, func(record *v1alpha1.ImageUpdate) { d.addNotice(record, EventWarning, ReasonUpstreamFailed, message) })
		}
	}
}

// upstreamQuery returns the upstreams for a container's query. It leaves out what changes with time alone, since that would outdate the result.
func (s *State) upstreamQuery() Upstreams {
	upstreams := s.upstreams()
	for i := range upstreams {
		upstreams[i].RecheckAt = time.Time{}
	}
	return upstreams
}

// PromotionOf says whether a container could move to a version, as far as its upstreams go.
func (s *State) PromotionOf(img *ImageState, version Version) Promotion {
	return s.upstreams().Check(NewPromotable(img.Rule, img.Spec, version))
}

// showUpstreams adds to a status what only the upstreams show.
func (d *decision) showUpstreams(st *ImageStatus, img *ImageState) {
	if problem := d.UpstreamProblem(); problem != "" && st.State == StateCurrent {
		st.State, st.Reason, st.Why = StateHeld, policy.ReasonAwaitingUpstream, problem
	}
	if unread := filter(d.upstreams(), func(u Upstream) bool { return u.Unread }); len(unread) > 0 && st.State == StateCurrent {
		st.AddWhy(unread[0].describeProblem())
	}
	if warning := d.upstreamWarning(img); warning != "" {
		st.Reason, st.Warnings = cmp.Or(st.Reason, ReasonUpstreamFailed), append(st.Warnings, CleanMessage(warning))
	}
}
