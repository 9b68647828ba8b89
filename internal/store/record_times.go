package store

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// timeField matches a record's times in JSON. Its groups are the key and the value.
var timeField = regexp.MustCompile(`("(?:at|announcedAt|startedAt|lastProgressAt|newestPodAtStart|finishedAt|completedLateAt|` +
	`heldUntil|lastTransitionTime)":\s*)"(\d{4}-\d\d-\d\d[Tt](?:[^"\\]|\\.)*)"`)

// recordCodecs decodes records with a recordDecoder.
type recordCodecs struct{ runtime.NegotiatedSerializer }

func (c recordCodecs) DecoderToVersion(decoder runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return recordDecoder{c.NegotiatedSerializer.DecoderToVersion(decoder, version)}
}

// recordDecoder reads every time that the API server accepts. That is more than metav1.Time and metav1.MicroTime do,
// and one record that cannot be decoded would fail the list and the watch of all the others.
type recordDecoder struct{ runtime.Decoder }

func (d recordDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	object, kind, err := d.Decoder.Decode(data, defaults, into)
	if !mayHaveExtremeYear(data) && !errors.As(err, new(*time.ParseError)) {
		return object, kind, err
	}
	return d.Decoder.Decode(timeField.ReplaceAllFunc(data, normalizeTimeField), defaults, into)
}

// mayHaveExtremeYear finds the times that could be read but not written again. In UTC they may fall outside the years that
// RFC 3339 can express, or be Go's zero time, which is written as null.
func mayHaveExtremeYear(data []byte) bool {
	return slices.ContainsFunc([]string{`"0000-`, `"0001-`, `"9999-`}, func(year string) bool { return bytes.Contains(data, []byte(year)) })
}

// normalizeTimeField rewrites a match of timeField in the one format that both of Kubernetes' types read. It keeps the
// time between 1970 and 9999. A value that names no instant becomes the earliest time.
func normalizeTimeField(field []byte) []byte {
	earliest, latest := time.Unix(0, 0), time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC)
	groups := timeField.FindSubmatch(field)
	at, err := time.Parse(time.RFC3339, strings.ToUpper(string(groups[2])))
	switch {
	case err != nil, at.Before(earliest):
		at = earliest
	case at.After(latest):
		at = latest
	}
	return fmt.Appendf(nil, "%s%q", groups[1], at.UTC().Format(metav1.RFC3339Micro))
}
