package e2e

import (
	"fmt"
	"strings"
	"testing"

	"skeg.dev/skeg/e2e/harness"
)

func (u policyUser) skeg(args ...string) harness.Result {
	return u.w.Run(u.w.Skeg(), append(args, "--kubeconfig", u.kubeconfig)...)
}

// newFreezer installs the chart with no replicas, and returns once its policy for Namespaces is in force.
func newFreezer(t *testing.T, w *harness.World, values, roleFlag string) (freezer policyUser, role string) {
	t.Helper()
	release := w.Release()
	release.Install(values)
	role = roleFlag + "=skeg-freezer." + release.Home
	freezer = newPolicyUser(t, w, "freezer", role, "")
	freezer.record = "namespace/" + w.Namespace
	w.Eventually("the policy is in force", func() bool {
		return strings.Contains(freezer.kubectl("label", freezer.record, "a=b", "--dry-run=server").Stderr, "yours to change")
	})
	return freezer, role
}

func TestTheChartsPolicyLetsAFreezerChangeOnlyAFreezeInTheirOwnName(t *testing.T) {
	w := cluster.World(t)
	values := fmt.Sprintf("{replicaCount: 0, watchNamespaces: [%s], admissionPolicy: {enabled: true}}", w.Namespace)
	freezer, _ := newFreezer(t, w, values, "--role")
	sh, notes := shell{t, w}, "/metadata/annotations/skeg.dev~1"
	sh.check("freeze", freezer.skeg("freeze", "--until=1h"), 0, "frozen until")
	annotateNamespace(w, "skeg.dev/approvals=2")
	sh.expect("freeze --until 2h --reason mine", 0)

	freezer.expectDenied("yours to change", removeAt(notes+"approvals"))
	freezer.expectDenied("yours to change", addAt(notes+"approvals", `"0"`))
	freezer.expectDenied("yours to change", addAt(notes+"freeze-By", `"another"`))
	freezer.expectDenied("yours to change", removeAt("/metadata/annotations"))
	freezer.expectDenied("yours to change", addAt("/metadata/labels/pod-security.kubernetes.io~1enforce", `"privileged"`))
	freezer.expectDenied("yours to change", addAt("/metadata/finalizers", `["example.com/hold"]`))
	freezer.expectDenied("yours to change", addAt("/metadata/ownerReferences",
		`[{"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "1"}]`))
	freezer.expectDenied("your own name", addAt(notes+"freeze-until", `"2099-01-01"`))
	freezer.expectDenied("your own name", addAt(notes+"freeze-by", `"another"`))
	freezer.expectDenied("your own name", removeAt(notes+"freeze-by"))
	freezer.patch(removeAt("/spec/finalizers"))
	expectEqual(t, "finalizers", w.Kubectl("get", freezer.record, "-o=jsonpath={.spec.finalizers}"), `["kubernetes"]`)

	sh.check("freeze", freezer.skeg("freeze", "--until=3h", "--reason=longer"), 0, "it was frozen by")
	expectMention(t, sh.run("doctor", "--daemon-namespace", w.Namespace).Stdout, "frozen by "+freezer.name, "longer")
	sh.check("unfreeze", freezer.skeg("unfreeze"), 0, "unfrozen")
	sh.expect("unfreeze", 0, "not frozen")
	sh.check("freeze", freezer.skeg("freeze", "--until=1h", "-n", "default", "--dry-run"), 69, "forbidden")
}

func TestTheChartsPolicyForFreezersStopsNobodyElse(t *testing.T) {
	w := cluster.World(t)
	freezer, role := newFreezer(t, w, "replicaCount: 0", "--clusterrole")
	for i, verbs := range []string{"get,patch", "get,update,patch", "*"} {
		name := fmt.Sprint("editor", i)
		w.Kubectl("create", "role", name, "--resource=namespaces", "--verb="+verbs)
		editor := newPolicyUser(t, w, name, "--role="+name, "")
		editor.record = freezer.record
		if verbs == "get,update,patch" {
			w.Kubectl("create", "rolebinding", "also-a-freezer", role, "--serviceaccount="+w.Namespace+":"+name)
		}
		editor.expectAllowed(addAt("/metadata/labels/"+name, `"yes"`))
	}
	w.Kubectl("label", freezer.record, "administrator=yes")
	w.Kubectl("label", freezer.record, "collector=yes", "--as=system:serviceaccount:kube-system:generic-garbage-collector")
	sh := shell{t, w}
	sh.check("freeze", freezer.skeg("freeze", "--until=1h"), 0, "frozen until")
	sh.check("unfreeze", freezer.skeg("unfreeze"), 0, "unfrozen")
}
