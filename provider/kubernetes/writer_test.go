package kubernetes

import (
	"fmt"
	"strings"
	"testing"

	"skeg.dev/skeg/provider/rollout"
)

const ownsImage = `{"f:containers": {'k:{"name":"app"}': {"f:image": {}}}}`

func managerEntry(manager, operation string, minute int, podFields string) string {
	return fmt.Sprintf(`{manager: %s, operation: %s, time: "2026-03-01T12:%02d:00Z", fieldsType: FieldsV1, fieldsV1: {"f:spec": {"f:template": {"f:spec": %s}}}}`,
		manager, operation, minute, podFields)
}

func writerOf(t *testing.T, container string, entries ...string) Writer {
	t.Helper()
	text := strings.Replace(everyRoleYAML, "  name: web\n", "  managedFields: ["+strings.Join(entries, ", ")+"]\n", 1)
	c, _ := workloadOf(t, rollout.KindDeployment, text).Container(container)
	return c.Writer
}

func TestTheWriterIsTheLatestManagerOfTheImageField(t *testing.T) {
	entries := []string{
		managerEntry("argocd-controller", "Apply", 5, ownsImage),
		managerEntry("helm", "Apply", 1, ownsImage),
		managerEntry("kubectl-edit", "Update", 9, `{"f:containers": {'k:{"name":"app"}': {"f:env": {}}}}`),
		managerEntry("skeg", "Update", 9, `{"f:initContainers": {'k:{"name":"proxy"}': {"f:image": {}}}}`),
		managerEntry("pipeline", "Update", 9, `{"f:volumes": {'k:{"name":"models"}': {"f:image": {"f:reference": {}}}}}`),
		`{manager: no-fields}`,
	}
	for container, want := range map[string]string{"app": "argocd-controller", "proxy": "skeg", "models": "pipeline", "migrate": ""} {
		expectSame(t, container, writerOf(t, container, entries...), Writer{Manager: want})
	}
}

func TestManualEditsAreDetectedByManagerAndOperation(t *testing.T) {
	for _, c := range []struct {
		manager, operation string
		byHand             bool
		tool               string
	}{
		{"kubectl", "Update", true, ""},
		{"kubectl-set", "Update", true, ""},
		{"kubectl-edit", "Update", true, ""},
		{"kubectl-patch", "Update", true, ""},
		{"kubectl", "Apply", false, ""},
		{"kubectl-client-side-apply", "Update", false, ""},
		{"helm", "Apply", false, ToolHelm},
		{"argocd-application-controller", "Update", false, ToolArgoCD},
		{"kustomize-controller", "Apply", false, ToolFlux},
		{"helm-controller", "Update", false, ToolFlux},
	} {
		writer := writerOf(t, "app", managerEntry(c.manager, c.operation, 0, ownsImage))
		expectSame(t, c.manager+" "+c.operation, fmt.Sprint(writer.ByHand, writer.Tool()), fmt.Sprint(c.byHand, c.tool))
	}
}

func TestTheOutermostDeploymentToolIsNamed(t *testing.T) {
	const helm = "annotations: {meta.helm.sh/release-name: web}"
	for metadata, want := range map[string]string{
		``:   "",
		helm: ToolHelm,
		helm + `, labels: {helm.toolkit.fluxcd.io/name: web}`:  ToolFlux,
		`annotations: {argocd.argoproj.io/tracking-id: "web"}`: ToolArgoCD,
	} {
		expectSame(t, metadata, workloadOf(t, rollout.KindDeployment, "metadata: {"+metadata+"}").DeployedBy, want)
	}
}
