// Package chart tests what helm renders from chart/skeg. The tests that install it are in e2e/.
package chart

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const (
	release          = "updater"
	releaseNamespace = "tools"
)

type manifests []unstructured.Unstructured

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func command(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skipf("%s is not on PATH: run make test-unit", program)
	}
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + os.DevNull}
	return cmd
}

func helmTemplate(t *testing.T, namespace, values string, flags ...string) (string, error) {
	t.Helper()
	cmd := command(t, "helm", "template", release, "skeg", "--namespace", namespace, "--kube-version", "1.34.0", "--values", "-")
	cmd.Args = append(cmd.Args, flags...)
	cmd.Stdin = strings.NewReader(values)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func render(t *testing.T, values string, flags ...string) manifests {
	t.Helper()
	return renderIn(t, releaseNamespace, values, flags...)
}

func renderIn(t *testing.T, namespace, values string, flags ...string) manifests {
	t.Helper()
	output, err := helmTemplate(t, namespace, values, flags...)
	if err != nil {
		t.Fatal(output)
	}
	var all manifests
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(output)); ; {
		var object unstructured.Unstructured
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return all
		}
		must(t, err)
		all = append(all, object)
	}
}

// ofKind decodes strictly, so a misspelt field fails the test.
func ofKind[T any](t *testing.T, all manifests, kinds ...string) []T {
	t.Helper()
	var found []T
	for _, object := range all {
		for _, kind := range kinds {
			if object.GetKind() == kind {
				var typed T
				must(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, &typed, true))
				found = append(found, typed)
			}
		}
	}
	return found
}

func only[T any](t *testing.T, all manifests, kind string) T {
	t.Helper()
	found := ofKind[T](t, all, kind)
	if len(found) != 1 {
		t.Fatalf("got %d objects of kind %s, want one", len(found), kind)
	}
	return found[0]
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}
