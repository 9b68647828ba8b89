package record

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/provider/rollout"
)

// These facts are annotations and not fields, because the first release's command line writes
// a record back without the fields that it does not know. A value that cannot be read counts as none.
const (
	crashedAfterAnnotation    = "skeg.dev/crashed-after"
	earlierRestartsAnnotation = "skeg.dev/earlier-restarts"
	exitsByDesignAnnotation   = "skeg.dev/exits-by-design"
	lastFlipAnnotation        = "skeg.dev/last-flip"
)

// maxEarlierRestarts keeps the record of a large workload small. One crashing container is enough for a verdict.
const maxEarlierRestarts = 20

// CrashedAfter returns the rollout's Progress.CrashedAfter.
func CrashedAfter(u *v1alpha1.ImageUpdate) time.Duration {
	run, _ := time.ParseDuration(u.Annotations[crashedAfterAnnotation])
	return run
}

// SetCrashedAfter stores the rollout's Progress.CrashedAfter, unless it is zero.
func SetCrashedAfter(u *v1alpha1.ImageUpdate, run time.Duration) {
	if run > 0 {
		metav1.SetMetaDataAnnotation(&u.ObjectMeta, crashedAfterAnnotation, run.String())
	}
}

// ExitsByDesign returns the rollout's Progress.ExitsByDesign.
func ExitsByDesign(u *v1alpha1.ImageUpdate) bool {
	return u.Annotations[exitsByDesignAnnotation] == "true"
}

// SetExitsByDesign stores that the rollout's Progress.ExitsByDesign is true.
func SetExitsByDesign(u *v1alpha1.ImageUpdate) {
	metav1.SetMetaDataAnnotation(&u.ObjectMeta, exitsByDesignAnnotation, "true")
}

type restartCount struct {
	rollout.ContainerKey
	Restarts int32 `json:"restarts"`
}

// EarlierRestarts returns the restart counts of the containers that were crashing as the rollout began.
func EarlierRestarts(u *v1alpha1.ImageUpdate) map[rollout.ContainerKey]int32 {
	restarts := map[rollout.ContainerKey]int32{}
	for _, count := range decodeAnnotation[[]restartCount](u, earlierRestartsAnnotation) {
		restarts[count.ContainerKey] = count.Restarts
	}
	return restarts
}

// SetEarlierRestarts stores the lowest of the counts, since the kubelet restarts those containers soonest.
func SetEarlierRestarts(u *v1alpha1.ImageUpdate, restarts map[rollout.ContainerKey]int32) {
	keys := slices.SortedFunc(maps.Keys(restarts), func(a, b rollout.ContainerKey) int {
		return cmp.Or(cmp.Compare(restarts[a], restarts[b]), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Container, b.Container))
	})
	var counts []restartCount
	for _, key := range keys[:min(len(keys), maxEarlierRestarts)] {
		counts = append(counts, restartCount{key, restarts[key]})
	}
	if counts != nil {
		encodeAnnotation(u, earlierRestartsAnnotation, counts)
	}
}

// Flip is a move of the followed tags.
type Flip struct {
	At time.Time `json:"at"`
	// Digests are what the tags have served since, in the order of the record's containers.
	Digests []string `json:"digests"`
}

// LastFlip returns the last move that the record knows of. At first that is the move that it was created for.
func LastFlip(u *v1alpha1.ImageUpdate) Flip {
	if flip := decodeAnnotation[Flip](u, lastFlipAnnotation); !flip.At.IsZero() {
		return flip
	}
	return Flip{At: u.CreationTimestamp.Time, Digests: Digests(u)}
}

// SetLastFlip stores a later move on a record that holds a flapping tag.
func SetLastFlip(u *v1alpha1.ImageUpdate, flip Flip) {
	flip.At = flip.At.UTC().Truncate(time.Second)
	encodeAnnotation(u, lastFlipAnnotation, flip)
}

func decodeAnnotation[T any](u *v1alpha1.ImageUpdate, key string) T {
	var value, none T
	if text, ok := u.Annotations[key]; !ok || json.Unmarshal([]byte(text), &value) != nil {
		return none
	}
	return value
}

func encodeAnnotation[T any](u *v1alpha1.ImageUpdate, key string, value T) {
	text, _ := json.Marshal(value) // These types always encode.
	metav1.SetMetaDataAnnotation(&u.ObjectMeta, key, string(text))
}
