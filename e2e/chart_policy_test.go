package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

// policyUser is a ServiceAccount that edits one record with kubectl.
type policyUser struct {
	t                        *testing.T
	w                        *harness.World
	name, kubeconfig, record string
}

func newPolicyUser(t *testing.T, w *harness.World, account, role, record string) policyUser {
	t.Helper()
	kubeconfig := w.KubeconfigFor(account)
	w.Kubectl("create", "rolebinding", account, role, "--serviceaccount="+w.Namespace+":"+account)
	return policyUser{t, w, "system:serviceaccount:" + w.Namespace + ":" + account, kubeconfig, "imageupdates.skeg.dev/" + record}
}

func (u policyUser) kubectl(args ...string) harness.Result {
	return u.w.Run("kubectl", append([]string{"--kubeconfig", u.kubeconfig}, args...)...)
}

func (u policyUser) patch(operations ...string) harness.Result {
	return u.kubectl("patch", u.record, "--type=json", "--patch=["+strings.Join(operations, ",")+"]")
}

func (u policyUser) expectAllowed(operations ...string) {
	u.t.Helper()
	if result := u.patch(operations...); result.Code != 0 {
		u.t.Fatalf("%s was refused: %s", operations, result.Output())
	}
}

func (u policyUser) expectDenied(why string, operations ...string) {
	u.t.Helper()
	if result := u.patch(operations...); result.Code == 0 || !strings.Contains(result.Stderr, why) {
		u.t.Errorf("%s: want a refusal that mentions %q, got %s", operations, why, result.Output())
	}
}

func addAt(path, value string) string {
	return fmt.Sprintf(`{"op": "add", "path": %q, "value": %s}`, path, value)
}

func removeAt(path string) string { return fmt.Sprintf(`{"op": "remove", "path": %q}`, path) }

func voteJSON(by, digest string) string {
	return fmt.Sprintf(`{"by": %q, "decision": "Approve", "digests": [%q], "at": "2030-01-01T00:00:00Z"}`, by, digest)
}

func requestJSON(by string) string {
	return fmt.Sprintf(`{"by": %q, "action": "Retry", "at": "2030-01-01T00:00:00Z"}`, by)
}

// awaitingApproval installs the chart, and returns a record that waits for two votes.
func awaitingApproval(w *harness.World, release *harness.Release, values string) v1alpha1.ImageUpdate {
	app := w.Create(harness.Workload{
		Name: w.Namespace, Idle: true, Tag: "1.0.0", Settings: []string{followMinor, pollOften, "skeg.dev/approvals=2"},
	}, harness.Good)
	app.Push("1.1.0", "new", harness.Good)
	release.Install(values)
	w.Eventually("an update waits", func() bool { return len(w.Records()) == 1 })
	return w.Records()[0]
}

func TestTheChartsPolicyLetsEachPersonCastOneVoteOfTheirOwn(t *testing.T) {
	w := cluster.World(t)
	release := w.Release()
	record := awaitingApproval(w, release, "replicaCount: 1")
	digest, approver := record.Spec.Containers[0].To.Digest, "--clusterrole=skeg-approver."+release.Home
	first, second := newPolicyUser(t, w, "first", approver, record.Name), newPolicyUser(t, w, "second", approver, record.Name)
	viewer := newPolicyUser(t, w, "viewer", "--clusterrole=skeg-viewer."+release.Home, record.Name)
	votes := func(all ...string) string { return addAt("/spec/votes", "["+strings.Join(all, ",")+"]") }

	viewer.expectDenied("cannot patch", votes(voteJSON(viewer.name, digest)))
	first.expectDenied("your own name", votes(voteJSON(second.name, digest)))
	first.expectDenied("add one vote", votes(voteJSON(second.name, digest), voteJSON(first.name, digest)))
	first.expectDenied("digests", votes(voteJSON(first.name, "sha256:"+strings.Repeat("0", 64))))
	first.expectAllowed(votes(voteJSON(first.name, digest)))
	first.expectDenied("Duplicate", addAt("/spec/votes/-", voteJSON(first.name, digest)))
	second.expectDenied("add one vote", addAt("/spec/votes/0/decision", `"Reject"`))
	second.expectDenied("add one vote", removeAt("/spec/votes"))
	second.expectDenied("add one vote", votes(voteJSON(second.name, digest)))
	expectEqual(t, "phase after one vote", w.Records()[0].Status.Phase, v1alpha1.PhasePending)

	second.expectAllowed(addAt("/spec/votes/-", voteJSON(second.name, digest)))
	w.Eventually("the update is applied", func() bool { return w.Records()[0].Status.Phase == v1alpha1.PhaseApplied })
	late := newPolicyUser(t, w, "late", approver, record.Name)
	late.expectDenied("only a Pending update", addAt("/spec/votes/-", voteJSON(late.name, digest)))
}

func TestTheChartsPolicyKeepsPeopleOutOfTheRestOfARecord(t *testing.T) {
	w := cluster.World(t)
	record := awaitingApproval(w, w.Release(),
		fmt.Sprintf("{replicaCount: 1, watchNamespaces: [%s], admissionPolicy: {enabled: true}}", w.Namespace))
	w.Kubectl("create", "role", "editor", "--resource=imageupdates.skeg.dev", "--verb=get,list,create,update,patch,delete")
	editor := newPolicyUser(t, w, "editor", "--role=editor", record.Name)

	editor.expectDenied("only spec.votes", addAt("/spec/containers/0/to/tag", `"6.6.6"`))
	editor.expectDenied("only spec.votes", addAt("/spec/rollbackOf", `"another"`))
	editor.expectDenied("the status", addAt("/status/phase", `"Succeeded"`))
	editor.expectDenied("the status", removeAt("/status"))
	editor.expectDenied("labels", removeAt("/metadata/labels"))
	editor.expectDenied("owners", removeAt("/metadata/ownerReferences"))
	editor.expectDenied("finalizers", addAt("/metadata/finalizers", `["example.com/hold"]`))
	editor.expectDenied("skeg.dev/ annotations", addAt("/metadata/annotations", `{"skeg.dev/crashed-after": "1h"}`))
	editor.expectAllowed(addAt("/metadata/annotations", `{"example.com/note": "seen"}`))
	editor.expectDenied("your own name", addAt("/spec/requests", "["+requestJSON("another")+"]"))
	editor.expectAllowed(addAt("/spec/requests", "["+requestJSON(editor.name)+"]"))
	editor.expectDenied("one request", addAt("/spec/requests/-", requestJSON(editor.name)),
		addAt("/spec/requests/-", requestJSON(editor.name)))
	editor.expectDenied("one request", removeAt("/spec/requests/0"))
	expectMention(t, editor.kubectl("delete", editor.record).Stderr, "only Skeg creates and deletes")
	forged := `{"apiVersion": "skeg.dev/v1alpha1", "kind": "ImageUpdate", "metadata": {"name": "forged"}, "spec": ` +
		w.Kubectl("get", editor.record, "-o", "jsonpath={.spec}") + "}"
	expectMention(t, editor.kubectl("create", "-f", tempManifest(t, forged)).Stderr, "only Skeg creates and deletes")

	// The test cluster's controllers run as its administrator. In others they have these accounts.
	const collector = "--as=system:serviceaccount:kube-system:generic-garbage-collector"
	w.Kubectl("patch", editor.record, collector, "--dry-run=server", "--type=json",
		"--patch=["+removeAt("/metadata/ownerReferences")+"]")
	w.Kubectl("delete", editor.record, collector, "--dry-run=server")
	w.Kubectl("delete", editor.record, "--as=system:serviceaccount:kube-system:namespace-controller", "--dry-run=server")
	w.Kubectl("delete", editor.record, "--wait=false")
}

func TestTheChartsPolicyAdmitsVotesFromThePageAndTheCommandLine(t *testing.T) {
	w := cluster.World(t)
	release := w.Release()
	release.Kubectl("create", "secret", "generic", "page", "--from-literal=BASIC_AUTH_USER=team",
		"--from-literal=BASIC_AUTH_PASSWORD=password")
	record := awaitingApproval(w, release, fmt.Sprintf(
		"{replicaCount: 1, watchNamespaces: [%s], admissionPolicy: {enabled: true}, "+
			"ui: {enabled: true, actions: true, existingSecret: page}}", w.Namespace))
	workload, url := "deployment/"+w.Namespace, release.URL("skeg")
	approve := func(url string) harness.Reply {
		body := fmt.Sprintf(`{"record": %q, "digests": [%q]}`, record.Name, record.Spec.Containers[0].To.Digest)
		return harness.Request(t.Context(), http.MethodPost, url+"/api/v1/workloads/"+w.Namespace+"/"+workload+"/approve",
			body, "Content-Type: application/json")
	}

	signedIn := strings.NewReplacer("//", "//team:password@")
	page := strings.TrimSuffix(url, "9300") + "9301"
	expectEqual(t, "status on the webhooks' port", approve(signedIn.Replace(url)).Status, http.StatusNotFound)
	expectEqual(t, "status without the password", approve(page).Status, http.StatusUnauthorized)
	reply := approve(signedIn.Replace(page))
	expectEqual(t, "status with it: "+reply.Body, reply.Status, http.StatusOK)

	person := newPolicyUser(t, w, "person", "--role=skeg-approver."+release.Home, record.Name)
	for _, args := range [][]string{{"get"}, {"history", workload}, {"approve", workload}} {
		result := w.Run(w.Skeg(), append(args, "--kubeconfig", person.kubeconfig)...)
		expectEqual(t, "exit code of skeg "+args[0]+": "+result.Output(), result.Code, 0)
	}
	w.Eventually("the update is applied", func() bool { return w.Records()[0].Status.Phase == v1alpha1.PhaseApplied })
}

func tempManifest(t *testing.T, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "manifest.json")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}
