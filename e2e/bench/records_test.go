package bench

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/store"
	"skeg.dev/skeg/internal/update"
)

const (
	// recordsPerWorkload is how many the daemon keeps at any age.
	recordsPerWorkload = 10
	// maxStartTime is longer than the tests allow, since a start with 100,000 records can take over two minutes.
	maxStartTime = 10 * time.Minute
)

// BenchmarkRecords starts the daemon on the same workloads twice: new, and with ten finished updates each.
func BenchmarkRecords(b *testing.B) {
	s := newBench(b).newFixture()
	groups := versionedGroups(s.count("RECORDS", 10000, recordsPerWorkload*workloadsPerRepository) / recordsPerWorkload)
	workloads := len(groups) * workloadsPerRepository
	printHeading("records: %d ImageUpdates of %d workloads", workloads*recordsPerWorkload, workloads)
	model := s.modelRecord()
	s.create(groups)

	without := s.measureStart(len(groups))
	s.createRecords(groups, model)
	printMemoryComparison("records", without, s.measureStart(len(groups)))
}

// BenchmarkWhole measures workloads, their pods and their records together. A record is edited five times a second during
// the start, as a leader's are while a new replica starts. A list that had to be repeated would show in the idle requests.
func BenchmarkWhole(b *testing.B) {
	const pods, namespaces = 3, 100
	w := newBench(b)
	f := fleet{w.newFixture(), versionedGroups(w.count("WORKLOADS", 10000, 2*samples*workloadsPerRepository)), time.Minute}
	workloads := len(f.groups) * workloadsPerRepository
	printHeading("whole: %d workloads, %d pods and %d ImageUpdates", workloads, workloads*pods, workloads*recordsPerWorkload)
	model := f.modelRecord()
	f.spreadOverNamespaces(f.groups, namespaces)
	f.create(f.groups, func(d *appsv1.Deployment) { addRealisticPodSpec(d, f.registry.image(sidecar, newestTag)) })
	f.runPods(f.groups, pods)
	f.createRecords(f.groups, model)
	first, err := f.deploymentsOf(f.groups[0]).Get(b.Context(), f.groups[0].workloadName(0), metav1.GetOptions{})
	f.Must(err)
	edited := f.recordOf(first, f.groups[0], model.DeepCopy(), 1)

	began := time.Now()
	skeg := f.Launch(pollEvery(f.interval), "RESTRICTED_NAMESPACE=")
	for skeg.Get("/readyz").Status != http.StatusOK {
		f.touchRecord(edited)
		if !skeg.Running() || time.Since(began) > maxStartTime {
			b.Fatalf("skeg is not ready after %s", time.Since(began))
		}
		time.Sleep(time.Second / 5)
	}
	printResult("ready after", time.Since(began).Seconds(), "s")
	time.Sleep(2 * f.interval)
	printResult("CPU for the start and two intervals", f.usage(skeg).cpuSeconds, "s")
	f.measureIdle(skeg)
	printResult("peak memory", f.usage(skeg).peak, "MiB")
}

// touchRecord changes a label of the record.
func (s *fixture) touchRecord(u *v1alpha1.ImageUpdate) {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{"touched":"%d"}}}`, time.Now().UnixNano())
	s.Must(s.Kube.CoreV1().RESTClient().Patch(types.MergePatchType).
		AbsPath("/apis/skeg.dev/v1alpha1/namespaces", u.Namespace, v1alpha1.Resource, u.Name).Body(patch).Do(s.b.Context()).Error())
}

// modelRecord has a daemon update one workload, and returns that record.
func (s *fixture) modelRecord() v1alpha1.ImageUpdate {
	g := singleGroups("model", 1)[0]
	s.create([]group{g})
	skeg := s.Start()
	defer skeg.Kill()
	s.pushAndAnnounce(skeg, g, "1.0.200")
	s.Eventually("the update is finished and reported", func() bool {
		records := s.Records()
		return len(records) == 1 && records[0].Status.FinishedAt != nil && !update.HasUndeliveredNotices(&records[0])
	})
	s.Must(s.deployments.Delete(s.b.Context(), g.workloadName(0), metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	return s.Records()[0]
}

// createRecords gives each workload a history that leads to its present tag. The
// copies have their own names, images, digests and times, or they would compress better than real records do.
func (s *fixture) createRecords(groups []group, model v1alpha1.ImageUpdate) {
	client, err := store.NewRecordClient(s.Config, "skeg")
	s.Must(err)
	s.forEach(groups, func(ctx context.Context, g group, n int) error {
		d, err := s.deploymentsOf(g).Get(ctx, g.workloadName(n), metav1.GetOptions{})
		for sequence := 1; sequence <= recordsPerWorkload && err == nil; sequence++ {
			_, err = client.Save(ctx, s.recordOf(d, g, model.DeepCopy(), sequence))
		}
		return err
	})
	s.awaitQuietCluster()
}

func (s *fixture) recordOf(d *appsv1.Deployment, g group, u *v1alpha1.ImageUpdate, sequence int) *v1alpha1.ImageUpdate {
	imageAt := func(sequence int) v1alpha1.Image {
		tag := fmt.Sprint("1.0.", tagsPerRepository-1-recordsPerWorkload+sequence)
		return v1alpha1.Image{Image: s.registry.image(g.repository, tag), Tag: tag, Digest: s.registry.digest(g.repository, tag)}
	}
	u.ObjectMeta = metav1.ObjectMeta{
		Name: fmt.Sprintf("%s-%.4s-%d", d.Name, digest.FromString(string(d.UID)).Encoded(), sequence), Namespace: d.Namespace,
		Labels:          map[string]string{update.WorkloadLabel: d.Name},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: d.Name, UID: d.UID}},
	}
	from, to, at := imageAt(sequence-1), imageAt(sequence), metav1.NewTime(time.Now().Add(time.Duration(sequence-recordsPerWorkload)*25*time.Hour))
	u.Spec.Workload.Name, u.Spec.Sequence = d.Name, int64(sequence)
	u.Spec.Containers = []v1alpha1.ContainerUpdate{{Name: "app", From: from, To: to, LastGood: from}}
	u.Status.Summary.Workload, u.Status.Summary.From, u.Status.Summary.To = "deployment/"+d.Name, from.Tag, to.Tag
	u.Status.Rollout.Order, u.Status.Rollout.Generation, u.Status.Rollout.StartedAt, u.Status.FinishedAt = int64(sequence), 1, at, &at
	if *d.Spec.Replicas > 0 {
		// An update that no pod has verified would be judged, and written to, as soon as the daemon starts.
		u.Status.Phase, u.Status.Reason = v1alpha1.PhaseSucceeded, "PodsReady"
	}
	for i := range u.Status.Conditions {
		u.Status.Conditions[i].LastTransitionTime = at
	}
	for i := range u.Status.Notices {
		u.Status.Notices[i].At = at
	}
	return u
}
