package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
	"skeg.dev/skeg/internal/kube"
)

func awaitErrorNotice(w *harness.World, words string) {
	w.Eventually("an error notice mentions "+words, func() bool {
		return slices.ContainsFunc(w.Sink.Notices("error"), func(n harness.Notice) bool { return strings.Contains(n.Message, words) })
	})
}

func TestARolloutWhoseRecordIsDeletedStillGetsItsVerdictAndItsRollback(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags("skeg.dev/on-failure=rollback")})
	w.Start()
	app.Push("1.1.0", "stuck", harness.Unready)
	app.AwaitUpdate(1, v1alpha1.PhaseRolling, "PodNotReady")

	w.Kubectl("delete", "imageupdates", "--all", "--wait=false")
	app.SetTimeout(time.Second)

	app.ExpectFailure("1.1.0")
	app.AwaitNotice("RolledBack")
	expectEqual(t, "image", app.SpecImage(), app.Image+":1.0.0")
}

func TestARecordThatIsDeletedWhileNoDaemonRunsGivesAnErrorNotice(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags("skeg.dev/max-restarts=100")})
	skeg := w.Start()
	app.Push("1.1.0", "broken", harness.Crash)
	app.AwaitUpdate(1, v1alpha1.PhaseRolling, "ContainerCrashing")
	skeg.Kill()

	w.Kubectl("delete", "imageupdates", "--all")
	skeg.Restart()

	awaitErrorNotice(w, "the record of that update is gone")
}

func TestADeletedCRDIsReinstalledAndTheRolloutGetsItsVerdict(t *testing.T) {
	w := cluster.Alone(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags()})
	skeg, barrier := w.Start(), w.Barrier()
	app.Push("1.1.0", "new", barrier.UnreadyUntilOpen())
	app.AwaitUpdate(1, v1alpha1.PhaseRolling, "PodNotReady")

	w.DeleteCRD()

	const logLine = "it has been reinstalled"
	w.Eventually("the CRD is reinstalled", func() bool { return strings.Contains(skeg.Log(), logLine) })
	w.Eventually("the daemon is ready again", func() bool { return skeg.Get("/readyz").Status == http.StatusOK })
	barrier.Open()
	// An error notice about the lost record may come first.
	expectEqual(t, "builds at the notice", strings.Join(app.AwaitNotice("Succeeded").Serving, " "), "new")
	expectEqual(t, "log lines", strings.Count(skeg.Log(), logLine), 1)
}

func TestADaemonThatMayNotReinstallTheCRDIsUnreadyAndKeepsWebhooksUntilItIsBack(t *testing.T) {
	w := cluster.Alone(t)
	app := w.Deploy(harness.Workload{Idle: true, Tag: "1.0.0", Settings: []string{followMinor, webhooksOnly}})
	installCRD := func() { w.Must(kube.EnsureCRD(t.Context(), w.Kube.CoreV1().RESTClient())) }
	installCRD()
	kubeconfig := w.KubeconfigFor("daemon")
	w.Kubectl("create", "rolebinding", "daemon", "--clusterrole=cluster-admin", "--serviceaccount="+w.Namespace+":daemon")
	skeg := w.Start("KUBERNETES_CONFIG=" + kubeconfig)

	w.DeleteCRD()

	w.Eventually("the readiness check says how to install the CRD", func() bool {
		reply := skeg.Get("/readyz")
		return reply.Status == http.StatusServiceUnavailable && strings.Contains(reply.Body, kube.CRDInstallCommand)
	})
	expectEqual(t, "status of /healthz", skeg.Get("/healthz").Status, http.StatusOK)
	skeg.Announce(app.Repository, "1.1.0", app.Push("1.1.0", "new", harness.Good))
	w.Consistently("no update goes ahead without a record", harness.QuietPeriod, func() bool { return app.SpecImage() == app.Image+":1.0.0" })

	installCRD()

	w.Eventually("the daemon is ready again", func() bool { return skeg.Get("/readyz").Status == http.StatusOK })
	app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	expectEqual(t, "log lines", strings.Count(skeg.Log(), "no update can go ahead until it is back"), 1)
}

// backUp returns a manifest of the Deployment web and its records, without the fields that a backup tool drops.
func backUp(w *harness.World) string {
	restorable := func(m metav1.ObjectMeta) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: m.Name, Labels: m.Labels, Annotations: m.Annotations}
	}
	var deployment appsv1.Deployment
	w.Must(json.Unmarshal([]byte(w.Kubectl("get", "deploy/web", "-o", "json")), &deployment))
	deployment.ObjectMeta, deployment.Status = restorable(deployment.ObjectMeta), appsv1.DeploymentStatus{}
	manifest, err := json.Marshal(deployment)
	w.Must(err)
	for _, record := range w.Records() {
		record.ObjectMeta = restorable(record.ObjectMeta)
		text, err := json.Marshal(record)
		w.Must(err)
		manifest = append(manifest, text...)
	}
	return string(manifest)
}

func TestAfterARestoreFromABackupBlocksHoldAndUpdatesGoOn(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags("skeg.dev/fail-fast=true", "skeg.dev/on-failure=rollback")})
	skeg := w.Start()
	app.Push("1.1.0", "broken", harness.Crash)
	app.AwaitNotice("RolledBack")
	app.AwaitDelivered()
	skeg.Kill()
	backup := backUp(w)
	w.Kubectl("delete", "deploy/web", "--cascade=foreground")
	w.Kubectl("delete", "imageupdates", "--all", "--ignore-not-found")
	w.Sink.Forget()

	w.Apply(backup)
	skeg.Restart()

	app.AwaitServing("old")
	uid := app.Object().GetUID()
	w.Eventually("the new Deployment owns the records", func() bool {
		return !slices.ContainsFunc(w.Records(), func(u v1alpha1.ImageUpdate) bool {
			return len(u.OwnerReferences) != 1 || u.OwnerReferences[0].UID != uid
		})
	})
	w.Consistently("the broken image stays blocked", harness.QuietPeriod, func() bool {
		return app.SpecImage() == app.Image+":1.0.0" && len(w.Records()) == 2
	})
	shell{t, w}.expect("get", 0, "RolledBack")
	app.Push("1.2.0", "new", harness.Good)
	app.ExpectSuccess("new")
}

// limitRecords sets a quota on the number of records, and waits until the quota's controller has counted them.
// That controller may not have discovered a new CRD yet, and then leaves a quota alone for minutes, so this retries.
func limitRecords(w *harness.World, limit int) {
	counted := fmt.Sprint(`--for=jsonpath={.status.used.count/imageupdates\.skeg\.dev}=`, len(w.Records()))
	w.Eventually("the quota counts the records", func() bool {
		w.Kubectl("delete", "quota", "records", "--ignore-not-found")
		w.Kubectl("create", "quota", "records", fmt.Sprint("--hard=count/imageupdates.skeg.dev=", limit))
		return w.Run("kubectl", "-n", w.Namespace, "wait", "quota/records", counted, "--timeout=10s").Code == 0
	})
}

func TestAFullQuotaMakesTheDaemonPruneOldRecords(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Idle: true, Tag: "1.0.0", Settings: polledTags()})
	w.Start()
	for n := range int64(3) {
		app.Push(fmt.Sprintf("1.%d.0", n+1), "new", harness.Good)
		app.AwaitUpdate(n+1, v1alpha1.PhaseApplied, "")
	}
	app.AwaitDelivered()
	limitRecords(w, 3)

	app.Push("1.4.0", "new", harness.Good)

	app.AwaitUpdate(4, v1alpha1.PhaseApplied, "")
	expectEqual(t, "the oldest record is pruned", app.Updates()[0].Spec.Sequence > 1, true)
	expectEqual(t, "error notices", len(w.Sink.Notices("error")), 0)
}

func TestAFullQuotaWithNothingToPruneIsNamedAndTheRollbackFollowsOnceItIsLifted(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags("skeg.dev/fail-fast=true", "skeg.dev/on-failure=rollback")})
	w.Start()
	limitRecords(w, 1)

	app.Push("1.1.0", "broken", harness.Crash)

	awaitErrorNotice(w, "exceeded quota: records")
	w.Kubectl("delete", "quota", "records")
	app.AwaitNotice("RolledBack")
}
