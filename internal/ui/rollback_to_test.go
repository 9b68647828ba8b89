package ui

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/provider/kubernetes"
)

// addSuccess adds a good update of some containers, after which each tag has a digest of its own.
func (f *fixture) addSuccess(w *kubernetes.Workload, tag string, containers ...int) {
	digestOf := func(tag string) string { return fmt.Sprintf("sha256:%064x", tag) }
	for _, i := range containers {
		c := &f.addUpdateOf(w, &w.Containers[i], tag, v1alpha1.PhaseSucceeded, "PodsReady").Spec.Containers[0]
		c.From.Digest, c.LastGood.Digest, c.To.Digest = digestOf(c.From.Tag), digestOf(c.From.Tag), digestOf(tag)
	}
}

func (f *fixture) versions() []string {
	return mapSlice(get[workloadPage](f, webPath).Versions, func(e earlierVersion) string {
		containers := mapSlice(e.From, func(from containerImage) string { return from.Container })
		return fmt.Sprint(containers, " to ", e.To.Tag, " blocks ", e.Blocks[0].Version[:5], " ", e.Actions)
	})
}

func rollbackBody(t *testing.T, e earlierVersion) string {
	t.Helper()
	body, err := json.Marshal(actionRequest{From: e.From, To: e.To})
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func TestEveryEarlierVersionIsOfferedUnlessItIsBlocked(t *testing.T) {
	f := newFixture(t)
	w := f.deploy("web")
	for _, tag := range []string{"1.1.0", "1.2.0", "1.3.0"} {
		f.addSuccess(w, tag, 0)
	}
	f.addBlock(w, "1.1.0")
	expectEqual(t, "versions", f.versions(), []string{"[app] to 1.2.0 blocks 1.3.0 [rollback-to]", "[app] to 1.0.0 blocks 1.3.0 [rollback-to]"})

	f.options.ReadOnly = "actions are off"
	expectEqual(t, "on a read-only page", f.versions()[0], "[app] to 1.2.0 blocks 1.3.0 []")
}

func TestContainersOfOneRepositoryGoBackTogetherUnlessTheyAreOnOtherTags(t *testing.T) {
	f := newFixture(t)
	w := f.deployPod("web", map[string]string{"skeg.dev/policy": "minor"}, corev1.PodSpec{Containers: []corev1.Container{
		f.container("app", "web:1.0.0"), f.container("jobs", "web:1.0.0"),
		f.container("legacy", "web:0.9.0"), f.container("proxy", "proxy:1.0.0"),
	}})
	f.addSuccess(w, "1.1.0", 0, 1, 3)

	expectEqual(t, "versions", f.versions(), []string{
		"[app jobs] to 1.0.0 blocks 1.1.0 [rollback-to]", "[proxy] to 1.0.0 blocks 1.1.0 [rollback-to]",
	})
	half := get[workloadPage](f, webPath).Versions[0]
	half.From = half.From[:1]
	expectResponse(t, f.call(http.MethodPost, webPath+"/rollback-to", rollbackBody(t, half), asJSON), http.StatusConflict, "[app jobs]")
}

func TestARollbackToAVersionIsStoredOnlyForTheImageThatWasSeen(t *testing.T) {
	f := newFixture(t)
	withRegistry(t, f)
	w, writes := f.deploy("web"), f.withRecordServer()
	post := func(e earlierVersion, status int, words string) {
		t.Helper()
		expectResponse(t, f.call(http.MethodPost, webPath+"/rollback-to", rollbackBody(t, e), asJSON), status, words)
	}
	f.addSuccess(w, "1.1.0", 0)
	stale := get[workloadPage](f, webPath).Versions[0]
	f.addSuccess(w, "1.2.0", 0)
	fresh := get[workloadPage](f, webPath).Versions[1]
	otherBuild, unknown := fresh.From[0], fresh.From[0]
	otherBuild.Digest, unknown.Container = newDigest, "other"

	post(stale, http.StatusConflict, "container app now has 1.2.0@")
	post(earlierVersion{From: []containerImage{otherBuild}, To: fresh.To}, http.StatusConflict, "not the image that you saw")
	post(earlierVersion{From: []containerImage{unknown}, To: fresh.To}, http.StatusConflict, "has no policy")
	post(earlierVersion{From: fresh.From, To: version{"0.9.0", image.Digest(newDigest)}}, http.StatusConflict, "not in the workload's history")
	post(earlierVersion{To: fresh.To}, http.StatusBadRequest, "the images that you saw")
	expectEqual(t, "writes after the refusals", *writes, nil)

	post(fresh, http.StatusOK, `"blocked":["1.2.0@`)
	expectEqual(t, "writes", *writes, []string{"POST imageupdates"})
}

func BenchmarkAWorkloadWithALongHistory(b *testing.B) {
	f := newFixture(b)
	w := f.deploy("web")
	for i := range 200 {
		f.addSuccess(w, fmt.Sprintf("1.%d.0", i+1), 0)
	}
	for b.Loop() {
		if reply := f.call(http.MethodGet, webPath, ""); reply.Code != http.StatusOK {
			b.Fatal(reply.Body)
		}
	}
}
