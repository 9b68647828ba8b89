package update

import (
	"slices"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/times"
	"skeg.dev/skeg/provider/rollout"
)

// soakProgress is what a record stores while it soaks. As long as one pod stays ready, that pod shows for how long
// the image has run. So this is written again only if the last such pod goes, or if the pod template changes.
type soakProgress struct {
	// Counted is how long pods ran before Since.
	Counted time.Duration `json:"counted,omitempty"`
	// Since is a time from which some pod has been ready without a break. If Stopped is true, it is when the last pod went.
	Since   time.Time `json:"since"`
	Stopped bool      `json:"stopped,omitempty"`
	// OtherDigests has the digests under which runtimes report a container's image, besides the record's own.
	OtherDigests map[string][]image.Digest `json:"otherDigests,omitempty"`
	soakStart
}

// soakStart describes the pods when they were last all ready on a new template. Only what has happened since is evidence.
type soakStart struct {
	// ReadyAt is when the last of them became ready. It comes from the pods, so that it can be compared with the nodes' other times.
	ReadyAt  time.Time `json:"readyAt"`
	Revision string    `json:"revision,omitempty"`
	Replicas int32     `json:"replicas"`
	// Restarts has the highest restart count of each container.
	Restarts map[string]int32 `json:"restarts,omitempty"`
}

func newSoakProgress(w *Workload, changes []*Change, now time.Time) soakProgress {
	progress := soakProgress{OtherDigests: map[string][]image.Digest{}}
	var pods []*rollout.Pod
	for i := range w.Pods {
		if pod := &w.Pods[i]; pod.Ready() && pod.Current {
			pods = append(pods, pod)
		}
	}
	for _, c := range changes {
		for _, sighting := range sightings(pods, c.Name) {
			digest := image.DigestOfImageID(sighting.ImageID)
			if string(digest) != c.To.Digest && !slices.Contains(progress.OtherDigests[c.Name], digest) {
				progress.OtherDigests[c.Name] = append(progress.OtherDigests[c.Name], digest)
			}
		}
	}
	progress.soakStart = newSoakStart(pods, w.Rollout.Replicas)
	progress.Since = times.Later(now, firstReady(pods)).UTC()
	return progress
}

func newSoakStart(pods []*rollout.Pod, replicas int32) soakStart {
	start := soakStart{Replicas: replicas, Restarts: map[string]int32{}}
	for _, pod := range pods {
		start.Revision, start.ReadyAt = pod.Revision, times.Later(start.ReadyAt, upSince(pod)).UTC()
		for _, container := range pod.Containers {
			if container.Restarts > start.Restarts[container.Name] {
				start.Restarts[container.Name] = container.Restarts
			}
		}
	}
	return start
}

// upSince returns the time since which a ready pod has been ready with no restart.
func upSince(pod *rollout.Pod) time.Time {
	since := times.Later(pod.Created, pod.ReadySince)
	for _, container := range pod.Containers {
		since = times.Later(since, container.RunningSince)
	}
	return since
}

// firstReady returns when the pod became ready that has been so for longest. It is zero if none is ready.
func firstReady(pods []*rollout.Pod) (first time.Time) {
	for _, pod := range pods {
		first = times.Earlier(first, pod.ReadySince)
	}
	return first
}

// end returns when a soak of this length is over. It is zero while the clock is stopped.
func (p soakProgress) end(length time.Duration) time.Time {
	if p.Stopped {
		return time.Time{}
	}
	return p.Since.Add(length - p.Counted)
}

// runsImage reports whether the pod has the change's image. A pod may have pulled another one from a bare tag.
func (p soakProgress) runsImage(pod *rollout.Pod, c *Change) bool {
	container, isContainer := pod.Container(c.Name)
	if !isContainer {
		// An image volume reports no digest.
		return pod.Revision == p.Revision || c.InPlace && pod.Current
	}
	return hasDigest(container, c.To.Digest) || slices.Contains(p.OtherDigests[c.Name], image.DigestOfImageID(container.ImageID))
}

// advanceSoakClock returns the progress brought up to date with the pods.
func (d *decision) advanceSoakClock(u *Update, watch *soakWatch) soakProgress {
	progress, first := watch.soakProgress, firstReady(watch.pods)
	if watch.hasNewTemplate() {
		progress.soakStart = newSoakStart(watch.pods, d.Rollout.Replicas)
	}
	switch {
	case progress.Stopped && first.IsZero():
		return progress
	case progress.Stopped:
		progress.Since, progress.Stopped = times.Later(progress.Since, first).UTC(), false
		return progress
	case !first.IsZero() && !first.After(progress.Since):
		if d.plan.Local.soaksSeenAt == nil {
			d.plan.Local.soaksSeenAt = map[string]time.Time{}
		}
		d.plan.Local.soaksSeenAt[u.Name] = d.now
		return progress
	}
	// The pods that were ready at Since are gone. Their time counts only if this process saw them run until now.
	stoppedAt := times.Earlier(d.now, first)
	if seenAt, seen := d.facts.Local.soaksSeenAt[u.Name]; seen && !seenAt.Before(d.facts.WatchedSince) {
		progress.Counted += max(0, stoppedAt.Sub(progress.Since))
	}
	progress.Since, progress.Stopped = times.Later(stoppedAt, first).UTC(), first.IsZero()
	return progress
}
