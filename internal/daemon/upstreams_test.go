package daemon

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestUpstreamsAreReadOrRefusedWithoutShowingACredential(t *testing.T) {
	const kubeconfig = `{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}], users: [{name: u, user: {token: hunter2}}]}`
	file := func(content string) string {
		path := filepath.Join(t.TempDir(), "kubeconfig")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	good := file(kubeconfig)
	for option, want := range map[string]string{
		"SKEG_UPSTREAM= Staging = " + good + ", test=" + good + ",\n":                       "[staging test]",
		"--upstream=windows=" + file("\ufeff"+strings.ReplaceAll(kubeconfig, "\n", "\r\n")): "[windows]",
		"--upstream=" + good:                                                         "must be NAME=KUBECONFIG",
		"--upstream=staging=" + kubeconfig:                                           "--upstream",
		"--upstream=a=" + good + ",a=" + good:                                        "twice",
		"--upstream=staging=" + good + ".missing":                                    "no such file",
		"--upstream=staging=" + file(""):                                             "names no cluster",
		"--upstream=staging=" + file(strings.Replace(kubeconfig, "}}]}", "", 1)):     "read the kubeconfig",
		"--upstream=staging=" + file(strings.Replace(kubeconfig, "t: c", "t: x", 1)): "context",
	} {
		clusters, err := parseOptions(t, option).upstreamClusters()
		got := fmt.Sprint(slices.Sorted(maps.Keys(clusters)))
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%.60q: got %s, want %s", option, got, want)
		}
	}
}
