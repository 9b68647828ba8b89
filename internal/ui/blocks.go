package ui

import (
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
)

// refusalNeedsPersonFor is how long a refused rollback asks for attention, unless a later record comes first.
const refusalNeedsPersonFor = 24 * time.Hour

// blockView is a record that blocks images, or a person's block that has ended.
type blockView struct {
	Workload workloadRef    `json:"workload"`
	Record   string         `json:"record"`
	Sequence int64          `json:"sequence"`
	Digests  []string       `json:"digests"`
	Images   []blockedImage `json:"images"`
	Cause    string         `json:"cause"`
	InForce  bool           `json:"inForce"`
	// Outdated is true once a later update has gone well. A block that asks for no rollback is never outdated.
	Outdated  bool      `json:"outdated,omitempty"`
	CreatedAt time.Time `json:"createdAt"`
	// By is empty unless the record is a person's block.
	By       string `json:"by,omitempty"`
	LiftedBy string `json:"liftedBy,omitempty"`
	// Rollback is set if the person has asked to go back to a version of their choice.
	Rollback *rollbackRequest `json:"rollback,omitempty"`
	Need     need             `json:"need,omitempty"`
	Actions  []actionKind     `json:"actions"`
}

type blockedImage struct {
	Container  string `json:"container"`
	Repository string `json:"repository"`
	// Version has a digest only if the block is not for the whole tag.
	Version         string `json:"version"`
	CoversLowerTags bool   `json:"coversLowerTags,omitempty"`
	// AlsoBlockedBy names another record that would still block the image if this block were lifted.
	AlsoBlockedBy string `json:"alsoBlockedBy,omitempty"`
}

// requestState says how far a request for a rollback has come. Once it has begun, the rollback has its own record.
type requestState string

const (
	requestDue      requestState = "due"
	requestDelayed  requestState = "delayed"
	requestRefused  requestState = "refused"
	requestBegun    requestState = "begun"
	requestInactive requestState = "inactive"
)

type rollbackRequest struct {
	To      version      `json:"to"`
	State   requestState `json:"state"`
	Message string       `json:"message,omitempty"`
}

// describeBlocks returns the blocks that are in force and the people's blocks that have ended, newest first.
func describeBlocks(w *client.Workload, v viewer) []blockView {
	blocks := []blockView{}
	for _, u := range slices.Backward(w.All) {
		if u.Blocks() || u.IsBlock() {
			blocks = append(blocks, describeBlock(w, u, v))
		}
	}
	return blocks
}

func describeBlock(w *client.Workload, u *update.Update, v viewer) blockView {
	changes := slices.DeleteFunc(slices.Clone(u.Changes), func(c *update.Change) bool { return u.Blocks() && !c.Blocked })
	b := blockView{
		Workload: refOf(w.Key), Record: u.Name, Sequence: u.Spec.Sequence,
		Digests: u.Digests(), CreatedAt: u.CreationTimestamp.UTC(),
		Images: mapSlice(changes, func(c *update.Change) blockedImage { return describeBlockedImage(w, c) }),
		Cause:  update.CleanMessage(changes[0].BlockCause()), InForce: u.Blocks(),
		Outdated: u.Blocks() && !u.HasRecentBlock() && !u.IsPlainBlock(),
	}
	b.Actions, _ = availableActions(w, u, v, actionUnblock)
	if !u.IsBlock() {
		return b
	}
	b.By, b.Rollback = update.CleanMessage(u.Spec.By), describeRequest(w, u)
	if request := u.LastRequest(); request.Action == v1alpha1.ActionRetry && !u.Blocks() {
		b.LiftedBy = update.CleanMessage(request.By)
	}
	if requestNeedsPerson(w, u) {
		b.Need = needRollback
	}
	return b
}

func describeBlockedImage(w *client.Workload, c *update.Change) blockedImage {
	ref, _ := image.Parse(c.To.Image)
	b := blockedImage{Container: update.CleanMessage(c.Name), Repository: update.CleanMessage(ref.Name), Version: update.CleanMessage(c.BlockedImage())}
	// A container that stays on one tag has no lower ones.
	if img := w.Image(c.Name); img != nil && img.Rule.ChoosesTags() {
		b.CoversLowerTags = c.CoversLowerTags()
	}
	if other := otherBlock(w, c); other != nil {
		b.AlsoBlockedBy = other.Update.Name
	}
	return b
}

// otherBlock returns a change of another record that keeps this change's image from being deployed, or nil.
func otherBlock(w *client.Workload, c *update.Change) *update.Change {
	if !c.Blocked {
		return nil
	}
	img := w.Image(c.Name)
	for _, other := range slices.Backward(img.Blocks) {
		if other != c && img.Covers(other, c) {
			return other
		}
	}
	return nil
}

// describeRequest returns nil for a person's block that has not asked for a rollback.
func describeRequest(w *client.Workload, u *update.Update) *rollbackRequest {
	if len(u.Spec.Requests) == 0 || u.Spec.Requests[0].Action != v1alpha1.ActionRollback {
		return nil
	}
	to := u.Changes[0].LastGood
	r := &rollbackRequest{To: version{update.CleanMessage(to.Tag), image.Digest(update.CleanMessage(to.Digest))}}
	switch {
	case u.RollbackRefusal() != "":
		r.State, r.Message = requestRefused, update.CleanMessage(u.RollbackRefusal())
	case u.RollbackDelay() != "" && u.Blocks():
		r.State, r.Message = requestDelayed, update.CleanMessage(u.RollbackDelay())
	case w.RollbackOf(u) != nil:
		r.State = requestBegun
	case w.AwaitsRollback(u):
		r.State = requestDue
	default:
		r.State = requestInactive
	}
	return r
}

// requestNeedsPerson reports whether the record asks for a rollback that is delayed, or that has just been refused.
// Whoever asked may otherwise believe that the workload has gone back.
func requestNeedsPerson(w *client.Workload, u *update.Update) bool {
	if !u.IsBlock() {
		return false
	}
	if u.RollbackRefusal() == "" {
		return u.RollbackDelay() != "" && u.Blocks()
	}
	hasMovedOn := slices.ContainsFunc(w.All, func(later *update.Update) bool {
		isRequest := later.IsBlock() && !later.IsPlainBlock()
		return later.Spec.Sequence > u.Spec.Sequence && (isRequest || later.Delivered())
	})
	return !hasMovedOn && w.Now.Sub(u.CreationTimestamp.Time) < refusalNeedsPersonFor
}

// blockedVersions returns the container's blocked images that it has not moved beyond.
func blockedVersions(img *update.ImageState) (versions []string) {
	for _, c := range img.Blocks {
		isBehind := c.Outdated
		if c.Update.IsPlainBlock() {
			isBehind = img.Rule.Lower(c.To.Tag, img.Spec.EffectiveTag())
		}
		if v := update.CleanMessage(c.BlockedImage()); !isBehind && !slices.Contains(versions, v) {
			versions = append(versions, v)
		}
	}
	return versions
}
