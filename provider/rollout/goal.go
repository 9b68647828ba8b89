package rollout

import (
	"slices"
	"time"

	"skeg.dev/skeg/image"
)

// Goal says what a rollout must reach, and when to give up.
type Goal struct {
	// Targets may be empty; the workload's present template is then the whole goal.
	Targets []Target
	// Terminate is true if the user chose that strategy. It allows one
	// unavailable pod at least, and evictions from an OnDelete workload.
	Terminate bool
	// Timeout is the time allowed without progress. Zero means the workload's
	// own progress deadline, else ten minutes.
	Timeout time.Duration
	// MaxRestarts of one new container end the wait. Zero means no limit.
	MaxRestarts int32
	// EarlierRestarts are the restarts from before the rollout, which MaxRestarts leaves out. The restarts of
	// a pod that is older than the rollout count only if it is listed here.
	EarlierRestarts map[ContainerKey]int32
	FailFast        bool
	// WaitForEviction stops the timeout while a refused eviction is all that holds the rollout.
	WaitForEviction bool
	// WatchedSince is when the observer last began to see the cluster. Time
	// before it is no evidence, so the timeout does not count it.
	WatchedSince time.Time
	// Paused holds evictions and the timeout, as a paused workload does.
	Paused Cause
	// Withheld holds evictions. The timeout stops while that is all that blocks.
	Withheld Cause
	// Refused is why the last eviction did not happen, if it did not.
	Refused Cause
}

// Target is the image that one container must run.
type Target struct {
	Container string
	Digest    image.Digest
	// Pinned is true if the template names the digest, so no runtime can run another.
	Pinned bool
	// Same are sightings known to be this image under another digest, and
	// Other those known to be another image. A pod that is in neither list is unverified.
	Same, Other []Sighting
}

// podState is how a pod relates to the goal. A higher value outweighs a lower one.
type podState int

const (
	onTarget podState = iota
	// starting pods have no image yet.
	starting
	// unverified pods run a digest that has not been compared with the target.
	unverified
	oldImage
	oldTemplate
)

func (t Target) stateOf(pod *Pod) podState {
	if _, isContainer := pod.Container(t.Container); !isContainer && t.Pinned {
		return onTarget // An image volume reports no digest.
	}
	sighting, started := pod.Sighting(t.Container)
	switch {
	case !started:
		return starting
	case t.Pinned, image.DigestOfImageID(sighting.ImageID) == t.Digest, slices.Contains(t.Same, sighting):
		return onTarget
	case slices.Contains(t.Other, sighting):
		return oldImage
	}
	return unverified
}

func (g Goal) stateOf(pod *Pod) podState {
	if !pod.Current {
		return oldTemplate
	}
	worst := onTarget
	for _, target := range g.Targets {
		worst = max(worst, target.stateOf(pod))
	}
	return worst
}
