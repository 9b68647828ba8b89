package ui

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/update"
)

func TestUnderNewestTheTagsAreInTheOrderOfTheirPushesAndOlderOnesAreOnlyCounted(t *testing.T) {
	f := newFixture(t)
	pushes := []string{"sha-c", "sha-f", "sha-a", "sha-e"}
	seen := append([]string{"sha-0", "sha-1", "sha-9"}, pushes...)
	// The daemon has yet to see sha-b.
	withRegistry(t, f, append([]string{"pr-1", "sha-b"}, seen...)...)
	w := f.deployPod("web", map[string]string{"skeg.dev/policy": "newest:sha-*"}, corev1.PodSpec{
		Containers: []corev1.Container{f.container("app", "web:sha-a")},
	})
	order, err := json.Marshal(update.TagOrder{
		Policy: "newest:sha-*", Pushes: mapSlice(pushes, func(tag string) update.Push { return update.Push{Tags: []string{tag}} }),
	})
	if err != nil {
		t.Fatal(err)
	}
	baseline := f.addUpdate(w, "sha-a", v1alpha1.PhasePending, "")
	baseline.Spec.Trigger = v1alpha1.TriggerBaseline
	baseline.Annotations = map[string]string{
		"skeg.dev/tag-order": string(order), "skeg.dev/seen-tags": string(update.TagSet{}.With(seen).Encode()),
	}

	report := get[tagsPage](f, webPath+"/tags").Containers[0]

	expectEqual(t, "the choice is named in "+report.Reason, strings.HasPrefix(report.Reason, "sha-b is the last push"), true)
	expectEqual(t, "tags", mapSlice(report.Passed, func(p passedTag) string { return p.Tag }), []string{"sha-e", "sha-f", "sha-c", "pr-1"})
	expectEqual(t, "reasons", []string{report.Passed[0].Reason, report.Passed[1].Reason},
		[]string{"allowed, but sha-b was pushed later", "pushed before sha-a"})
	expectEqual(t, "older tags", report.OlderCount, 3)
}
