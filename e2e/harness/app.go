package harness

import (
	"cmp"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
)

// NotReady is what Serving returns for a pod that is not ready.
const NotReady = "not ready"

// App is a deployed workload with a repository of its own.
type App struct {
	*Repository
	// Old is the digest of the build "old", with which it was deployed.
	Old string

	spec Workload
}

// Deploy pushes the build "old", creates the workload and waits until every pod serves it.
func (w *World) Deploy(spec Workload) *App {
	w.t.Helper()
	app := w.Create(spec, Good)
	app.AwaitServing("old")
	return app
}

// Create pushes the build "old" and creates the workload, without waiting for its pods.
func (w *World) Create(spec Workload, behaviour Behaviour) *App {
	w.t.Helper()
	spec = spec.withDefaults()
	app := &App{Repository: w.repository(cmp.Or(spec.Front, w.front), spec.Name), spec: spec}
	if spec.DockerHub {
		app.Image = app.Path
	}
	if spec.Shares != nil {
		app.Repository, app.Old = spec.Shares.Repository, spec.Shares.Old
	} else {
		app.Old = app.Push(spec.Tag, "old", behaviour)
	}
	object, err := spec.object(app.Image)
	w.Must(err)
	w.Eventually("the namespace admits pods", func() bool {
		_, err := w.Kube.CoreV1().ServiceAccounts(w.Namespace).Get(w.t.Context(), "default", metav1.GetOptions{})
		return err == nil
	})
	w.mu.Lock()
	w.apps[spec.Name] = app
	w.mu.Unlock()
	_, err = app.client().Create(w.t.Context(), object, metav1.CreateOptions{FieldManager: "e2e"})
	w.Must(err)
	return app
}

func (a *App) client() dynamic.ResourceInterface {
	return a.w.dynamic.Resource(a.spec.resource()).Namespace(a.w.Namespace)
}

// Ref returns the workload's name as kubectl and skeg take it, such as "deployment/web".
func (a *App) Ref() string { return strings.ToLower(a.spec.Kind) + "/" + a.spec.Name }

// Object returns the workload as it is now.
func (a *App) Object() *unstructured.Unstructured {
	a.w.t.Helper()
	object, err := a.client().Get(a.w.t.Context(), a.spec.Name, metav1.GetOptions{})
	a.w.Must(err)
	return object
}

// SpecImage returns the image of the first container in the workload's spec.
func (a *App) SpecImage() string {
	a.w.t.Helper()
	path := []string{"spec", "template", "spec", "containers"}
	switch a.spec.Kind {
	case "CronJob":
		path = append([]string{"spec", "jobTemplate"}, path...)
	case "Pod":
		path = path[2:]
	}
	containers, _, err := unstructured.NestedSlice(a.Object().Object, path...)
	a.w.Must(err)
	return containers[0].(map[string]any)["image"].(string)
}

// Pods returns the app's pods, except those that are being deleted.
func (a *App) Pods() []corev1.Pod {
	a.w.t.Helper()
	pods, err := a.pods()
	a.w.Must(err)
	return pods
}

func (a *App) selector() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: "app=" + a.spec.Name}
}

func (a *App) pods() ([]corev1.Pod, error) {
	list, err := a.w.Kube.CoreV1().Pods(a.w.Namespace).List(a.w.t.Context(), a.selector())
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(p corev1.Pod) bool { return p.DeletionTimestamp != nil }), nil
}

// Serving asks each pod which build it serves, and returns the responses sorted. It returns an error's text in place
// of a build instead of failing the test, so any goroutine may call it.
func (a *App) Serving() []string {
	pods, err := a.pods()
	if err != nil {
		return []string{err.Error()}
	}
	builds := make([]string, len(pods))
	for i := range pods {
		builds[i] = NotReady
		if isReady(&pods[i]) {
			url := "http://" + net.JoinHostPort(pods[i].Status.PodIP, "8080")
			builds[i] = strings.TrimSpace(Request(a.w.t.Context(), http.MethodGet, url, "").Body)
		}
	}
	slices.Sort(builds)
	return builds
}

// Serves reports whether the app has as many pods as it was deployed with, all serving the build.
func (a *App) Serves(build string) bool { return slices.Equal(a.Serving(), a.allServing(build)) }

func (a *App) allServing(build string) []string {
	return slices.Repeat([]string{build}, int(a.spec.Replicas))
}

// AwaitServing waits until the app Serves the build.
func (a *App) AwaitServing(build string) {
	a.w.t.Helper()
	a.w.Eventually("every pod serves build "+build, func() bool { return a.Serves(build) })
}

// AwaitRolledOut waits until a Deployment's controller has seen the present spec and has nothing left to write.
func (a *App) AwaitRolledOut() {
	a.w.t.Helper()
	a.w.Kubectl("rollout", "status", a.Ref())
	a.w.Await(a.Ref(), `jsonpath={.status.conditions[?(@.type=="Progressing")].reason}=NewReplicaSetAvailable`)
}

// SetTimeout changes the rollout timeout. A test should first wait for the condition that it is testing, and only then
// set a short timeout. Otherwise a slow kubelet could cause the timeout for another reason.
func (a *App) SetTimeout(timeout time.Duration) {
	a.w.t.Helper()
	// An annotation would raise a Deployment's generation, and the timeout would then race its controller.
	a.w.Kubectl("label", "--overwrite", a.Ref(), "skeg.dev/timeout="+timeout.String())
}

// Events returns the Events of that type (Normal or Warning) that Skeg has put on the workload.
func (a *App) Events(eventType string) []corev1.Event {
	a.w.t.Helper()
	options := metav1.ListOptions{FieldSelector: "type=" + eventType + ",involvedObject.uid=" + string(a.Object().GetUID())}
	list, err := a.w.Kube.CoreV1().Events(a.w.Namespace).List(a.w.t.Context(), options)
	a.w.Must(err)
	return slices.DeleteFunc(list.Items, func(e corev1.Event) bool {
		return !strings.Contains(e.Source.Component+e.ReportingController, "skeg")
	})
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
