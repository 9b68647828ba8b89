package e2e

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

// These tests check what Skeg does when something else changes or owns a workload: kubectl, an admission webhook, an
// operator or a node.

func TestAPauseSurvivesRolloutUndoAndAGateThatItRemovesIsAnnounced(t *testing.T) {
	w := cluster.World(t)
	app, sh := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags("skeg.dev/paused=false")}), shell{t, w}
	w.Start()
	app.Push("1.1.0", "new", harness.Good)
	app.ExpectSuccess("new")
	sh.expect("pause deploy/web", 0)
	changeSetting(w, "skeg.dev/approvals=1")
	app.AwaitRolledOut()

	w.Kubectl("rollout", "undo", "deployment/web")

	expectMention(t, awaitWarning(w, "web", "GateUndone").Message, "updates: approvals 1;")
	app.Push("1.2.0", "later", harness.Good)
	app.AwaitUpdate(2, v1alpha1.PhasePending, "Paused")
	sh.expect("resume deploy/web", 0)
	app.AwaitUpdate(2, v1alpha1.PhaseSucceeded, "")
	expectEqual(t, "warnings", len(app.NoticesOf("Warning")), 1)
}

// moveImagesTo has admission replace the registry host in each Deployment of the world, as a Kyverno policy would.
func moveImagesTo(t *testing.T, w *harness.World, host string) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		var review admissionv1.AdmissionReview
		var deployment appsv1.Deployment
		if json.NewDecoder(request.Body).Decode(&review) != nil || json.Unmarshal(review.Request.Object.Raw, &deployment) != nil {
			reply.WriteHeader(http.StatusBadRequest)
			return
		}
		_, path, _ := strings.Cut(deployment.Spec.Template.Spec.Containers[0].Image, "/")
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: []byte("[" + addAt("/spec/template/spec/containers/0/image", `"`+host+"/"+path+`"`) + "]"),
		}
		_ = json.NewEncoder(reply).Encode(review)
	}))
	certificate, key, err := cert.GenerateSelfSignedCertKey(w.HostIP, nil, nil)
	w.Must(err)
	pair, err := tls.X509KeyPair(certificate, key)
	w.Must(err)
	w.Must(server.Listener.Close())
	server.Listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(w.HostIP, "0"))
	w.Must(err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	server.StartTLS()
	t.Cleanup(server.Close)
	w.Apply(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration,
  metadata: {name: %[1]s, ownerReferences: [{apiVersion: v1, kind: Namespace, name: %[1]s, uid: %[2]s}]},
  webhooks: [{name: mirror.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: %[3]q, caBundle: %[4]q},
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
    rules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [UPDATE]}]}]}`,
		w.Namespace, w.Kubectl("get", "namespace", w.Namespace, "-o", "jsonpath={.metadata.uid}"),
		server.URL, base64.StdEncoding.EncodeToString(certificate)))
	w.Eventually("admission moves images", func() bool {
		return strings.Contains(w.Kubectl("annotate", "deployment/web", "example.com/try=1", "--dry-run=server", "-o", "yaml"),
			host+"/")
	})
}

func TestAnImageThatAdmissionMovesToAMirrorGetsItsVerdictAndItsRollback(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags("skeg.dev/max-restarts=1", "skeg.dev/on-failure=rollback")})
	app.AwaitRolledOut()
	moveImagesTo(t, w, w.Registry)
	w.Start()

	app.Push("1.1.0", "new", harness.Crash)

	app.AwaitUpdate(1, v1alpha1.PhaseFailed, "ContainerCrashing")
	app.AwaitUpdate(2, v1alpha1.PhaseSucceeded, "")
	expectEqual(t, "image", app.SpecImage(), w.Registry+"/"+app.Path+":1.0.0")
	w.Consistently("the failed tag is blocked", harness.QuietPeriod, func() bool { return len(app.Updates()) == 2 })
}

func TestFlaggersPrimaryIsLeftAloneAndAnotherOwnerIsWarnedOf(t *testing.T) {
	w := cluster.World(t)
	primary := w.Deploy(harness.Workload{Name: "primary", Idle: true, Tag: "1.0.0", Settings: polledTags()})
	operated := w.Deploy(harness.Workload{Name: "operated", Idle: true, Tag: "1.0.0", Settings: polledTags()})
	// The cluster serves neither kind, so its garbage collector cannot find that the owners are missing.
	for name, owner := range map[string]string{
		"primary": `"flagger.app/v1beta1", "kind": "Canary"`, "operated": `"example.com/v1", "kind": "Shop"`,
	} {
		w.Kubectl("patch", "deployment", name, "-p",
			`{"metadata": {"ownerReferences": [{"apiVersion": `+owner+`, "name": "main", "uid": "1", "controller": true}]}}`)
	}
	primary.Push("1.1.0", "new", harness.Good)
	operated.Push("1.1.0", "new", harness.Good)

	w.Start()

	awaitWarningEvent(w, primary, "canary analysis")
	awaitWarningEvent(w, operated, "Shop main owns this Deployment")
	operated.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	applyImageAs(t, w, "shop-operator", "operated", operated.Image+":1.0.0")
	expectMention(t, operated.AwaitNotice("Reverted").Message, "strategy: terminate")
	expectEqual(t, "the primary's image", primary.SpecImage(), primary.Image+":1.0.0")
}

// The second node has no kubelet: the test reports its state, and the real controllers do the rest.
func TestADaemonSetWithAFailedNodeSucceedsThoughNodesCannotBeRead(t *testing.T) {
	w := cluster.Alone(t)
	w.Start().Kill() // Only a daemon with rights on the whole cluster can install the CRD.
	// The DaemonSet's controller counts the failed node against maxUnavailable, and would never move with a budget of one.
	const budgetOfTwo = "updateStrategy: {rollingUpdate: {maxUnavailable: 2}}"
	app := w.Deploy(harness.Workload{Kind: "DaemonSet", Tag: "1.0.0", Spec: budgetOfTwo, Settings: polledTags()})
	reportNode := func(ready string) {
		w.Kubectl("patch", "node", w.Namespace, "--subresource=status", "-p",
			`{"status": {"allocatable": {"pods": "9"}, "capacity": {"pods": "9"},
"conditions": [{"type": "Ready", "status": "`+ready+`"}]}}`)
	}
	w.Apply(fmt.Sprintf(
		"{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {kubernetes.io/os: linux, kubernetes.io/arch: %s}}}",
		w.Namespace, runtime.GOARCH))
	t.Cleanup(func() {
		w.Must(w.Kube.CoreV1().Nodes().Delete(context.Background(), w.Namespace, metav1.DeleteOptions{}))
	})
	reportNode("True")
	w.Eventually("the second node has a pod", func() bool {
		return slices.ContainsFunc(app.Pods(), func(pod corev1.Pod) bool { return pod.Spec.NodeName == w.Namespace })
	})
	reportNode("False")
	w.Eventually("the node has its taint", func() bool {
		return strings.Contains(w.Kubectl("get", "node", w.Namespace, "-o", "jsonpath={.spec.taints[*].effect}"), "NoSchedule")
	})
	kubeconfig := w.KubeconfigFor("skeg")
	w.Kubectl("create", "rolebinding", "skeg", "--clusterrole=cluster-admin", "--serviceaccount="+w.Namespace+":skeg")
	w.Start("KUBERNETES_CONFIG=" + kubeconfig)

	app.Push("1.1.0", "new", harness.Good)

	expectMention(t, app.AwaitUpdate(1, v1alpha1.PhaseSucceeded, "").Status.Message,
		"1 of 1 pods ready", w.Namespace+" (not ready)")
}
