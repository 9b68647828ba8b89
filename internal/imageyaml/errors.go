package imageyaml

import (
	"fmt"
	"strings"

	"skeg.dev/skeg/image"
)

// maxListed keeps a message short enough for an Event or a status.
const maxListed = 8

// NotFoundError reports that no value holds any of the query's versions.
type NotFoundError struct {
	Image image.Reference
	// Where is the directory or the key that was searched.
	Where string
	// Others hold the repository at another version. If some places are known to be the workload's,
	// only those are listed.
	Others []Place
	// NoTagKey is true if Helm values name the repository but have no key for its tag.
	NoTagKey bool
	// Skipped has the errors of files that may hold the image but cannot be parsed.
	Skipped []error
}

func (e *NotFoundError) Error() string {
	message := fmt.Sprintf("no value in %q holds %s", e.Where, e.Image)
	var others, skipped []string
	for _, p := range e.Others {
		if p.fields.whole == nil && p.Image.Tag == "" && p.Image.Digest == "" {
			others = append(others, fmt.Sprintf("%s is empty", p.Key))
		} else {
			others = append(others, fmt.Sprintf("%s holds %s", p.Key, p.Image))
		}
	}
	if len(others) > 0 {
		message += "; " + summarize(others)
	}
	if e.NoTagKey {
		message += "; Helm values name the repository without a tag, so add a tag key"
	}
	for _, err := range e.Skipped {
		skipped = append(skipped, err.Error())
	}
	if len(skipped) > 0 {
		message += "; skipped: " + summarize(skipped)
	}
	return message
}

// AmbiguousError reports that values hold the image, but that none is clearly the workload's alone.
// There may be just one candidate.
type AmbiguousError struct {
	Candidates []Place
	Reason     string
}

func (e *AmbiguousError) Error() string {
	var keys []string
	for _, p := range e.Candidates {
		keys = append(keys, p.Key.String())
	}
	if len(keys) == 1 {
		return fmt.Sprintf("%s; to edit it anyway, set skeg.dev/write-back-key to %s", e.Reason, keys[0])
	}
	return fmt.Sprintf("%s; set skeg.dev/write-back-key to one of %s", e.Reason, summarize(keys))
}

func summarize(items []string) string {
	if len(items) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxListed], ", "), len(items)-maxListed)
	}
	return strings.Join(items, ", ")
}
