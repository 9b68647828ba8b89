package client

import (
	"strings"
	"time"

	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

// PausedLabel keeps a pause through kubectl rollout undo, which replaces a Deployment's annotations and leaves its labels.
const PausedLabel = "skeg.dev/paused"

// PauseMarks returns the labels and annotations that stop a workload's updates.
func PauseMarks(m policy.Metadata) kubernetes.Marks {
	marks := setAnnotation(m, "paused", "true")
	marks.Labels = spellings(m.Labels, "paused")
	marks.Labels[PausedLabel] = new("true")
	return marks
}

// CheckMarks returns the marks that ask for a poll now.
func CheckMarks(m policy.Metadata, now time.Time) kubernetes.Marks {
	return setAnnotation(m, "check", now.UTC().Format(time.RFC3339Nano))
}

// ResumeMarks returns the marks that lift a pause, however it was written. They are empty if there is none.
func ResumeMarks(m policy.Metadata) kubernetes.Marks {
	return kubernetes.Marks{Annotations: spellings(m.Annotations, "paused"), Labels: spellings(m.Labels, "paused")}
}

// setAnnotation also removes the annotation's other spellings, which could take precedence over it. No label can.
func setAnnotation(m policy.Metadata, setting, value string) kubernetes.Marks {
	annotations := spellings(m.Annotations, setting)
	annotations["skeg.dev/"+setting] = &value
	return kubernetes.Marks{Annotations: annotations}
}

// spellings returns every key that is a spelling of the setting. Each has a nil value, which removes the key in a patch.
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
