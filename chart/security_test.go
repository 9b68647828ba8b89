package chart

import (
	"fmt"
	"regexp"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

func podOf(t *testing.T, all manifests) corev1.PodSpec {
	t.Helper()
	return only[appsv1.Deployment](t, all, "Deployment").Spec.Template.Spec
}

// runAsIDs returns the user and group that the pod spec sets for a container, as "USER:GROUP", with -1 for an unset
// one.
func runAsIDs(pod corev1.PodSpec, index int) string {
	shared := ptr.Deref(pod.SecurityContext, corev1.PodSecurityContext{})
	own := ptr.Deref(pod.Containers[index].SecurityContext, corev1.SecurityContext{})
	return fmt.Sprintf("%d:%d", ptr.Deref(own.RunAsUser, ptr.Deref(shared.RunAsUser, -1)),
		ptr.Deref(own.RunAsGroup, ptr.Deref(shared.RunAsGroup, -1)))
}

// OpenShift's restricted-v2 refuses a pod that asks for an ID outside its namespace's range.
func TestThePodRunsAsTheImagesUser(t *testing.T) {
	pod := podOf(t, render(t, "{}"))
	if got := runAsIDs(pod, 0); got != "-1:-1" || pod.SecurityContext.FSGroup != nil {
		t.Errorf("the pod asks for %s and fsGroup %v, want neither", got, pod.SecurityContext.FSGroup)
	}
	if !ptr.Deref(pod.SecurityContext.RunAsNonRoot, false) {
		t.Error("the pod may run as root")
	}
	// The test of hack/mkimage checks the same of the image that it builds.
	if !regexp.MustCompile(`(?m)^USER [1-9]\d*:[1-9]\d*$`).MatchString(read(t, "../Dockerfile")) {
		t.Error("the Dockerfile has no numeric user other than root, which runAsNonRoot needs")
	}
}

func TestValuesSetTheUser(t *testing.T) {
	pod := podOf(t, render(t, "podSecurityContext: {runAsUser: 1000, runAsGroup: 2000, fsGroup: 3000}"))
	if got := runAsIDs(pod, 0); got != "1000:2000" || ptr.Deref(pod.SecurityContext.FSGroup, -1) != 3000 {
		t.Errorf("the pod asks for %s and fsGroup %v", got, pod.SecurityContext.FSGroup)
	}
}

func TestASidecarGetsAUserOnlyWhereItWouldLackOne(t *testing.T) {
	const bare = "extraContainers: [{name: proxy, image: proxy}]\n"
	with := func(context string) string {
		return "extraContainers: [{name: proxy, image: proxy, securityContext: " + context + "}]"
	}
	for values, want := range map[string]string{
		bare:                                   "65532:65532",
		with("{readOnlyRootFilesystem: true}"): "65532:65532",
		with("{runAsGroup: 0}"):                "65532:0",
		with("{runAsUser: 0}"):                 "0:-1",
		with("{runAsUser: null}"):              "-1:-1",
		bare + "podSecurityContext: {runAsUser: 1000}":  "1000:-1",
		bare + "podSecurityContext: {runAsGroup: 2000}": "65532:2000",
		bare + "podSecurityContext: null":               "-1:-1",
	} {
		if got := runAsIDs(podOf(t, render(t, values)), 1); got != want {
			t.Errorf("%s: the sidecar runs as %s, want %s", values, got, want)
		}
	}
	if got := runAsIDs(podOf(t, render(t, bare, "--api-versions=security.openshift.io/v1")), 1); got != "-1:-1" {
		t.Errorf("on OpenShift the sidecar asks for %s", got)
	}
}
