package chart

import (
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/provider/kubernetes"
)

type access = authorizationv1.ResourceAttributes

// grantedRules returns the rules that are bound to the daemon, by namespace. The empty namespace means cluster-wide.
func grantedRules(t *testing.T, all manifests) map[string][]rbacv1.PolicyRule {
	t.Helper()
	daemon := rbacv1.Subject{Kind: "ServiceAccount", Name: release, Namespace: releaseNamespace}
	rules := map[string][]rbacv1.PolicyRule{}
	for _, binding := range ofKind[rbacv1.RoleBinding](t, all, "RoleBinding", "ClusterRoleBinding") {
		for _, role := range ofKind[rbacv1.Role](t, all, binding.RoleRef.Kind) {
			if role.Name == binding.RoleRef.Name && role.Namespace == binding.Namespace &&
				slices.Contains(binding.Subjects, daemon) {
				rules[role.Namespace] = append(rules[role.Namespace], role.Rules...)
			}
		}
	}
	return rules
}

func ruleFor(a access) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{
		APIGroups: []string{a.Group}, Resources: []string{strings.TrimSuffix(a.Resource+"/"+a.Subresource, "/")},
		Verbs: []string{a.Verb}, ResourceNames: strings.Fields(a.Name),
	}
}

func allows(rules map[string][]rbacv1.PolicyRule, a access) bool {
	covered, _ := validation.Covers(slices.Concat(rules[""], rules[a.Namespace]), []rbacv1.PolicyRule{ruleFor(a)})
	return covered
}

// requiredAccess returns the permissions of kube.Setup, plus those that it does not list because the daemon starts
// without them.
func requiredAccess(setup kube.Setup) []access {
	var all []access
	for _, need := range slices.Concat(setup.Needs(), setup.RecordReads()) {
		all = append(all, need.ResourceAttributes)
	}
	for _, namespace := range setup.Namespaces {
		all = append(all,
			access{Namespace: namespace, Verb: "get", Resource: "secrets"},
			access{Namespace: namespace, Verb: "get", Resource: "configmaps"})
		if namespace == "" {
			all = append(all, access{
				Verb: "get", Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions", Name: "imageupdates.skeg.dev",
			})
			for resource, group := range map[string]string{
				"kustomizations": "kustomize.toolkit.fluxcd.io", "helmreleases": "helm.toolkit.fluxcd.io",
				"gitrepositories": "source.toolkit.fluxcd.io", "applications": "argoproj.io",
			} {
				all = append(all, access{Verb: "get", Group: group, Resource: resource})
			}
		}
		if !setup.DryRun {
			for _, verb := range []string{"get", "manage"} {
				all = append(all, access{Namespace: namespace, Verb: verb, Group: "skeg.dev", Resource: "imageupdates"})
			}
		}
	}
	return all
}

func TestTheDaemonGetsWhatItNeedsAndNoMore(t *testing.T) {
	for values, setup := range map[string]kube.Setup{
		"":                           {Namespaces: []string{""}},
		"failureLogLines: 5":         {Namespaces: []string{""}, Logs: true},
		"dryRun: true":               {Namespaces: []string{""}, DryRun: true},
		"helm: {namespaces: [a, b]}": {Namespaces: []string{""}, HelmNamespaces: []string{"a", "b"}},
		"{watchNamespaces: [a], rbac: {nodes: true}}":           {Namespaces: []string{"a"}},
		"{watchNamespaces: [a, tools, a], rbac: {nodes: true}}": {Namespaces: []string{"a", releaseNamespace}},
	} {
		setup.Home, setup.Instance, setup.LeaderElect = releaseNamespace, release, true
		rules, needed := grantedRules(t, render(t, values)), map[string][]rbacv1.PolicyRule{}
		for _, need := range requiredAccess(setup) {
			needed[need.Namespace] = append(needed[need.Namespace], ruleFor(need))
			if !allows(rules, need) {
				t.Errorf("values %q: not granted: %+v", values, need)
			}
		}
		for namespace := range rules {
			if _, excess := validation.Covers(slices.Concat(needed[""], needed[namespace]), rules[namespace]); len(excess) > 0 {
				t.Errorf("values %q: granted in %q without need: %v", values, namespace, excess)
			}
		}
	}
}

func TestValuesNarrowSecretsAndConfigMaps(t *testing.T) {
	rules := grantedRules(t, render(t, "rbac: {secrets: {names: [pull]}, configMaps: {enabled: false}}"))
	for a, want := range map[access]bool{
		{Namespace: "a", Verb: "get", Resource: "secrets", Name: "pull"}:     true,
		{Namespace: "a", Verb: "get", Resource: "secrets", Name: "database"}: false,
		{Namespace: "a", Verb: "list", Resource: "secrets"}:                  false,
		{Namespace: "a", Verb: "get", Resource: "configmaps", Name: "key"}:   false,
	} {
		if allows(rules, a) != want {
			t.Errorf("%+v: want allowed to be %t", a, want)
		}
	}
}

func TestAskingForASyncIsOptInAndStaysInTheNamedNamespaces(t *testing.T) {
	rules := grantedRules(t, render(t, "{watchNamespaces: [a], gitops: {readSources: true, requestSync: true, namespaces: [flux-system]}}"))
	for namespace, want := range map[string]bool{"a": true, "flux-system": true, "b": false} {
		if allows(rules, access{Namespace: namespace, Verb: "patch", Group: "source.toolkit.fluxcd.io", Resource: "gitrepositories"}) != want {
			t.Errorf("in %s: want allowed to be %t", namespace, want)
		}
	}
	if allows(rules, access{Namespace: "flux-system", Verb: "get", Resource: "secrets"}) {
		t.Error("Flux's own credentials can be read")
	}
}

func TestWatchNamespacesRendersNothingClusterWide(t *testing.T) {
	for _, object := range render(t, "{watchNamespaces: [a, b], crd: {install: false}}") {
		if object.GetNamespace() == "" {
			t.Errorf("%s %s is cluster-wide", object.GetKind(), object.GetName())
		}
	}
}

func TestReleasesOfOneNameInTwoNamespacesShareNoObject(t *testing.T) {
	for _, values := range []string{"crd: {install: false}", "{watchNamespaces: [one, two], crd: {install: false}}"} {
		seen := map[string]bool{}
		for _, object := range slices.Concat(renderIn(t, "one", values), renderIn(t, "two", values)) {
			key := object.GetKind() + " " + object.GetNamespace() + "/" + object.GetName()
			if seen[key] {
				t.Errorf("values %q: both have %s", values, key)
			}
			seen[key] = true
		}
	}
}

func TestAnApproverWritesOnlyRecordsAndAViewerNothing(t *testing.T) {
	roles := map[string][]rbacv1.PolicyRule{}
	for _, role := range ofKind[rbacv1.Role](t, render(t, ""), "ClusterRole") {
		roles[role.Name] = role.Rules
	}
	viewer, approver := roles["updater-viewer.tools"], roles["updater-approver.tools"]
	for _, rule := range viewer {
		if !slices.Equal(rule.Verbs, []string{"get", "list", "watch"}) || slices.Contains(rule.Resources, "secrets") {
			t.Errorf("a viewer may %v", rule)
		}
	}
	_, more := validation.Covers(viewer, approver)
	var got []string
	for _, rule := range more {
		got = append(got, rule.Verbs[0]+" "+rule.Resources[0])
	}
	if want := []string{"create imageupdates", "update imageupdates", "patch imageupdates"}; !slices.Equal(got, want) {
		t.Errorf("beyond a viewer, an approver may %q, want %q", got, want)
	}
}

func TestThereIsNoFreezerWithoutThePolicyThatLimitsIt(t *testing.T) {
	const all = "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding"
	for values, want := range map[string]string{
		"":                                  "ClusterRole " + all,
		"admissionPolicy: {enabled: false}": "",
		"rbac: {userRoles: false}":          "",
		"watchNamespaces: [a]":              "",
		"{watchNamespaces: [a], admissionPolicy: {enabled: true}}": "Role " + all,
	} {
		var kinds []string
		for _, object := range render(t, values) {
			if object.GetName() == "updater-freezer.tools" {
				kinds = append(kinds, object.GetKind())
			}
		}
		if slices.Sort(kinds); strings.Join(kinds, " ") != want {
			t.Errorf("values %q gave %q, want %q", values, kinds, want)
		}
	}
}

func TestAViewerReadsEveryKindOfWorkload(t *testing.T) {
	rules := map[string][]rbacv1.PolicyRule{}
	for _, role := range ofKind[rbacv1.Role](t, render(t, ""), "ClusterRole") {
		if role.Name == "updater-viewer.tools" {
			rules[""] = role.Rules
		}
	}
	for _, kind := range kubernetes.Kinds() {
		for _, verb := range []string{"get", "list", "watch"} {
			if !allows(rules, access{Verb: verb, Group: kind.Resource.Group, Resource: kind.Resource.Resource}) {
				t.Errorf("a viewer may not %s %s", verb, kind.Resource.Resource)
			}
		}
	}
}
