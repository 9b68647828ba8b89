package e2e

import (
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
	"skeg.dev/skeg/internal/kube"
)

// appWithProxy is a Deployment without pods, whose two containers are from different repositories.
type appWithProxy struct {
	*harness.App
	w     *harness.World
	proxy *harness.Repository
}

func newAppWithProxy(w *harness.World) appWithProxy {
	proxy, spec := w.Repository("proxy"), gated()
	proxy.Push("1.0.0", "old", harness.Good)
	spec.Pod = func(pod *corev1.PodSpec) {
		pod.Containers = append(pod.Containers, corev1.Container{Name: "proxy", Image: proxy.Image + ":1.0.0"})
	}
	return appWithProxy{w.Create(spec, harness.Good), w, proxy}
}

// updateBoth starts a daemon, which takes both containers to 1.1.0 in one record.
func (a appWithProxy) updateBoth(t *testing.T) *harness.Daemon {
	t.Helper()
	a.Push("1.1.0", "new", harness.Good)
	a.proxy.Push("1.1.0", "new proxy", harness.Good)
	skeg := a.w.Start()
	a.awaitTags("1.1.0", "1.1.0")
	expectEqual(t, "changes in the record", len(a.AwaitUpdate(1, v1alpha1.PhaseApplied, "").Spec.Containers), 2)
	return skeg
}

func templateImages(w *harness.World) string {
	return w.Kubectl("get", "deploy/web", "-o", "jsonpath={.spec.template.spec.containers[*].image}")
}

func (a appWithProxy) hasTags(app, proxy string) bool {
	return templateImages(a.w) == a.Image+":"+app+" "+a.proxy.Image+":"+proxy
}

func (a appWithProxy) awaitTags(app, proxy string) {
	a.w.Eventually("the app is at "+app+" and the proxy at "+proxy, func() bool { return a.hasTags(app, proxy) })
}

func TestARetryOfOneImageLeavesTheOtherImageOfItsUpdateBlocked(t *testing.T) {
	w := cluster.World(t)
	sh, app := shell{t, w}, newAppWithProxy(w)
	app.updateBoth(t)
	sh.expect("rollback deploy/web", 0)
	app.awaitTags("1.0.0", "1.0.0")

	sh.expect("retry --image "+app.proxy.Image+":1.1.0", 0, "unblocked proxy 1.1.0; still blocked: app 1.1.0 and lower tags")

	app.awaitTags("1.0.0", "1.1.0")
	w.Consistently("the app stays back", harness.QuietPeriod, func() bool { return app.hasTags("1.0.0", "1.1.0") })
	sh.expect("history -o wide", 0, "for "+app.proxy.Image+":1.1.0")
	sh.expect("retry --image "+app.proxy.Image+":1.1.0", 5)
	sh.expect("retry --image "+app.proxy.Image, 5)
	sh.expect("retry --image "+app.Image+":1.1.0", 0, "unblocked app 1.1.0")
	app.awaitTags("1.1.0", "1.1.0")
}

func TestARetryOfOneImageIsRefusedByACRDThatWouldApplyItToBoth(t *testing.T) {
	w := cluster.Alone(t)
	sh, app := shell{t, w}, newAppWithProxy(w)
	app.updateBoth(t)
	sh.expect("rollback deploy/web", 0)
	app.awaitTags("1.0.0", "1.0.0")
	field := regexp.MustCompile(`image(:\s+description: \|-\s+Image limits the request)`)
	sh.expect("block --image "+app.proxy.Image+":1.1.0", 0)
	w.ReplaceCRD(field.ReplaceAllString(kube.CRDManifest, "other$1"))
	retry := "retry --image " + app.proxy.Image + ":1.1.0"
	w.Eventually("the API server has the older schema", func() bool { return sh.run(append(strings.Fields(retry), "--dry-run")...).Code != 0 })

	sh.expect(retry, 1, "needs this release's CRD")

	expectEqual(t, "requests", len(app.Updates()[0].Spec.Requests), 1)
	expectEqual(t, "requests on the block", len(app.Updates()[2].Spec.Requests), 0)
}

func TestRollbackOfAnImageIsNotSatisfiedByAnotherContainersRollback(t *testing.T) {
	w := cluster.World(t)
	sh, app := shell{t, w}, newAppWithProxy(w)
	skeg := w.Start()
	app.Push("1.1.0", "new", harness.Good)
	app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	app.proxy.Push("1.2.0", "new proxy", harness.Good)
	app.AwaitUpdate(2, v1alpha1.PhaseApplied, "")
	skeg.Kill()
	sh.expect("rollback deploy/web", 0, "1.2.0")

	sh.expect("rollback --dry-run --image "+app.proxy.Image+":1.2.0", 0, "a rollback is due already")
	sh.expect("rollback --image "+app.Image+":1.1.0", 0, "asked for a rollback to 1.0.0")

	skeg.Restart()
	app.awaitTags("1.0.0", "1.0.0")
}

func TestContainersThatChangedTogetherGoFurtherBackTogether(t *testing.T) {
	w := cluster.World(t)
	sh, app := shell{t, w}, newAppWithProxy(w)
	skeg := app.updateBoth(t)
	skeg.Kill()
	app.Push("1.2.0", "newer", harness.Good)
	app.proxy.Push("1.2.0", "newer proxy", harness.Good)
	skeg.Restart()
	app.AwaitUpdate(2, v1alpha1.PhaseApplied, "")

	sh.expect("rollback --image "+app.Image+":1.2.0", 0)
	app.AwaitUpdate(4, v1alpha1.PhaseApplied, "")
	sh.expect("rollback --image "+app.Image+":1.1.0", 0)

	app.awaitTags("1.0.0", "1.0.0")
}

func TestARollbackFailsIfOnlyTheOtherContainerCanGoBack(t *testing.T) {
	w := cluster.World(t)
	sh, app := shell{t, w}, newAppWithProxy(w)
	app.updateBoth(t)
	sh.expect("block --image "+app.Image+":1.0.0", 0)

	sh.expect("rollback --image "+app.Image+":1.1.0", 1, "cannot roll back app")

	app.awaitTags("1.1.0", "1.0.0")
}

func TestRollbackOfAnImageTakesEveryContainerOffItOrFails(t *testing.T) {
	w := cluster.World(t)
	sh, spec := shell{t, w}, gated("skeg.dev/policy.worker=patch")
	spec.Pod = func(pod *corev1.PodSpec) {
		pod.Containers = append(pod.Containers, corev1.Container{Name: "worker", Image: pod.Containers[0].Image})
	}
	app := w.Create(spec, harness.Good)
	awaitBoth := func(tag string) {
		w.Eventually("both are at "+tag, func() bool { return strings.Count(templateImages(w), ":"+tag) == 2 })
	}
	w.Start()
	updateTo(w, app, v1alpha1.PhaseApplied, "1.1.0")
	w.Kubectl("annotate", "deploy/web", "skeg.dev/policy.worker-")
	app.AwaitUpdate(2, v1alpha1.PhaseApplied, "")
	awaitBoth("1.1.0")

	sh.expect("rollback --image "+app.Image+":1.1.0", 0)
	awaitBoth("1.0.0")

	sh.expect("rollback --image "+app.Image+":1.0.0", 1, "still has it")
}

func TestRollbackOfAnImageFailsUnderARoleThatCannotBlockIfItAchievesNothing(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	app := w.Create(gated(), harness.Good)
	w.Start()
	as := " --kubeconfig " + w.KubeconfigFor("operator")
	w.Kubectl("create", "role", "operator", "--resource=imageupdates.skeg.dev,deployments,replicasets,pods", "--verb=get,list,update")
	w.Kubectl("create", "rolebinding", "operator", "--role=operator", "--serviceaccount="+w.Namespace+":operator")
	rollback := "rollback deploy/web" + as + " --image " + app.Image

	sh.expect(rollback+":1.0.0", 69, "still has it")
	sh.expect(rollback+":1.1.0", 69, "not blocked by name")
	updateTo(w, app, v1alpha1.PhaseApplied, "1.1.0")
	sh.expect(rollback+":1.1.0", 0, "asked for a rollback to 1.0.0")
	awaitImage(w, app, ":1.0.0")
}
