package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"skeg.dev/skeg/e2e/harness"
	"skeg.dev/skeg/internal/kube"
)

// privateCRD is a copy of the chart whose CRD is in another group, since the real one is in use by other tests.
type privateCRD struct {
	w           *harness.World
	chart, name string
}

func newPrivateCRD(t *testing.T, w *harness.World, release *harness.Release) privateCRD {
	t.Helper()
	p := privateCRD{w: w, chart: t.TempDir(), name: "copies." + w.Namespace + ".skeg.dev"}
	w.Must(os.CopyFS(p.chart, os.DirFS(release.Chart)))
	release.Chart = p.chart
	// The copy accepts no older revision, as if each of the test's revisions had added a field.
	helpers := filepath.Join(p.chart, "templates", "_crd.tpl")
	text, err := os.ReadFile(helpers)
	w.Must(err)
	const assignment = "$oldestCompatibleRevision := "
	strict := strings.Replace(string(text), fmt.Sprint(assignment, kube.CRDOldestCompatibleRevision), assignment+"$ourRevision", 1)
	w.Must(os.WriteFile(helpers, []byte(strict), 0o600))
	t.Cleanup(func() {
		remove := exec.CommandContext(context.Background(), "kubectl", "delete",
			"crd", p.name, "--ignore-not-found", "--wait=false")
		if output, err := remove.CombinedOutput(); err != nil {
			t.Errorf("delete the CRD: %s", output)
		}
	})
	return p
}

// write gives the chart's CRD a higher revision, which the test recognizes by the name of the first printer column.
func (p privateCRD) write(revision string) {
	group := p.w.Namespace + ".skeg.dev"
	text := strings.NewReplacer(
		"imageupdates.skeg.dev", p.name, "group: skeg.dev", "group: "+group, "name: Workload", "name: Revision"+revision,
		`schema-revision: "`, `schema-revision: "`+revision, "    shortNames:\n    - iu\n", "",
		// Otherwise kubectl would have to choose between two kinds of one name.
		"kind: ImageUpdate", "kind: Copy", "listKind: ImageUpdateList", "listKind: CopyList",
		"singular: imageupdate", "singular: copy", "plural: imageupdates", "plural: copies",
	).Replace(kube.CRDManifest)
	p.w.Must(os.WriteFile(filepath.Join(p.chart, "files", "crd.yaml"), []byte(text), 0o600))
}

func (p privateCRD) installed() string {
	return p.w.Kubectl("get", "crd", p.name, "-o", "jsonpath={.spec.versions[0].additionalPrinterColumns[0].name}")
}

func TestTheChartUpgradesItsOwnCRDKeepsItAndLeavesAnothersAlone(t *testing.T) {
	w := cluster.World(t)
	release := w.Release()
	definition := newPrivateCRD(t, w, release)
	helm := func(args ...string) harness.Result {
		return release.Helm(append(args, "--set=replicaCount=0,rbac.create=false,admissionPolicy.enabled=false")...)
	}
	succeed := func(result harness.Result, want string) {
		t.Helper()
		expectEqual(t, "exit code: "+result.Output(), result.Code, 0)
		expectEqual(t, "the CRD", definition.installed(), want)
	}
	rolesOnly := "--set=watchNamespaces={" + w.Namespace + "}"

	definition.write("1")
	succeed(helm("install", "owner", release.Chart, rolesOnly), "Revision1")
	definition.write("2")
	refusal := helm("install", "second", release.Chart)
	expectMention(t, refusal.Stderr, "outdated", kube.CRDInstallCommand)
	succeed(helm("upgrade", "owner", release.Chart, rolesOnly), "Revision2")
	succeed(helm("install", "second", release.Chart), "Revision2")
	succeed(release.Helm("uninstall", "owner"), "Revision2")
	definition.write("3")
	succeed(helm("install", "owner", release.Chart), "Revision3")
	definition.write("1")
	succeed(helm("upgrade", "owner", release.Chart), "Revision3")
}
