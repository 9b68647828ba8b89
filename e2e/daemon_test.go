package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"syscall"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"skeg.dev/skeg/e2e/harness"
)

func TestADryRunDecidesAndWritesNothing(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Idle: true, Tag: "1.0.0", Settings: []string{followMinor, pollOften}})
	// A normal daemon installs the CRD first, so that the test would see a record that the dry run created by mistake.
	w.Start().Kill()
	app.AwaitRolledOut()
	everything := func() string {
		return w.Kubectl("get", "deployments,imageupdates,configmaps,leases,events", "-o", "yaml")
	}
	before := everything()
	skeg := w.Start("--dry-run")

	skeg.Announce(app.Repository, "1.1.0", app.Push("1.1.0", "new", harness.Good))

	w.Eventually("the log names the update", func() bool {
		for line := range strings.Lines(skeg.Log()) {
			if strings.Contains(line, "1.0.0") && strings.Contains(line, "1.1.0") {
				return true
			}
		}
		return false
	})
	w.Consistently("the namespace is unchanged", harness.QuietPeriod, func() bool { return everything() == before })
	expectEqual(t, "notices", len(w.Sink.Notices()), 0)
}

func TestSIGTERMStopsCleanlyAndTheNextDaemonFinishesTheRollout(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Settings: []string{followDigest, pollOften}})
	pods := app.Watch()
	skeg, barrier := w.Start(), w.Barrier()
	app.Push("latest", "new", barrier.UnreadyUntilOpen())
	w.Eventually("the rollout has begun", func() bool { return pods.PodsCreated() > 0 })

	skeg.Signal(syscall.SIGTERM)

	expectEqual(t, "exit code", skeg.ExitCode(), 0)
	if strings.Contains(skeg.Log(), "level=error") {
		t.Error("a clean stop logged an error")
	}
	skeg.Restart()
	barrier.Open()
	app.ExpectSuccess("new")
	expectEqual(t, "pods created", pods.PodsCreated(), 1)
}

func TestEveryLineOfAJSONLogIsJSON(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Idle: true, Tag: "1.0.0", Settings: []string{followMinor}})
	app.Push("1.1.0", "new", harness.Good)
	skeg := w.Start("--log-format=json")
	w.Eventually("the update is logged", func() bool { return strings.Contains(skeg.Log(), "1.1.0") })
	skeg.Signal(syscall.SIGTERM)
	expectEqual(t, "exit code", skeg.ExitCode(), 0)

	for line := range strings.Lines(skeg.Log()) {
		var entry struct{ Time, Level, Msg string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Time == "" || entry.Level == "" || entry.Msg == "" {
			t.Errorf("not a JSON log entry (%v): %s", err, line)
		}
	}
}

func TestTheDaemonServesHealthMetricsAndVersion(t *testing.T) {
	w := cluster.World(t)
	skeg := w.Start()

	for path, word := range map[string]string{"/healthz": "", "/readyz": "", "/metrics": "\nskeg_", "/version": `"version"`} {
		reply := skeg.Get(path)
		expectEqual(t, "status of "+path, reply.Status, http.StatusOK)
		expectMention(t, reply.Body, word)
	}
}

func TestAWrongFlagIsOneLineWithCauseAndCure(t *testing.T) {
	w := cluster.World(t)

	expectRefusal(t, w.Launch("--dry-rum"), "--dry-rum", "--help")
}

func TestAnUnreachableAPIServerIsOneLineWithCauseAndCure(t *testing.T) {
	w := cluster.World(t)
	nowhere := w.FreeAddress()
	kubeconfig := w.EditKubeconfig(func(c *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) { c.Server = "https://" + nowhere })

	expectRefusal(t, w.Launch("KUBERNETES_CONFIG="+kubeconfig), nowhere, "connection refused", "kubeconfig")
}

func TestAMissingPermissionIsOneLineWithCauseAndCure(t *testing.T) {
	w := cluster.World(t)

	expectRefusal(t, w.Launch("KUBERNETES_CONFIG="+w.KubeconfigFor("powerless")), "deployments", w.Namespace, "grant")
}

func expectRefusal(t *testing.T, skeg *harness.Daemon, words ...string) {
	t.Helper()
	if skeg.ExitCode() == 0 {
		t.Error("the exit code is 0")
	}
	expectEqual(t, "lines printed", strings.Count(skeg.Log(), "\n"), 1)
	expectMention(t, strings.ToLower(skeg.Log()), words...)
}
