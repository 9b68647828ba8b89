package gitops

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/git/gittest"
	"skeg.dev/skeg/internal/update"
)

const (
	fromKustomization = "kustomize.toolkit.fluxcd.io/namespace=flux kustomize.toolkit.fluxcd.io/name="
	fromApplication   = "argocd.argoproj.io/tracking-id=%s:apps/Deployment:shop/web"
	ownedByRoot       = "labels: {kustomize.toolkit.fluxcd.io/name: root, kustomize.toolkit.fluxcd.io/namespace: flux}"
)

func kustomization(name, source, spec string) string {
	return fmt.Sprintf("{kind: Kustomization, apiVersion: kustomize.toolkit.fluxcd.io/v1, metadata: {namespace: flux, name: %s, %s}, spec: {sourceRef: {%s}, %s}}", name, ownedByRoot, source, spec)
}

func argoApplication(name, spec string) string {
	return fmt.Sprintf("{kind: Application, apiVersion: argoproj.io/v1alpha1, metadata: {namespace: argocd, name: %s, %s}, spec: {%s},"+
		" status: {resources: [{kind: Deployment, namespace: shop, name: web}]}}", name, ownedByRoot, spec)
}

func TestAWorkloadIsFollowedToItsSource(t *testing.T) {
	const fleet, chart = "repoURL: https://git.test/fleet", "{repoURL: https://charts.test, chart: web, targetRevision: 1.0.0, helm: {%s}}"
	f := newFixture(t, nil)
	f.add(
		"{kind: GitRepository, metadata: {namespace: flux, name: fleet}, spec: {url: 'ssh://git@git.test/fleet', ref: {branch: prod}}}",
		"{kind: GitRepository, metadata: {namespace: flux, name: plain}, spec: {url: 'https://git.test/plain'}}",
		"{kind: GitRepository, metadata: {namespace: flux, name: tagged}, spec: {url: 'https://git.test/fleet', ref: {branch: prod, semver: 1.x}}}",
		"{kind: HelmRelease, metadata: {namespace: shop, name: web, "+ownedByRoot+"}}", "{kind: HelmRelease, metadata: {namespace: shop, name: loose}}",
		kustomization("root", "kind: GitRepository, name: fleet", "path: ./clusters/prod/"),
		kustomization("apps", "kind: GitRepository, name: fleet", "path: ./apps"),
		kustomization("plain", "kind: GitRepository, name: plain", ""),
		kustomization("tagged", "kind: GitRepository, name: tagged", ""),
		kustomization("oci", "kind: OCIRepository, name: bundle", ""),
		kustomization("images", "kind: OCIRepository, name: bundle", "images: [{name: "+repository+", newTag: 1.0.0}]"),
		argoApplication("plain", "source: {"+fleet+", path: apps/web, targetRevision: HEAD}"),
		argoApplication("files", "source: {"+fleet+", path: charts/web, targetRevision: prod, helm: {valueFiles: [prod.yaml, ../../env/web.yaml]}}"),
		argoApplication("refs", "sources: ["+fmt.Sprintf(chart, "valueFiles: [$values/env/web.yaml]")+", {"+fleet+", targetRevision: main, ref: values}]"),
		argoApplication("chart", "source: "+fmt.Sprintf(chart, "")),
		argoApplication("inline", "source: {"+fleet+", path: charts/web, helm: {valuesObject: {image: {repository: "+repository+", tag: 1.0.0}}}}"),
		argoApplication("block", "source: {"+fleet+`, path: charts/web, helm: {values: "image:\n  repository: `+repository+`\n  tag: 1.0.0\n"}}`),
		argoApplication("two", "sources: [{"+fleet+", path: a}, {"+fleet+", path: b}]"),
	)
	const root = "ssh://git@git.test/fleet prod clusters/prod []"
	for marks, want := range map[string]string{
		"":                                           "error: neither Flux nor Argo CD",
		"git-url=https://git.test/own":               "https://git.test/own  . []",
		fromKustomization + "apps":                   "ssh://git@git.test/fleet prod apps []",
		fromKustomization + "plain":                  "https://git.test/plain master . []",
		fromKustomization + "images":                 root,
		fromKustomization + "tagged":                 `error: follows "1.x" and no branch`,
		fromKustomization + "oci":                    "error: OCIRepository bundle",
		fromKustomization + "tagged git-branch=next": "https://git.test/fleet next . []",
		fromKustomization + "apps git-url=https://git.test/fleet.git":                     "https://git.test/fleet.git prod apps []",
		fromKustomization + "apps git-url=https://git.test/other":                         "https://git.test/other  . []",
		fromKustomization + "gone git-url=https://git.test/fleet":                         "error: set skeg.dev/git-url, git-branch and git-path",
		fromKustomization + "gone git-url=https://git.test/fleet git-branch=b git-path=p": "https://git.test/fleet b p []",
		"helm.toolkit.fluxcd.io/name=web":                                                 root,
		"helm.toolkit.fluxcd.io/name=loose":                                               "error: HelmRelease shop/loose has the values",
		fmt.Sprintf(fromApplication, "plain"):                                             "https://git.test/fleet  apps/web []",
		fmt.Sprintf(fromApplication, "argocd_plain"):                                      "https://git.test/fleet  apps/web []",
		fmt.Sprintf(fromApplication, "files"):                                             "https://git.test/fleet prod charts/web [charts/web/prod.yaml env/web.yaml]",
		fmt.Sprintf(fromApplication, "refs"):                                              "https://git.test/fleet main env/web.yaml [env/web.yaml]",
		fmt.Sprintf(fromApplication, "chart"):                                             root,
		fmt.Sprintf(fromApplication, "inline"):                                            root,
		fmt.Sprintf(fromApplication, "block"):                                             root,
		fmt.Sprintf(fromApplication, "two"):                                               "error: 2 sources",
		"app.kubernetes.io/instance=plain":                                                "https://git.test/fleet  apps/web []",
		"app.kubernetes.io/instance=other":                                                "error: neither Flux nor Argo CD",
		"argocd.argoproj.io/tracking-id=plain:apps/Deployment:shop/copied":                "error: neither Flux nor Argo CD",
	} {
		w := f.workload("web", strings.Fields(marks)...)
		found, err := f.newFinder().sourceOf(t.Context(), w, map[string]image.Reference{"app": w.Containers[0].Image})
		if cause, fails := strings.CutPrefix(want, "error: "); fails {
			expectError(t, err, cause)
		} else if got := fmt.Sprint(found.url, " ", found.branch, " ", found.dir, " ", found.valueFiles); got != want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", marks, got, err, want)
		}
	}
}

func TestArgoCDIsAskedOnceToCompareAgainAndItsValuesFileIsEdited(t *testing.T) {
	const values = "image:\n  repository: " + repository + "\n  tag: 1.0.0\n"
	f, _, repo := newRepository(t, gittest.Options{}, gittest.Files{"env/prod.yaml": values, "env/staging.yaml": values})
	f.add(argoApplication("web", "sources: [{repoURL: https://charts.test, chart: web, helm: {valueFiles: [$values/env/prod.yaml]}}, {repoURL: '"+repo.URL+"', ref: values}]"))
	change := f.change(f.workload("web", fmt.Sprintf(fromApplication, "web")), "1.1.0")

	f.must(update.Deliver, change)
	f.must(update.Check, change)

	if repo.Read("main", "env/prod.yaml") != strings.Replace(values, "1.0.0", "1.1.0", 1) || repo.Read("main", "env/staging.yaml") != values {
		t.Errorf("the commit is %s", repo.Git("show", "main"))
	}
	if want := []string{"Application argocd/web argocd.argoproj.io/refresh"}; !slices.Equal(f.annotated, want) {
		t.Errorf("got %q, want %q", f.annotated, want)
	}
}
