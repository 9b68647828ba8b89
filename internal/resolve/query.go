// Package resolve asks a registry what one container should run. It puts the
// policy's choice of tags together with what those tags really serve.
package resolve

import (
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
	"skeg.dev/skeg/registry"
)

// Query is all that a Finding depends on, apart from the registry.
type Query struct {
	Rule      policy.Rule
	Current   image.Reference
	Access    registry.Access
	Platforms []image.Platform
	// Ready has the images of the ready pods, if there are no Platforms. They show what the nodes
	// can run, which that of another pod does not: it may be failing for its platform.
	Ready []rollout.Sighting
	// List asks for a better tag, and Follow for what the current tag serves.
	List, Follow bool
	// Running are the images to compare with what the current tag serves.
	Running []rollout.Sighting
	Hints   []Hint
	// Vouched are the tags that authenticated webhooks have named, newest first.
	Vouched []string
	Blocks  []Block
	// Restore is the image that a rollback wants. If it resolves, no better tag is sought.
	Restore Version
	// RestoreIndex may be the index of which Restore names a part, as some runtimes report.
	RestoreIndex image.Digest
	// Queued is an earlier candidate whose turn has come.
	Queued Version
	Verify policy.KeyRef
}

// Version is a tag with the digest that it had or has. The zero Version is none.
type Version struct {
	Tag    string
	Digest image.Digest
}

// Hint is a push that the registry may not show yet.
type Hint struct {
	image.Hint
	// Before is what the tag served before, if that is known.
	Before image.Digest
}

// Block keeps an image, and every lower tag, from being chosen.
type Block struct {
	Version
	// Only is true if lower tags may go ahead.
	Only bool
	// Why follows the word "blocked" in a reason.
	Why string
}

// Candidate is an image that the policy allows and that the nodes can run.
type Candidate struct {
	Version
	// Unverified says why its signature does not hold, where one is required.
	Unverified string
}

// Finding is the answer to a Query.
type Finding struct {
	// Served is the current tag's digest. It is empty if the tag is not followed, or does not exist.
	Served image.Digest
	// Same and Other sort the query's Running by whether each is the served image.
	Same, Other []rollout.Sighting
	// Moved is the served image, if there is any Other and nothing stands against it.
	Moved *Candidate
	// Leaving is the image in use, if it was read to compare a candidate with it.
	Leaving image.Digest
	// Best is the highest better tag that nothing stands against.
	Best *Candidate
	// Queued is the query's, if it is still fit to deploy.
	Queued *Candidate
	// Restore is set if the query's resolves.
	Restore *Restore
	// PinChecked is true if the registry said whether it has the current image's digest, and PinMissing if it has not.
	PinChecked, PinMissing bool
	// Awaited names the hinted tags that do not yet serve what was announced.
	Awaited []string
	// Absent names the candidates that the registry does not have at all.
	Absent []string
	// Reason says why this was chosen, or why nothing was.
	Reason string
	// Unclear is true if nothing was chosen because no move is known to be safe. Reason then says what to do.
	Unclear bool
	// Passed has the candidates that the registry's answers, or a block, ruled out.
	Passed []policy.Passed
	// Warnings are for the workload's owner.
	Warnings []string

	// listed is the fingerprint of the tags, if they were listed.
	listed uint64
}

// HasCandidate reports whether there is a better tag or a moved one.
func (f Finding) HasCandidate() bool { return f.Best != nil || f.Moved != nil }

// Restore is an earlier image that still resolves.
type Restore struct {
	Digest image.Digest
	// TagServesIt is true if the tag alone leads to it.
	TagServesIt bool
}

// Request is a Query to be answered by requests that start at Since or later.
type Request struct {
	Query
	Since time.Time
	// Urgent requests go before routine polls.
	Urgent bool
	// Absent has hinted tags that are taken to be absent, with no request, unless they are listed.
	Absent []string
}
