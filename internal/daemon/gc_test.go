package daemon

import "testing"

func TestGCPercentFallsAsTheHeapGrows(t *testing.T) {
	const mebibyte = 1 << 20
	for liveBytes, want := range map[uint64]int{
		0:               100,
		4 * mebibyte:    100,
		16 * mebibyte:   25,
		27 * mebibyte:   15,
		2048 * mebibyte: 15,
	} {
		if got := gcPercent(liveBytes); got != want {
			t.Errorf("gcPercent(%d) = %d, want %d", liveBytes, got, want)
		}
	}
}
