package harness

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"k8s.io/apimachinery/pkg/api/meta"

	"skeg.dev/skeg/api/v1alpha1"
)

// Updates returns the app's own records, in the order of their creation.
func (a *App) Updates() []v1alpha1.ImageUpdate {
	a.w.t.Helper()
	own := slices.DeleteFunc(a.w.Records(), func(u v1alpha1.ImageUpdate) bool { return u.Spec.Workload.Name != a.spec.Name })
	slices.SortFunc(own, func(a, b v1alpha1.ImageUpdate) int { return cmp.Compare(a.Spec.Sequence, b.Spec.Sequence) })
	return own
}

// AwaitUpdate waits until the app's nth record, counted from one, has this phase and reason. An empty reason matches
// any. The test fails at once if the record finishes with another phase or reason.
func (a *App) AwaitUpdate(n int64, phase v1alpha1.Phase, reason string) v1alpha1.ImageUpdate {
	a.w.t.Helper()
	var found v1alpha1.ImageUpdate
	a.w.Eventually("an update of "+a.spec.Name+" is "+string(phase)+" "+reason, func() bool {
		a.w.t.Helper()
		for _, u := range a.Updates() {
			if u.Spec.Sequence == n {
				found = u
			}
		}
		status := found.Status
		matches := status.Phase == phase && cmp.Or(reason, status.Reason) == status.Reason
		if !matches && status.FinishedAt != nil {
			a.w.t.Fatalf("%s ended as %s %s, want %s %s: %s",
				found.Name, status.Phase, status.Reason, phase, reason, status.Message)
		}
		return matches
	})
	return found
}

// AwaitSoak waits until the condition Stable of the app's nth record has this reason.
func (a *App) AwaitSoak(n int64, reason string) {
	a.w.t.Helper()
	a.w.Eventually("a soak of "+a.spec.Name+" is "+reason, func() bool {
		return slices.ContainsFunc(a.Updates(), func(u v1alpha1.ImageUpdate) bool {
			stable := meta.FindStatusCondition(u.Status.Conditions, "Stable")
			return u.Spec.Sequence == n && stable != nil && stable.Reason == reason
		})
	})
}

// AwaitDelivered waits until the app's records show that every notice has been delivered. A daemon that is killed
// before then sends those notices again after its restart, as it should.
func (a *App) AwaitDelivered() {
	a.w.t.Helper()
	a.w.Eventually("every delivery for "+a.spec.Name+" is on record", func() bool {
		return !slices.ContainsFunc(a.Updates(), func(u v1alpha1.ImageUpdate) bool {
			return slices.ContainsFunc(u.Status.Notices, func(n v1alpha1.Notice) bool { return len(n.Undelivered) > 0 })
		})
	})
}

// NoticesOf returns the app's notices of one event, such as "Reverted".
func (a *App) NoticesOf(event string) []Notice {
	a.w.t.Helper()
	return slices.DeleteFunc(a.w.Sink.Notices(), func(n Notice) bool {
		var body struct{ Event string }
		a.w.Must(json.Unmarshal([]byte(n.Body), &body))
		return body.Event != event || path.Base(n.Identifier) != a.spec.Name
	})
}

// AwaitNotice waits for the app's first notice of an event.
func (a *App) AwaitNotice(event string) Notice {
	a.w.t.Helper()
	a.w.Eventually("there is a notice of "+event+" for "+a.spec.Name, func() bool { return len(a.NoticesOf(event)) > 0 })
	return a.NoticesOf(event)[0]
}

// PushPlatforms points a tag at an OCI index of builds that were pushed
// before, each relabelled for its architecture, and returns the index's digest.
func (r *Repository) PushPlatforms(tag string, digestByArchitecture map[string]string) string {
	r.w.t.Helper()
	var index v1.ImageIndex = empty.Index
	for architecture, digest := range digestByArchitecture {
		image, err := remote.Image(r.tag(tag).Digest(digest), r.options()...)
		r.w.Must(err)
		config, err := image.ConfigFile()
		r.w.Must(err)
		if config.Architecture != architecture {
			config.Architecture = architecture
			image, err = mutate.ConfigFile(image, config)
			r.w.Must(err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: image, Descriptor: v1.Descriptor{Platform: config.Platform()},
		})
	}
	r.w.Must(remote.WriteIndex(r.tag(tag), index, r.options()...))
	digest, err := index.Digest()
	r.w.Must(err)
	return digest.String()
}
