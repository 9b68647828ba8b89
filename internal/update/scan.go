package update

import (
	"reflect"
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// Scan is what is known from the registry about one container.
type Scan struct {
	// Triggers are those that the container's query should be built with now.
	Triggers Triggers
	// Result answers Query, which may be an earlier one. It is nil if there has been no answer for the present image.
	Query  CompactQuery
	Result *Result
	// Since says how recent the result is: none of its registry requests started before this time.
	Since time.Time
	// FreshUntil is when the result gets too old to start a rollout or evict a pod on.
	FreshUntil time.Time

	// Err is the error of the last request, and RetryAt is when the next one may start.
	Err     error
	RetryAt time.Time
	// InFlightSince is zero unless a request is running.
	InFlightSince time.Time
	// WaitingSince is when the first request started that has had no answer, however often it was retried. It may be zero.
	WaitingSince time.Time
}

// Triggers are the reasons to ask the registry that cannot be read from the cluster.
type Triggers struct {
	// Hints are the pushes that have not been acted on yet, newest first.
	Hints []Hint
	// Check asks for the tags even if the workload is not polled.
	Check bool
	// Baseline is the first digest that was seen for a followed tag with no pods to compare.
	Baseline image.Digest
	// Served is what the current tag served in the last result.
	Served image.Digest
}

// Hint is a push that a webhook has announced, and that the registry may not show yet.
type Hint struct {
	image.Hint
	// Before is what the tag served before, if that is known.
	Before image.Digest
}

// Version is a tag with the digest that it had or has. The zero Version is none.
type Version struct {
	Tag    string
	Digest image.Digest
}

// VersionOf returns the tag and the digest of a recorded image.
func VersionOf(i v1alpha1.Image) Version { return Version{Tag: i.Tag, Digest: image.Digest(i.Digest)} }

// Query is what to ask the registry about one container. It has every input of a Result except the registry's content.
type Query struct {
	Rule      policy.Rule
	Current   image.Reference
	Access    Access
	Platforms []image.Platform
	// Ready has the images of the ready pods if there are no Platforms, since those show what the nodes can run.
	Ready []rollout.Sighting

	// List asks for a better tag, and Follow asks what the current tag serves.
	List, Follow bool
	// Running are the images to compare with what the current tag serves.
	Running []rollout.Sighting
	Hints   []Hint
	// Announced are the tags that authenticated webhooks have named, newest first.
	Announced []string
	// Held are the tags of the updates that have yet to reach the template. A list that lags must not end those.
	Held []string
	// Left has the images under hinted tags that the container has moved on from. A webhook does not bring those back.
	Left []Version
	// TagOrder is nil unless the rule orders tags by their pushes and has its baseline.
	TagOrder *TagOrder
	Blocks   []Block
	// Eligible are the earlier candidates that no gate holds any more, newest first.
	Eligible []Version
	// Verify has the keys that must all have signed a candidate.
	Verify []policy.KeyRef
	// Upstreams decide which images may be candidates. PendingDigests are those that the followed tag is on record as having served.
	Upstreams      Upstreams
	PendingDigests []image.Digest

	// Restore is the image that a rollback wants. If the registry has it, no better tag is looked for.
	Restore Version
	// RestoreIndex may be the digest of the index that contains Restore. Some runtimes
	// report the digest of one platform's manifest or config, and not that of the index.
	RestoreIndex image.Digest
	// RestoreCheck is nil unless a person has chosen Restore.
	RestoreCheck *RestoreCheck
}

// RestoreCheck is what is known about an image that a person wants to go back to. The registry has to show the rest.
type RestoreCheck struct {
	// HasRun is true if the container has had the image, so that it has passed the gates.
	HasRun bool
	// IsLower is true if its tag is enough to show that it is earlier than the current one.
	IsLower bool
	// Pending has the digests that gates hold.
	Pending []image.Digest
}

// Covers reports whether the result of this query also answers the next one.
func (q Query) Covers(next Query) bool {
	if slices.ContainsFunc(next.Running, func(s rollout.Sighting) bool { return !slices.Contains(q.Running, s) }) {
		return false
	}
	// Pods that disappear, or turn ready or unready, do not outdate a result. The next poll takes them into account.
	next.Running, next.Ready = q.Running, q.Ready
	return reflect.DeepEqual(q, next)
}

// Block keeps an image from being chosen, and every lower tag too unless SparesLowerTags is set.
type Block struct {
	Version
	// WholeTag is true if the tag is blocked whatever its digest is. The digest may be unknown then.
	WholeTag bool
	// SparesLowerTags is true if only this image is blocked.
	SparesLowerTags bool
	// Why completes a message that begins with "blocked: ".
	Why string
}

// Matches reports whether the block is for exactly this image.
func (b Block) Matches(v Version) bool {
	return b.WholeTag && b.Tag == v.Tag || b.Digest != "" && b.Digest == v.Digest
}

// Candidate is an image that the policy allows and that the nodes can run.
type Candidate struct {
	Version
	// SignatureError says why its signature is not valid, if one is required.
	SignatureError string
}

// Result is the registry's answer to a Query.
type Result struct {
	// Served is the current tag's digest. It is empty if the tag is not followed, or does not exist.
	Served image.Digest
	// Same has those of the query's Running that are the served image, and Other has the rest.
	Same, Other []rollout.Sighting
	// Moved is the served image, if there is any Other and the served image can be deployed.
	// If the query has upstreams, it may be an image that the tag served earlier.
	Moved *Candidate
	// Best is the highest better tag that can be deployed.
	Best *Candidate
	// Awaiting is the image that would be Best or Moved if it were stable upstream.
	Awaiting *Candidate
	// OtherDigests has, by a candidate's digest, those under which an upstream's pods report it.
	OtherDigests map[image.Digest][]image.Digest
	// RunningDigest is the digest of the image in use, if it was read to compare a candidate with it.
	RunningDigest image.Digest

	// Eligible has those of the query's Eligible that can still be deployed, and Withdrawn those that cannot.
	// The ones after the first with a valid signature are not examined, and are in neither list.
	Eligible  []Candidate
	Withdrawn []Version
	// Restore is set if the registry has the image that the query wants to return to.
	Restore *Restore
	// RestoreRefusal says why the image that a person has chosen cannot be returned to.
	RestoreRefusal string
	// TagOrder is set if the scan has seen tags for the first time. The rest of the result follows from it already.
	TagOrder *TagOrder

	// AwaitedTags names the hinted tags that do not yet serve what was announced.
	AwaitedTags []string
	// Absent names the candidates that the registry does not have at all.
	Absent []string
	// PassedOver has the tags that were not chosen because of a block, or of what the registry serves for them.
	PassedOver []policy.Passed
	// Reason says why this was chosen, or why nothing was.
	Reason string
	// Warnings are for the workload's owner.
	Warnings []string
	// TagsSum is a hash of the repository's tags. It is zero if they were not listed.
	TagsSum uint64
	// NoCandidates is true if the rule found nothing to examine or to warn of among the listed tags. Reason then says why.
	NoCandidates bool
	// Unclear is true if nothing was chosen because no move is known to be safe. Reason then says what to do.
	Unclear bool
	// PinChecked is true if the registry said whether it has the digest in the template, and PinMissing if it has not.
	PinChecked, PinMissing bool
}

// HasCandidate reports whether there is a better tag or a moved one.
func (r *Result) HasCandidate() bool { return r.Best != nil || r.Moved != nil }

// knowsPin reports whether PinMissing can be relied on.
func (r *Result) knowsPin(img *ImageState) bool { return r.PinChecked || r.Served == img.Spec.Digest }

// tagMoved reports whether the tag now serves another image than the one that the change deploys.
func (r *Result) tagMoved(c *Change) bool {
	target := rollout.Sighting{ImageID: c.To.Digest}
	return r.Served != "" && string(r.Served) != c.To.Digest && !slices.Contains(r.Same, target)
}

// Restore is an earlier image that the registry still has.
type Restore struct {
	Digest image.Digest
	// TagServesIt is true if the tag alone leads to it.
	TagServesIt bool
}
