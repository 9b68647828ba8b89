package kubernetes

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/policy"
)

// revisionHistoryAnnotation marks a ReplicaSet that has been a Deployment's newest more than once.
const revisionHistoryAnnotation = "deployment.kubernetes.io/revision-history"

// undoneGates returns the gates that a Deployment lost when it returned to an earlier revision. The Deployment
// controller copies a Deployment's annotations to its newest ReplicaSet, and kubectl rollout undo replaces them
// with those of the ReplicaSet that it returns to. So the revision that was undone still has the gates.
func undoneGates(w *Workload, managedFields []metav1.ManagedFieldsEntry, revisions []*revision) []string {
	if len(revisions) < 2 || !w.Settings.Managed() {
		return nil
	}
	newestFirst := slices.SortedFunc(slices.Values(revisions), func(a, b *revision) int { return cmp.Compare(b.number, a.number) })
	current, undone := newestFirst[0], newestFirst[1]
	if current.annotations[revisionHistoryAnnotation] == "" {
		return nil
	}
	// The controller never removes an annotation from a ReplicaSet. A gate that the current one has was removed on purpose.
	kept := slices.Concat(w.Settings.Gates.List(), w.gatesWith(current.annotations))
	wroteSettings := slices.ContainsFunc(managedFields, isUndoOfSettings)
	return slices.DeleteFunc(w.gatesWith(undone.annotations), func(gate string) bool {
		// A gate that is still there with another value was edited by a person, unless an undo wrote it.
		edited := !wroteSettings && slices.ContainsFunc(kept, func(other string) bool { return gateName(other) == gateName(gate) })
		return edited || slices.Contains(kept, gate)
	})
}

// gatesWith returns the gates that the workload would have with these annotations, or none if they are invalid.
func (w *Workload) gatesWith(annotations map[string]string) []string {
	metadata := *w.Metadata
	metadata.Annotations = annotations
	settings, _ := policy.Parse(metadata, policy.Defaults{})
	return settings.Gates.List()
}

func gateName(gate string) string {
	name, _, _ := strings.Cut(gate, " ")
	return name
}

func isUndoOfSettings(entry metav1.ManagedFieldsEntry) bool {
	if entry.Manager != "kubectl-rollout" && entry.Manager != "kubectl" || !isByHand(entry) || entry.FieldsV1 == nil {
		return false
	}
	fields := entry.FieldsV1.GetRawBytes()
	return bytes.Contains(fields, []byte(`"f:skeg.dev/`)) || bytes.Contains(fields, []byte(`"f:keel.sh/`))
}
