package helm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/provider/kubernetes"
)

// keelBlock is the value keel. Its settings stay text, so that a wrong one gets the same error as in an annotation.
type keelBlock struct {
	Policy, Trigger, PollSchedule, MatchTag, MatchPreRelease, Approvals, ApprovalDeadline scalar
	NotificationChannels                                                                  []string
	Images                                                                                []keelImage
}

type keelImage struct {
	// Repository and Tag are paths into the values. Without Tag, the first leads to a whole reference.
	Repository, Tag               string
	ReleaseNotes, ImagePullSecret string
}

// scalar is a string, a number or a boolean as text.
type scalar string

func (s *scalar) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, (*string)(s)) != nil {
		*s = scalar(text)
	}
	return nil
}

// keelSettings returns the policy.HelmValuesAnnotation for each workload that the release's keel block names.
// The error says what in the block has no effect.
func (r *release) keelSettings() (map[kubernetes.Key]string, error) {
	values, err := r.values()
	if err != nil || values["keel"] == nil {
		return nil, err
	}
	var block keelBlock
	text, _ := json.Marshal(values["keel"]) // It has just been decoded.
	if err := json.Unmarshal(text, &block); err != nil || block.Policy == "" {
		return nil, err
	}
	tree, err := r.valuesTree()
	if err != nil {
		return nil, err
	}
	all, m := map[kubernetes.Key]map[string]string{}, r.readManifest()
	for _, named := range block.Images {
		found := false
		for _, c := range m.containers {
			// A release must not give settings to another namespace.
			if c.workload.Namespace == r.secret.Namespace && named.matches(values, c.Image) && !usesAnotherValue(tree, m, c, cmp.Or(named.Tag, named.Repository)) {
				found, all[c.workload] = true, block.addSettings(all[c.workload], named, c.Name)
			}
		}
		if !found {
			err = fmt.Errorf("no workload has the image that the path %q leads to", named.Repository)
		}
	}
	if len(block.Images) == 0 {
		err = errors.New("it has no images")
	}
	annotations := map[kubernetes.Key]string{}
	for key, settings := range all {
		text, _ := json.Marshal(settings) // Strings always encode.
		annotations[key] = string(text)
	}
	return annotations, err
}

func (b keelBlock) addSettings(settings map[string]string, named keelImage, container string) map[string]string {
	if settings == nil {
		settings = map[string]string{"skeg.dev/write-back": "helm", "keel.sh/initContainers": "true", "keel.sh/imageVolumes": "true"}
	}
	for key, value := range map[string]scalar{
		"policy": b.Policy, "trigger": b.Trigger, "pollSchedule": b.PollSchedule, "matchTag": b.MatchTag, "matchPreRelease": b.MatchPreRelease,
		"approvals": b.Approvals, "approvalDeadline": b.ApprovalDeadline, "notify": scalar(strings.Join(b.NotificationChannels, ",")),
		"releaseNotes": scalar(named.ReleaseNotes), "imagePullSecret": scalar(named.ImagePullSecret),
	} {
		if value != "" {
			settings["keel.sh/"+key] = string(value)
		}
	}
	// Several paths may hold one image, and Keel then moves them together.
	const monitored = "keel.sh/monitorContainers"
	key := "skeg.dev/write-back-key." + container
	if settings[key] == "" {
		settings[monitored] = strings.TrimPrefix(settings[monitored]+"|^"+container+"$", "|")
	}
	settings[key] = strings.TrimPrefix(settings[key]+","+cmp.Or(named.Tag, named.Repository), ",")
	return settings
}

// matches allows for a registry that the chart takes from another value, and for a tag that defaults to its appVersion.
func (i keelImage) matches(values object, ref image.Reference) bool {
	name, tag := valueAt(values, i.Repository), valueAt(values, i.Tag)
	named, err := image.Parse(name)
	if err != nil || named.Repository != ref.Repository && !strings.HasSuffix(ref.Name, "/"+named.Name) {
		return false
	}
	tag, _, _ = strings.Cut(cmp.Or(tag, named.Tag), "@")
	return tag == "" || tag == ref.EffectiveTag()
}

func valueAt(values object, path string) string {
	value, _, _ := unstructured.NestedFieldNoCopy(values, strings.Split(strings.TrimSpace(path), ".")...)
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}
