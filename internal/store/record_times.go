package store

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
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
	// In UTC such a time may fall outside the years that RFC 3339 can express, so it could be read but not written again.
	hasExtremeYear := bytes.Contains(data, []byte(`"9999-`)) || bytes.Contains(data, []byte(`"0000-`))
	if !hasExtremeYear && !errors.As(err, new(*time.ParseError)) {
		return object, kind, err
	}
	return d.Decoder.Decode(timeField.ReplaceAllFunc(data, normalizeTimeField), defaults, into)
}

// normalizeTimeField rewrites a match of timeField in the one format that both of Kubernetes' types read. A value that
// names no instant, or one that RFC 3339 cannot express in UTC, becomes the start of 1970.
func normalizeTimeField(field []byte) []byte {
	const maxYear = 9999
	groups := timeField.FindSubmatch(field)
	at, err := time.Parse(time.RFC3339, strings.ToUpper(string(groups[2])))
	if at = at.UTC(); err != nil || at.Year() < 0 || at.Year() > maxYear {
		at = time.Unix(0, 0).UTC()
	}
	return fmt.Appendf(nil, "%s%q", groups[1], at.Format(metav1.RFC3339Micro))
}
