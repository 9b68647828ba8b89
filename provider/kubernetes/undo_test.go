package kubernetes

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

func TestTheGatesThatAnUndoRemovedAreFound(t *testing.T) {
	annotations := func(settings string) map[string]string {
		all := map[string]string{"skeg.dev/policy": "minor"}
		for setting := range strings.FieldsSeq(settings) {
			key, value, _ := strings.Cut(setting, "=")
			all["skeg.dev/"+key] = value
		}
		return all
	}
	undo := []metav1.ManagedFieldsEntry{{
		Manager: "kubectl-rollout", Operation: metav1.ManagedFieldsOperationUpdate,
		FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:annotations":{"f:skeg.dev/approvals":{}}}}`),
	}}
	for name, c := range map[string]struct {
		undone, current, deployment string
		isNew                       bool
		writers                     []metav1.ManagedFieldsEntry
		want                        string
	}{
		"removed":                   {undone: "approvals=2 paused=true", want: "paused, approvals 2"},
		"weakened":                  {undone: "approvals=2", current: "approvals=1", deployment: "approvals=1", writers: undo, want: "approvals 2"},
		"set again":                 {undone: "approvals=2", deployment: "approvals=2"},
		"removed on purpose, later": {undone: "approvals=2", current: "approvals=2"},
		"edited on purpose, later":  {undone: "approvals=2", current: "approvals=1", deployment: "approvals=1"},
		"removed with a new image":  {undone: "approvals=2", isNew: true},
	} {
		w := workloadOf(t, rollout.KindDeployment, `spec: {template: {spec: {containers: [{name: app, image: "app:1"}]}}}`)
		w.Metadata.Annotations = annotations(c.deployment)
		w.Settings, _ = policy.Parse(*w.Metadata, policy.Defaults{})
		current := &revision{number: 3, annotations: annotations(c.current)}
		if !c.isNew {
			current.annotations[revisionHistoryAnnotation] = "1"
		}
		got := undoneGates(w, c.writers, []*revision{current, {number: 2, annotations: annotations(c.undone)}})
		expectSame(t, name, strings.Join(got, ", "), c.want)
	}
}

func TestOnlyFlaggersPrimaryIsLeftToItsOwner(t *testing.T) {
	for owner, managed := range map[string]bool{
		"apiVersion: flagger.app/v1beta1, kind: Canary, name: web, controller: true": false,
		"apiVersion: example.com/v1, kind: Canary, name: web, controller: true":      true,
	} {
		w := workloadOf(t, rollout.KindDeployment, `{metadata: {annotations: {skeg.dev/policy: minor}, ownerReferences: [{`+owner+`}]},
  spec: {template: {spec: {containers: [{name: app, image: "app:1"}]}}}}`)
		warned := len(w.Settings.Warnings) == 1 && strings.Contains(w.Settings.Warnings[0], "canary analysis")
		if w.Owner != "Canary web" || w.Settings.Managed() != managed || warned == managed {
			t.Errorf("%s: owner %q, managed %t, warnings %q", owner, w.Owner, w.Settings.Managed(), w.Settings.Warnings)
		}
	}
}
