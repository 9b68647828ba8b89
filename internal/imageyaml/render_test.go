package imageyaml

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

const deploymentTemplate = `{{- $i := .Values.image }}
{{- $registry := (.Values.global).imageRegistry | default $i.registry }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    spec:
      containers:
      - name: app
        image: {{ with $registry }}{{ . }}/{{ end }}{{ $i.repository }}:{{ $i.tag | default .Chart.AppVersion }}{{ with $i.digest }}@{{ . }}{{ end }}
`

func render(t *testing.T, files MemoryFiles, program string, args []string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") == "" {
		t.Skipf("%s is not on PATH: run make test-unit", program)
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = writeFiles(t, files), &stderr
	cmd.Env = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + os.DevNull}
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, &stderr)
	}
	return string(output)
}

// checkRendered checks that a real tool's output changes by the image and nothing else.
func (c testCase) checkRendered(t *testing.T, program string, args ...string) {
	t.Helper()
	q, to := c.complete(t)
	files, _ := c.files.versions()
	edited, _, err := update(files, q, to)
	must(t, err)
	before, after := render(t, files, program, args), render(t, edited, program, args)
	want := strings.Replace(before, " "+q.Images[0].String()+"\n", " "+to.String()+"\n", 1)
	if after == before || after != want {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
}

func TestKustomizeBuildsTheNewImage(t *testing.T) {
	for _, c := range kustomizeCases() {
		t.Run(c.name, func(t *testing.T) { c.checkRendered(t, "kustomize", "build", "prod") })
	}
}

func TestHelmRendersTheNewImage(t *testing.T) {
	for _, c := range helmCases() {
		t.Run(c.name, func(t *testing.T) {
			c.files = c.files.with(texts{"chart/templates/web.yaml": deploymentTemplate})
			args := []string{"template", "shop", "chart"}
			for _, name := range c.query.ValueFiles {
				args = append(args, "--values", name)
			}
			c.checkRendered(t, "helm", args...)
		})
	}
}
