package kubernetes

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestANewNamespaceTakesTheFreezeOfAll(t *testing.T) {
	namespace := func(name string, day int, annotations map[string]string) *Namespace {
		created := metav1.Date(2027, 1, day, 0, 0, 0, 0, time.UTC)
		meta := metav1.ObjectMeta{Name: name, CreationTimestamp: created, Annotations: annotations}
		return convertNamespace(&corev1.Namespace{ObjectMeta: meta})
	}
	// A slip in another of kube-system's settings must not lift the freeze.
	system := namespace(metav1.NamespaceSystem, 1, map[string]string{
		freezeUntil: "2027-01-20", freezeBy: "ops", freezeAllSince: "2027-01-10T00:00:00Z", "skeg.dev/polcy": "minor",
	})
	for name, c := range map[string]struct {
		created     int
		annotations map[string]string
		frozen      bool
	}{
		"created before":     {9, nil, false},
		"created since":      {10, nil, true},
		"unfrozen by itself": {11, map[string]string{freezeUntil: "2027-01-11"}, false},
		"from a backup":      {11, map[string]string{"skeg.dev/freezeUntil": "2026-12-24", freezeReason: "old"}, true},
	} {
		settings := namespace("shop", c.created, c.annotations).withFreezeOf(system).Settings
		got := settings.Freeze()
		if settings.Err() != nil || (got == system.Settings.Freeze()) != c.frozen {
			t.Errorf("%s: got %v, %v", name, got, settings.Err())
		}
	}
}
