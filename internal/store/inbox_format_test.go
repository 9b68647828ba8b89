package store

import (
	"maps"
	"strings"
	"testing"
	"time"

	"skeg.dev/skeg/image"
)

// Every later release must read this entry. Do not change it.
const storedHintV1 = `{"repository":"registry.example.com/acme/web","tag":"1.2.3",` +
	`"digest":"sha256:d9aa7ccbed65452c23523ed57c04b69c20975ab6dcf93efb2706b77da8a8c36a",` +
	`"sender":"harbor","authenticated":true,"received":"2026-03-04T10:20:30.123456789Z"}`

func hintV1() image.Hint {
	return image.Hint{
		Repository: webRepository, Tag: "1.2.3", Digest: "sha256:d9aa7ccbed65452c23523ed57c04b69c20975ab6dcf93efb2706b77da8a8c36a",
		Sender: "harbor", Authenticated: true, Received: time.Date(2026, 3, 4, 10, 20, 30, 123456789, time.UTC),
	}
}

func TestHintsAreWrittenInFormatV1(t *testing.T) {
	key, value, err := encodeHint(hintV1())
	if err != nil || value != storedHintV1 || !strings.HasPrefix(key, "v1.") {
		t.Errorf("got %s: %s, %v", key, value, err)
	}
	if size := maxInboxTags * (len(key) + maxInboxValueBytes); size > 1<<20 {
		t.Errorf("a full inbox can take %d bytes, more than a ConfigMap holds", size)
	}
}

func TestFormatV1IsReadAndOtherEntriesAreLeftAlone(t *testing.T) {
	foreign := map[string]string{
		"v2.0a":       storedHintV1,
		"note":        "hello",
		"v1.cut":      storedHintV1[:40],
		"v1.null":     "null",
		"v1.tag":      strings.Replace(storedHintV1, "1.2.3", "../x", 1),
		"v1.digest":   strings.Replace(storedHintV1, "sha256:d9", "sha256:", 1),
		"v1.timeless": `{"repository":"registry.example.com/acme/web","tag":"9"}`,
	}
	for _, value := range []string{storedHintV1, `{"addedLater":[1],` + storedHintV1[1:]} {
		withInboxServer(t, func(t *testing.T, s *inboxServer) {
			data := maps.Clone(foreign)
			data["v1.5f0c6e1a9b3d4c7e8f2a1b0c9d8e7f6a"] = value
			s.seed(data)
			r := startInbox(t, s)
			expectHints(t, "hints", r.All(), hintV1())
			r.Done(hintV1())
			waitForInboxIdle()
			if left, _ := s.state(); !maps.Equal(left, foreign) {
				t.Errorf("the ConfigMap holds %v", left)
			}
			if lines := len(r.logs.AllEntries()); lines != 1 {
				t.Errorf("the entries were reported %d times", lines)
			}
		})
	}
}

func TestAnActorIsStoredAsFarAsItFits(t *testing.T) {
	hint := hintV1()
	hint.Actor = "ci job 7"
	key, value, _ := encodeHint(hint)
	if got, err := decodeHint(key, value); err != nil || got != hint {
		t.Errorf("got %+v, %v", got, err)
	}
	if rest := strings.Replace(value, `"actor":"ci job 7",`, "", 1); rest != storedHintV1 {
		t.Errorf("the other fields have changed: %s", value)
	}

	// JSON takes six bytes for each of these.
	hint.Actor, hint.Tag = strings.Repeat("<", 128), strings.Repeat("1", 128)
	key, value, err := encodeHint(hint)
	got, _ := decodeHint(key, value)
	if err != nil || len(value) > maxInboxValueBytes || !strings.HasSuffix(got.Actor, "<…") {
		t.Errorf("got %d bytes, %+v, %v", len(value), got, err)
	}
}

func TestARepeatedHintKeepsTheActorOfTheSamePush(t *testing.T) {
	first, same, other := hintV1(), hintV1(), hintV1()
	first.Actor, other.Digest = "ci", image.Digest("sha256:"+strings.Repeat("0", 64))
	if got := supersedeHint(first, same).Actor; got != "ci" {
		t.Errorf("the same digest has actor %q", got)
	}
	if got := supersedeHint(first, other).Actor; got != "" {
		t.Errorf("another digest has actor %q", got)
	}
}
