package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

// noNewSidecar is an admission policy for one namespace. The namespace owns it, so they are deleted together.
const noNewSidecar = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NAMESPACE, ownerReferences: [{apiVersion: v1, kind: Namespace, name: NAMESPACE, uid: OWNER}]}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NAMESPACE}}
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments]}]
  validations:
    - {expression: "object.spec.template.spec.containers[1].image.endsWith(':1.0.0')", message: the sidecar is frozen}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAMESPACE, ownerReferences: [{apiVersion: v1, kind: Namespace, name: NAMESPACE, uid: OWNER}]}
spec: {policyName: NAMESPACE, validationActions: [Deny]}
`

func TestARefusedPatchIsOneRecordThatNamesTheCauseAndMayHeal(t *testing.T) {
	w := cluster.World(t)
	side := w.Repository("side")
	side.Push("1.0.0", "old", harness.Unready)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags(), Pod: func(pod *corev1.PodSpec) {
		pod.Containers = append(pod.Containers, corev1.Container{Name: "side", Image: side.Image + ":1.0.0"})
	}})
	owner := w.Kubectl("get", "namespace", w.Namespace, "-o", "jsonpath={.metadata.uid}")
	w.Apply(strings.NewReplacer("NAMESPACE", w.Namespace, "OWNER", owner).Replace(noNewSidecar))
	w.Eventually("the policy holds", func() bool {
		return w.Run("kubectl", "-n", w.Namespace, "set", "image", "deployment/web", "side=other", "--dry-run=server").Code != 0
	})
	w.Start()
	app.Push("1.1.0", "never", harness.Unready)
	app.AwaitUpdate(1, v1alpha1.PhaseRolling, "PodNotReady")

	side.Push("1.1.0", "new", harness.Unready)

	expectMention(t, app.AwaitUpdate(2, v1alpha1.PhaseRolling, "PatchRefused").Status.Message, "the sidecar is frozen")
	w.Consistently("there are two records", harness.QuietPeriod, func() bool { return len(w.Records()) == 2 })

	w.Kubectl("delete", "validatingadmissionpolicybinding", w.Namespace)

	expectEqual(t, "containers of the second record", len(app.AwaitUpdate(2, v1alpha1.PhaseRolling, "PodNotReady").Spec.Containers), 1)
	app.AwaitUpdate(1, v1alpha1.PhaseRolling, "PodNotReady")
}
