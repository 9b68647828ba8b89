package store

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"testing"
	"time"

	"skeg.dev/skeg/provider/kubernetes"
)

func TestARecordOpensWithAnyTimeThatTheAPIServerAccepts(t *testing.T) {
	_, stored := storedRecord(t)
	anyTime := regexp.MustCompile(`("\w+": )"2026-[^"]+"`)
	noon, epoch := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), time.Unix(0, 0)
	for written, want := range map[string]time.Time{
		"2026-03-01T12:00:00Z":             noon,
		"2026-03-01t12:00:00z":             noon,
		"2026-03-01T13:00:00.000+01:00":    noon,
		"2026-03-01T12:00:00+99:99":        epoch,
		`2026-03-01T12:00:00\"1Z`:          epoch,
		"9999-12-31T23:59:59.000000-05:00": time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC),
		"0001-01-01T00:00:00.000000Z":      epoch,
		"0000-01-01T00:00:00.000000+05:00": epoch,
	} {
		text := anyTime.ReplaceAllFunc(stored, func(field []byte) []byte {
			if bytes.Contains(field, []byte("creationTimestamp")) {
				return field // Only the API server sets it.
			}
			return anyTime.ReplaceAll(field, []byte(`$1"`+written+`"`))
		})
		client := clientOf(t, func(reply http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(reply, `{"apiVersion": "skeg.dev/v1alpha1", "kind": "ImageUpdateList", "items": [%s]}`, text)
		})
		listed, err := client.List(t.Context(), "")
		if err != nil {
			t.Errorf("%s: %v", written, err)
			continue
		}
		u, store := listed[webWorkload().Key][0], NewRecords(nil, nil, func(kubernetes.Key) {})
		recordSink{records: store}.Add(u)
		fillTable(recordSink{records: store}, u)

		got := store.History(webWorkload())[0]
		if vote, progress := got.Spec.Votes[0].At, got.Status.Rollout.LastProgressAt; !vote.Time.Equal(want) || !progress.Time.Equal(want) {
			t.Errorf("%s is read as %s and %s, want %s", written, vote, progress, want)
		}
	}
}

func TestEveryTimeInTheSchemaIsNormalized(t *testing.T) {
	crd, err := os.ReadFile("../kube/skeg.dev_imageupdates.yaml")
	if err != nil {
		t.Fatal(err)
	}
	property, count := regexp.MustCompile(`^ +(\w+):\n`), 0
	var name []byte
	for line := range bytes.Lines(crd) {
		if match := property.FindSubmatch(line); match != nil {
			name = match[1]
		}
		if !bytes.Contains(line, []byte("format: date-time")) {
			continue
		}
		if count++; !timeField.Match(fmt.Appendf(nil, `%q:"2026-03-01t12:00:00z"`, name)) {
			t.Errorf("timeField lacks %s", name)
		}
	}
	if count == 0 {
		t.Error("the schema has no times")
	}
}
