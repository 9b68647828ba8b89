package update

import (
	"fmt"
	"slices"
	"testing"
)

func TestFiveThousandTagsTakeUnderThirtyKilobytesAndComeBackWhole(t *testing.T) {
	var tags []string
	for i := range 5000 {
		tags = append(tags, fmt.Sprintf("sha-%07x", i*7919))
	}
	set := TagSet{}.With(tags).With(tags[:10])
	encoded := set.Encode()
	decoded, err := encoded.Decode()
	if err != nil || len(set) != len(tags) || !slices.Equal(decoded, set) || len(encoded) > 30_000 {
		t.Fatalf("got %d of %d tags from %d bytes, and error %v", len(decoded), len(tags), len(encoded), err)
	}
	for _, tag := range tags {
		if !decoded.Has(tag) || decoded.Has(tag+"x") {
			t.Fatalf("wrong answer for %s or %sx", tag, tag)
		}
	}
}

// A change to the format would make every tag in every cluster seem new.
func TestTheStoredFormatOfATagSetStaysTheSame(t *testing.T) {
	const stored EncodedTagSet = "6L3/qbMJq8W34YUB"
	if got := (TagSet{}).With([]string{"sha-1a2b3c4", "sha-fffffff"}).Encode(); got != stored {
		t.Errorf("got %q, want %q", got, stored)
	}
}

func TestADamagedTagSetIsAnError(t *testing.T) {
	for _, damaged := range []EncodedTagSet{"not base64!", "gA"} {
		if set, err := damaged.Decode(); err == nil {
			t.Errorf("%q gave %v", damaged, set)
		}
	}
}
