package action

import (
	"strings"
	"time"

	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

// PausedLabel keeps a pause through kubectl rollout undo, which replaces a Deployment's annotations and leaves its labels.
const PausedLabel = "skeg.dev/paused"

// Pause returns the marks that stop a workload's updates.
func Pause(m policy.Metadata) kubernetes.Marks {
	marks := set(m, "paused", "true")
	marks.Labels = spellings(m.Labels, "paused")
	marks.Labels[PausedLabel] = new("true")
	return marks
}

// Check returns the marks that ask for a poll now.
func Check(m policy.Metadata, now time.Time) kubernetes.Marks {
	return set(m, "check", now.UTC().Format(time.RFC3339Nano))
}

// Resume returns the marks that lift a pause, however it was written. They are empty if there is none.
func Resume(m policy.Metadata) kubernetes.Marks {
	return kubernetes.Marks{Annotations: spellings(m.Annotations, "paused"), Labels: spellings(m.Labels, "paused")}
}

// set removes the annotation's other spellings, which could outrank it. No label can.
func set(m policy.Metadata, setting, value string) kubernetes.Marks {
	annotations := spellings(m.Annotations, setting)
	annotations["skeg.dev/"+setting] = &value
	return kubernetes.Marks{Annotations: annotations}
}

// spellings maps each key that means the setting to nil.
func spellings(values map[string]string, setting string) map[string]*string {
	keys := map[string]*string{}
	for key := range values {
		_, name, _ := strings.Cut(key, "/")
		if policy.IsKey(key) && strings.EqualFold(strings.NewReplacer("-", "", "_", "").Replace(name), setting) {
			keys[key] = nil
		}
	}
	return keys
}
