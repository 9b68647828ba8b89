package e2e

import (
	"strings"
	"testing"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
	"skeg.dev/skeg/internal/kube"
)

// laterCRD returns the CRD as a later version might have it: with a field "later" in the spec and in the status.
func laterCRD() string {
	const properties = "\n            properties:\n"
	return strings.ReplaceAll(kube.CRDManifest, properties, properties+"              later: {type: string}\n")
}

// The test runs alone because it replaces the CRD, which the whole cluster shares.
func TestVotesAndRequestsKeepFieldsThatTheCommandLineDoesNotKnow(t *testing.T) {
	w := cluster.Alone(t)
	sh := shell{t, w}
	// Roles that were written for the first release grant update, and not patch.
	verbs := []string{"patch", "update"}
	skeg := w.Start()
	for _, verb := range verbs {
		voted := w.Create(namedGated("voted-"+verb, "skeg.dev/approvals=2"), harness.Good)
		applied := w.Create(namedGated("applied-"+verb), harness.Good)
		voted.Push("1.1.0", "new", harness.Good)
		applied.Push("1.1.0", "new", harness.Good)
		voted.AwaitUpdate(1, v1alpha1.PhasePending, "AwaitingApproval")
		applied.AwaitUpdate(1, v1alpha1.PhaseApplied, "")

		rejected := w.Create(namedGated("rejected-"+verb, "skeg.dev/approvals=1"), harness.Good)
		digest := rejected.Push("1.1.0", "new", harness.Good)
		castVote(w, "alice", rejected.AwaitUpdate(1, v1alpha1.PhasePending, "AwaitingApproval"), v1alpha1.DecisionReject, digest)
		rejected.AwaitUpdate(1, v1alpha1.PhaseRejected, "")
	}
	// From here on, only the command line writes to the records.
	skeg.Kill()
	w.ReplaceCRD(laterCRD())
	laterFields := func(name string) string {
		return w.Kubectl("get", "imageupdate", name, "-o", "jsonpath={.spec.later} {.status.later}")
	}
	for _, u := range w.Records() {
		w.Eventually("the API server stores the new fields", func() bool {
			w.Kubectl("patch", "imageupdate", u.Name, "--type=merge", "-p",
				`{"spec": {"later": "kept"}, "status": {"later": "too"}}`)
			return laterFields(u.Name) == "kept too"
		})
	}

	for _, verb := range verbs {
		as := " --kubeconfig " + w.KubeconfigFor(verb)
		w.Kubectl("create", "role", verb, "--resource=imageupdates.skeg.dev", "--verb=get,list,"+verb)
		w.Kubectl("create", "rolebinding", verb, "--role="+verb, "--serviceaccount="+w.Namespace+":"+verb)
		w.Kubectl("create", "role", verb+"-reader", "--resource=deployments,replicasets,pods", "--verb=get,list")
		w.Kubectl("create", "rolebinding", verb+"-reader", "--role="+verb+"-reader", "--serviceaccount="+w.Namespace+":"+verb)
		sh.expect("approve deploy/voted-"+verb+as, 0)
		sh.expect("rollback deploy/applied-"+verb+as, 0)
		sh.expect("retry deploy/rejected-"+verb+as, 0)
	}

	for _, u := range w.Records() {
		expectEqual(t, "unknown fields of "+u.Name, laterFields(u.Name), "kept too")
		authors := w.Kubectl("get", "imageupdate", u.Name, "-o", "jsonpath={.spec.votes[*].by} {.spec.requests[*].by}")
		expectMention(t, authors, "system:serviceaccount:"+w.Namespace)
	}
}

func namedGated(name string, settings ...string) harness.Workload {
	workload := gated(settings...)
	workload.Name = name
	return workload
}
