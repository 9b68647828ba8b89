package kubernetes

import (
	"fmt"

	"skeg.dev/skeg/policy"
)

// warnOfDigestOnlyImages warns of each tracked container whose image has a digest and no tag. Every policy
// starts from the current tag, so none can update such an image.
func (w *Workload) warnOfDigestOnlyImages() {
	for _, c := range w.Containers {
		if _, tracked := w.Settings.Rule(c.Name); tracked && c.Image.EffectiveTag() == "" {
			w.Settings.Warnings = append(w.Settings.Warnings, fmt.Sprintf(
				"%s is never updated, because its image has a digest and no tag to follow: write the image as %s:TAG@DIGEST",
				c.describe(), c.Image.Name))
		}
	}
}

// warnOfUntrackedContainers warns of each container that updates would leave behind: it has the repository of a
// tracked container, and is untracked only by default. Tags are neither compared nor quoted, so that the warning
// stays the same after the tracked container has moved to another tag.
func (w *Workload) warnOfUntrackedContainers() {
	for _, c := range w.Containers {
		if _, tracked := w.Settings.Rule(c.Name); tracked {
			continue
		}
		other, rule, found := w.trackedWithSameRepository(c)
		if !found {
			continue
		}
		switchKey, byDefault := policy.UntrackedByDefault(*w.Metadata, policy.Container{Name: c.Name, Role: c.Role})
		if !byDefault {
			continue
		}
		setting := fmt.Sprintf("skeg.dev/policy.%s: %q", c.Name, rule)
		if switchKey != "" {
			setting = fmt.Sprintf(`skeg.dev/%s: "true" or %s`, switchKey, setting)
		}
		w.Settings.Warnings = append(w.Settings.Warnings, fmt.Sprintf(
			"%s uses the same repository as %s but is not tracked, so updates leave it behind: "+
				`set %s to track it, or skeg.dev/policy.%s: "never" to leave it as it is`,
			c.describe(), other.describe(), setting, c.Name))
	}
}

// trackedWithSameRepository returns the first container that Skeg can update and that has the repository of c.
func (w *Workload) trackedWithSameRepository(c Container) (Container, policy.Rule, bool) {
	if c.Image.Repository == "" {
		return Container{}, policy.Rule{}, false
	}
	for _, other := range w.Containers {
		rule, tracked := w.Settings.Rule(other.Name)
		if tracked && other.Image.Repository == c.Image.Repository && other.Image.EffectiveTag() != "" {
			return other, rule, true
		}
	}
	return Container{}, policy.Rule{}, false
}

// describe names the container with its role, for a message.
func (c Container) describe() string {
	switch c.Role {
	case policy.RoleInit, policy.RoleSidecar:
		return "init container " + c.Name
	case policy.RoleVolume:
		return "image volume " + c.Name
	default:
		return "container " + c.Name
	}
}
