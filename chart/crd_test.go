package chart

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"skeg.dev/skeg/internal/kube"
)

// serveCRD starts an API server with just enough for the chart to look up this CRD, and returns its URL.
func serveCRD(t *testing.T, manifest string) string {
	t.Helper()
	crd, err := yaml.YAMLToJSON([]byte(manifest))
	must(t, err)
	const group = "/apis/apiextensions.k8s.io/v1"
	responses := map[string]string{
		"/version": `{"major": "1", "minor": "34", "gitVersion": "v1.34.0"}`,
		"/api":     `{"versions": ["v1"]}`,
		"/api/v1":  `{"groupVersion": "v1", "resources": [{"name": "pods", "kind": "Pod"}]}`,
		"/apis": `{"groups": [{"name": "apiextensions.k8s.io",
			"versions": [{"groupVersion": "apiextensions.k8s.io/v1", "version": "v1"}]}]}`,
		group: `{"groupVersion": "apiextensions.k8s.io/v1",
			"resources": [{"name": "customresourcedefinitions", "kind": "CustomResourceDefinition"}]}`,
		group + "/customresourcedefinitions/imageupdates.skeg.dev": string(crd),
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, found := responses[r.URL.Path]
		if !found {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// renderCRD renders only the CRD's template, so that the server need not know the chart's other kinds.
func renderCRD(t *testing.T, server string) (string, error) {
	t.Helper()
	folder := t.TempDir()
	must(t, os.CopyFS(folder, os.DirFS("skeg")))
	templates, err := filepath.Glob(filepath.Join(folder, "templates", "*.yaml"))
	must(t, err)
	for _, path := range templates {
		if filepath.Base(path) != "crd.yaml" {
			must(t, os.Remove(path))
		}
	}
	output, err := command(t, "helm", "template", release, folder, "--namespace", releaseNamespace, "--kube-apiserver", server,
		"--dry-run=server", "--disable-openapi-validation", "--take-ownership").CombinedOutput()
	return string(output), err
}

func TestTheChartAcceptsTheSameCRDRevisionsAsTheDaemon(t *testing.T) {
	annotation := regexp.MustCompile(`schema-revision: "\d+"`)
	edited := strings.Replace(kube.CRDManifest, "ImageUpdate is", "ImageUpdate was", 1)
	atRevision := func(revision int, annotations string) string {
		return annotation.ReplaceAllString(edited, fmt.Sprintf(`schema-revision: "%d"%s`, revision, annotations))
	}
	const owned = "\n    meta.helm.sh/release-name: " + release + "\n    meta.helm.sh/release-namespace: " + releaseNamespace
	for name, c := range map[string]struct{ installed, want string }{
		"the same":                 {kube.CRDManifest, "left"},
		"newer":                    {atRevision(1000, ""), "left"},
		"older but compatible":     {atRevision(kube.CRDOldestCompatibleRevision, ""), "left"},
		"older and this release's": {atRevision(kube.CRDOldestCompatibleRevision, owned), "upgraded"},
		"too old":                  {atRevision(kube.CRDOldestCompatibleRevision-1, ""), "refused"},
		"edited":                   {edited, "refused"},
	} {
		t.Run(name, func(t *testing.T) {
			output, err := renderCRD(t, serveCRD(t, c.installed))
			got := "left"
			switch {
			case err != nil && strings.Contains(output, kube.CRDInstallCommand):
				got = "refused"
			case err != nil:
				t.Fatal(output)
			case strings.Contains(output, "kind: CustomResourceDefinition"):
				got = "upgraded"
			}
			if got != c.want {
				t.Errorf("the CRD was %s, want %s", got, c.want)
			}
		})
	}
}
