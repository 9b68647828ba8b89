package client

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

func podImage(pod *rollout.Pod, name string) string {
	container, _ := pod.Container(name)
	ref, err := image.Parse(container.Image)
	if err != nil {
		return sanitize.Line(container.Image)
	}
	return update.Short(ref.EffectiveTag(), cmp.Or(ref.Digest, image.DigestOfImageID(container.ImageID)))
}

func podState(pod *rollout.Pod) string {
	switch {
	case pod.Disruption != "" && !pod.Live():
		what, _, _ := strings.Cut(pod.Disruption, " (")
		return what
	case pod.Terminating:
		return "terminating"
	case pod.Succeeded:
		return "completed"
	case pod.Ready():
		return "ready"
	case pod.Unschedulable != "":
		return "unschedulable"
	}
	state := "running, not ready"
	for _, c := range pod.Containers {
		switch {
		case c.Trouble != nil && c.Trouble.Exited && c.Restarts > 0:
			return fmt.Sprintf("exit code %d, restart %d", c.Trouble.ExitCode, c.Restarts)
		case c.Trouble != nil && c.Trouble.Exited:
			return fmt.Sprintf("exit code %d", c.Trouble.ExitCode)
		case c.Trouble != nil:
			return c.Trouble.Reason
		case c.ImageID == "":
			state = "starting"
		}
	}
	if pod.Failed {
		return "failed"
	}
	return state
}

// progressFrom returns the progress of someone who starts to watch now. It has no NewestPodAtStart, so the restarts
// of every pod count. Started must be set, or each of a DaemonSet's nodes would be taken for one that joined later.
func progressFrom(now time.Time) rollout.Progress {
	return rollout.Progress{Started: now, LastProgress: now}
}

func (w *Workload) maxRestarts() int32 {
	if w.Settings.Managed() {
		return w.Settings.MaxRestarts
	}
	return policy.DefaultMaxRestarts
}
