package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

// stoppedWithPolicy returns a record that waits for two votes. The daemon is gone, so only the policy answers.
func stoppedWithPolicy(w *harness.World) (record v1alpha1.ImageUpdate, approver string) {
	release := w.Release()
	record = awaitingApproval(w, release,
		fmt.Sprintf("{replicaCount: 1, watchNamespaces: [%s], admissionPolicy: {enabled: true}}", w.Namespace))
	release.Kubectl("delete", "deployment/skeg", "--cascade=foreground")
	return record, "--role=skeg-approver." + release.Home
}

func TestTheChartsPolicyLetsAPersonTurnOnlyTheirOwnApprovalIntoARejection(t *testing.T) {
	w := cluster.World(t)
	record, approver := stoppedWithPolicy(w)
	digest := record.Spec.Containers[0].To.Digest
	first, second := newPolicyUser(t, w, "first", approver, record.Name), newPolicyUser(t, w, "second", approver, record.Name)
	first.expectAllowed(addAt("/spec/votes", "["+voteJSON(first.name, digest)+"]"))
	second.expectAllowed(addAt("/spec/votes/-", voteJSON(second.name, digest)))
	reject := addAt("/spec/votes/0/decision", `"Reject"`)

	second.expectDenied("your own approval", reject)
	first.expectDenied("your own approval", addAt("/spec/votes/0/at", `"2031-01-01T00:00:00Z"`))
	first.expectDenied("your own approval", reject, removeAt("/spec/votes/1"))
	first.expectDenied("your own approval", reject, addAt("/spec/votes/1/decision", `"Reject"`))
	first.expectDenied("your own approval", reject, `{"op": "move", "from": "/spec/votes/0", "path": "/spec/votes/1"}`)
	first.expectDenied("digests", reject, addAt("/spec/votes/0/digests", `["sha256:0"]`))
	first.expectAllowed(reject, addAt("/spec/votes/0/at", `"2031-01-01T00:00:00Z"`))
	first.expectDenied("your own approval", addAt("/spec/votes/0/decision", `"Approve"`))

	w.Kubectl("patch", first.record, "--type=json", "--patch=["+addAt("/status/phase", `"Rolling"`)+"]")
	second.expectDenied("only a Pending update", addAt("/spec/votes/1/decision", `"Reject"`))
}

func TestTheChartsPolicyLetsAPersonCreateOnlyABlockOfTheirOwn(t *testing.T) {
	w := cluster.World(t)
	record, approver := stoppedWithPolicy(w)
	person := newPolicyUser(t, w, "person", approver, record.Name)
	type block = v1alpha1.ImageUpdate
	expect := func(words string, edit func(*block)) {
		t.Helper()
		b := record.DeepCopy()
		b.ObjectMeta = metav1.ObjectMeta{Name: "block", Labels: b.Labels, OwnerReferences: b.OwnerReferences}
		b.Spec.Trigger, b.Spec.By, b.Spec.Sequence, b.Status = v1alpha1.TriggerBlock, person.name, 2, v1alpha1.ImageUpdateStatus{}
		edit(b)
		text, err := json.Marshal(b)
		w.Must(err)
		expectMention(t, person.kubectl("create", "--dry-run=server", "-f", tempManifest(t, string(text))).Output(), words)
	}
	own := v1alpha1.Request{Action: v1alpha1.ActionRollback, By: person.name, At: metav1.Now()}
	others, retry := own, own
	others.By, retry.Action = "another", v1alpha1.ActionRetry
	vote := v1alpha1.Vote{By: person.name, Decision: v1alpha1.DecisionApprove, Digests: []string{""}, At: own.At}

	expect("block created", func(*block) {})
	expect("block created", func(b *block) { b.Spec.Requests = []v1alpha1.Request{own} })
	expect("block created", func(b *block) {
		b.Spec.Workload.Name, b.OwnerReferences[0].Name, b.Labels = strings.Repeat("a", 64), strings.Repeat("a", 64), nil
	})
	expect("only Skeg creates", func(b *block) { b.Spec.Trigger = v1alpha1.TriggerBaseline })
	expect("your own name", func(b *block) { b.Spec.By = "" })
	expect("your own name", func(b *block) { b.Spec.By = "another" })
	expect("your own name", func(b *block) { b.Spec.Requests = []v1alpha1.Request{others} })
	expect("at most one request", func(b *block) { b.Spec.Requests = []v1alpha1.Request{own, own} })
	expect("at most one request", func(b *block) { b.Spec.Requests = []v1alpha1.Request{retry} })
	expect("has no votes", func(b *block) { b.Spec.Votes = []v1alpha1.Vote{vote} })
	expect("has no votes", func(b *block) { b.Spec.RollbackOf = record.Name })
	expect("has no votes", func(b *block) { b.Spec.Sequence = 1 << 62 })
	expect("has no votes", func(b *block) { b.Status.Phase = v1alpha1.PhaseSucceeded })
	expect("has no votes", func(b *block) { b.Status.Summary.To = "9.9.9" })
	expect("no finalizers", func(b *block) { b.Finalizers = []string{"example.com/hold"} })
	expect("no finalizers", func(b *block) { b.Annotations = map[string]string{"skeg.dev/claimed-actor": "another"} })
	expect("one owner", func(b *block) { b.Labels = nil })
	expect("one owner", func(b *block) { b.OwnerReferences = nil })
	expect("one owner", func(b *block) { b.OwnerReferences[0].Name = "another" })
}

func TestTheChartsPolicyAdmitsAnApproversBlocksAndRollbacks(t *testing.T) {
	w := cluster.World(t)
	sh, release := shell{t, w}, w.Release()
	app := outdated(w, "web", followMinor, pollOften)
	release.Install(fmt.Sprintf("{replicaCount: 1, watchNamespaces: [%s], admissionPolicy: {enabled: true}}", w.Namespace))
	app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	approver := newPolicyUser(t, w, "approver", "--role=skeg-approver."+release.Home, "")
	viewer := newPolicyUser(t, w, "viewer", "--role=skeg-viewer."+release.Home, "")
	const insecure = "--insecure-registry"

	sh.check("block", viewer.skeg("block", "--image", app.Image+":1.2.0", "--dry-run", insecure), 69, "forbidden")
	sh.check("block", approver.skeg("block", "--image", app.Image+":1.2.0", insecure), 0, "blocked 1.2.0")
	sh.check("rollback", approver.skeg("rollback", "web", "--to", "1.0.0", insecure), 0)
	w.Eventually("the workload is back", func() bool { return strings.Contains(app.SpecImage(), ":1.0.0") })
	sh.check("history", viewer.skeg("history"), 0, "1.2.0", "block", "rollback asked by "+approver.name)
	expectEqual(t, "warnings for a viewer", sh.check("get", viewer.skeg("get", insecure), 0).Stderr, "")
}
