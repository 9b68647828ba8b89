package cli

import (
	"path/filepath"
	"testing"

	"skeg.dev/skeg/internal/version"
)

func TestVersionNeedsNoCluster(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	code, stdout, stderr := run(t, "", "version")
	if code != 0 || stdout != "Client: "+version.String()+"\n" {
		t.Errorf("exit code %d and %q", code, stdout)
	}
	expectMention(t, stderr, "unknown", "no cluster")

	code, stdout, stderr = run(t, "", "version", "--client", "-o", "json")
	if code != 0 || stderr != "" {
		t.Errorf("with --client: exit code %d and %q", code, stderr)
	}
	expectMention(t, stdout, `"client": "`, `"daemons": []`)
}

func TestVersionNamesTheImageOfADaemonThatCannotBeAsked(t *testing.T) {
	c := newFakeCluster(t)
	c.deploy("updater").Containers[0].Image = "example.com/skeg:1.2.3"
	stdout, _ := c.run("version", 0)
	expectMention(t, stdout, "Daemon: image example.com/skeg:1.2.3 (default/updater; no pod could be asked)")
}
