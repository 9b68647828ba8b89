package bench

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	typedappsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"
	"k8s.io/client-go/tools/cache"

	"skeg.dev/skeg/e2e/harness"
)

const (
	workloadsPerRepository = 5
	// setupConcurrency is how many requests of a set-up are under way at once.
	setupConcurrency = 16
)

// group is the workloads of one repository.
type group struct {
	repository string
	size       int
	policy     string
	trigger    string
	// namespace is empty for the benchmark's own.
	namespace string
}

// versionedGroups divides the workloads into groups of five, each with one polled repository.
func versionedGroups(workloads int) []group {
	groups := make([]group, workloads/workloadsPerRepository)
	for i := range groups {
		groups[i] = group{repository: fmt.Sprintf("bench/service-%d", i), size: workloadsPerRepository, policy: "minor", trigger: "poll"}
	}
	return groups
}

func (g group) workloadName(n int) string { return fmt.Sprintf("%s-%d", path.Base(g.repository), n) }

// deployment has no replicas, so that the figures are the daemon's and not the kubelet's.
func (g group) deployment(n int, image string) *appsv1.Deployment {
	labels := map[string]string{"app": g.workloadName(n)}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{
			Name:        g.workloadName(n),
			Annotations: map[string]string{"skeg.dev/policy": g.policy, "skeg.dev/trigger": g.trigger},
		},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: image}}},
			},
		},
	}
}

// fixture is a World with a fake registry and a watch of its Deployments.
type fixture struct {
	bench
	registry    *registry
	deployments typedappsv1.DeploymentInterface

	mu      sync.Mutex
	seen    map[string]deploymentState
	changed chan struct{}
}

// deploymentState is a Deployment as the watch last showed it.
type deploymentState struct {
	image     string
	observed  bool
	available int
}

func (w bench) newFixture() *fixture {
	s := &fixture{
		bench: w, registry: w.newRegistry(), deployments: w.Kube.AppsV1().Deployments(w.Namespace),
		seen: map[string]deploymentState{}, changed: make(chan struct{}),
	}
	w.watch(w.Kube.AppsV1().RESTClient(), "deployments", &appsv1.Deployment{}, func(object runtime.Object) {
		s.recordDeployment(object.(*appsv1.Deployment))
	})
	return s
}

func (s *fixture) deploymentsOf(g group) typedappsv1.DeploymentInterface {
	return s.Kube.AppsV1().Deployments(cmp.Or(g.namespace, s.Namespace))
}

// spreadOverNamespaces creates that many namespaces, and divides the groups among them. The set-up
// is very slow with 10,000 Deployments in one namespace, and real fleets have many.
func (s *fixture) spreadOverNamespaces(groups []group, count int) {
	for i := range groups {
		groups[i].namespace = fmt.Sprint(s.Namespace, "-", i%count)
		if i < count {
			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: groups[i].namespace}}
			_, err := s.Kube.CoreV1().Namespaces().Create(s.b.Context(), namespace, metav1.CreateOptions{})
			s.Must(err)
		}
	}
}

// watch calls onObject with every version of the cluster's objects of one kind. It caches only their names.
func (w bench) watch(client cache.Getter, resource string, kind runtime.Object, onObject func(runtime.Object)) {
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, fields.Everything()),
		ObjectType:    kind, Handler: cache.ResourceEventHandlerFuncs{},
		Transform: func(object any) (any, error) {
			if whole, ok := object.(runtime.Object); ok {
				onObject(whole)
				return &metav1.ObjectMeta{Name: object.(metav1.Object).GetName(), Namespace: object.(metav1.Object).GetNamespace()}, nil
			}
			return object, nil
		},
	})
	go informer.RunWithContext(w.b.Context())
	w.Eventually("the watch of "+resource+" has begun", informer.HasSynced)
}

func (s *fixture) recordDeployment(d *appsv1.Deployment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen[d.Name] = deploymentState{
		image:     d.Spec.Template.Spec.Containers[0].Image,
		observed:  d.Status.ObservedGeneration == d.Generation,
		available: int(d.Status.AvailableReplicas),
	}
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *fixture) countDeployments() (observed, availablePods int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, seen := range s.seen {
		if availablePods += seen.available; seen.observed {
			observed++
		}
	}
	return observed, availablePods
}

// forEach does the work for every member of the groups, several at a time.
func (s *fixture) forEach(groups []group, work func(ctx context.Context, g group, n int) error) {
	s.b.Helper()
	running, ctx := errgroup.WithContext(s.b.Context())
	running.SetLimit(setupConcurrency)
	for _, g := range groups {
		for n := range g.size {
			running.Go(func() error { return work(ctx, g, n) })
		}
	}
	s.Must(running.Wait())
}

// create makes the groups' workloads on the newest tag, and waits until Kubernetes has finished with them.
func (s *fixture) create(groups []group, edits ...func(*appsv1.Deployment)) {
	s.b.Helper()
	s.forEach(groups, func(ctx context.Context, g group, n int) error {
		d := g.deployment(n, s.registry.image(g.repository, newestTag))
		for _, edit := range edits {
			edit(d)
		}
		_, err := s.deploymentsOf(g).Create(ctx, d, metav1.CreateOptions{})
		return err
	})
	s.awaitObserved(groups)
}

func (s *fixture) awaitObserved(groups []group) {
	s.b.Helper()
	total := 0
	for _, g := range groups {
		total += g.size
	}
	s.awaitCount("Deployments have been observed", total, func() int {
		observed, _ := s.countDeployments()
		return observed
	})
	s.awaitQuietCluster()
}

// awaitFirstScan waits until the daemon has asked about that many repositories.
func (s *fixture) awaitFirstScan(repositories int) {
	s.b.Helper()
	s.awaitCount("repositories have been looked at", repositories, func() int { return s.registry.requests().repositories() })
}

// awaitTag returns as soon as the watch shows the tag in each of the group's workloads.
func (s *fixture) awaitTag(g group, tag string) error {
	want := s.registry.image(g.repository, tag)
	for n := range g.size {
		if err := s.awaitImage(g.workloadName(n), want); err != nil {
			return err
		}
	}
	return nil
}

func (s *fixture) awaitImage(name, want string) error {
	deadline := time.After(harness.DefaultTimeout)
	for {
		s.mu.Lock()
		image, changed := s.seen[name].image, s.changed
		s.mu.Unlock()
		if image == want {
			return nil
		}
		select {
		case <-changed:
		case <-deadline:
			return fmt.Errorf("%s still has %q after %s, want %q", name, image, harness.DefaultTimeout, want)
		}
	}
}

func (s *fixture) webhook(skeg *harness.Daemon, body string) harness.Reply {
	return harness.Request(s.b.Context(), http.MethodPost, skeg.URL+"/v1/webhooks/native", body)
}

func (s *fixture) webhookPayload(repository, tag string) string {
	return fmt.Sprintf(`{"name": %q, "tag": %q}`, s.registry.name(repository), tag)
}

// pushAndAnnounce pushes a tag and announces it. The webhook must be accepted.
func (s *fixture) pushAndAnnounce(skeg *harness.Daemon, g group, tag string) {
	s.b.Helper()
	s.registry.push(g.repository, tag)
	skeg.Webhook("native", s.webhookPayload(g.repository, tag))
}
