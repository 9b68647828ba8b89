package image

import "time"

// Hint is a webhook's report that a tag was pushed. It only triggers a check of the registry, which may disagree.
type Hint struct {
	Repository Repository
	Tag        string
	// Digest is the announced digest, or empty if the sender names none.
	Digest Digest
	// Sender is the route that took the hint, such as "quay".
	Sender string
	// Actor is who the caller says has pushed, or empty. Nobody has checked that.
	Actor string
	// Authenticated is true if the caller showed a valid credential.
	Authenticated bool
	Received      time.Time
	// FirstReceived is when the tag was first announced, if this hint repeats one that had not been acted on. Otherwise it is zero.
	FirstReceived time.Time
}
