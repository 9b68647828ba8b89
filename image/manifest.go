package image

import "time"

// Platform is an operating system and a processor, as nodes label them.
// Variants are left out, since nodes do not report theirs.
type Platform struct {
	OS           string
	Architecture string
}

// String returns the usual spelling, such as "linux/arm64".
func (p Platform) String() string { return p.OS + "/" + p.Architecture }

// Manifest describes what a digest stands for.
type Manifest struct {
	// Digest is the index's if the image has one, else the only manifest's.
	Digest Digest
	// Builds has the runnable images found for the platforms that were asked
	// for. It is empty for a signature, a chart or another artifact.
	Builds []Build
	// Others has what an index lists for the remaining platforms. Those
	// images may not exist, and only their Platform and Manifest are known.
	Others []Build
}

// Build is the image for one platform.
type Build struct {
	Platform Platform
	// Manifest and Config are the other digests by which a runtime may report it.
	Manifest Digest
	Config   Digest
	// Created is the publisher's claim, and zero if there is none.
	Created time.Time
}
