package deliver

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
)

// slowPatcher answers each patch with the next error from its channel.
type slowPatcher chan error

func (p slowPatcher) Patch(ctx context.Context, _ *kubernetes.Workload, _ kubernetes.Patch) (int64, error) {
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	case err := <-p:
		if err != nil {
			return 0, err
		}
		return 7, nil
	}
}

func changeTo(workload, record string) ChangeSet {
	return ChangeSet{Workload: &kubernetes.Workload{Key: kubernetes.Key{Name: workload}}, Update: update.ReadUpdate(&v1alpha1.ImageUpdate{ObjectMeta: metav1.ObjectMeta{Name: record}})}
}

func TestAnUpdateHasOneCallAtATimeAndDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		patcher, calls := make(slowPatcher), 0
		runner, web, api := NewRunner(t.Context(), Deliverers{"": Patch{patcher}}, func(kubernetes.Key, error) { calls++ }), changeTo("web", "1"), changeTo("api", "1")

		runner.Start(update.Deliver, web)
		runner.Start(update.Cancel, web)
		runner.Start(update.Cancel, api)
		synctest.Wait()
		if slow, other := runner.Last(web.Workload.Key)["1"], runner.Last(api.Workload.Key)["1"]; slow.State != update.DeliveryRunning || other.State != update.DeliveryCancelled {
			t.Fatalf("got %+v and %+v", slow, other)
		}

		patcher <- nil
		runner.Wait()
		if got := runner.Last(web.Workload.Key)["1"]; got.State != update.DeliverySent || got.Generation != 7 || calls != 2 {
			t.Errorf("got %+v after %d calls", got, calls)
		}
	})
}

func TestFailuresBackOffAndOnlyARefusalIsShown(t *testing.T) {
	resource := schema.GroupResource{Resource: "deployments"}
	for refusal, err := range map[bool]error{
		true: apierrors.NewForbidden(resource, "web", errors.New("denied")), false: apierrors.NewConflict(resource, "web", errors.New("modified")),
	} {
		synctest.Test(t, func(t *testing.T) {
			patcher, web := make(slowPatcher), changeTo("web", "1")
			runner := NewRunner(t.Context(), Deliverers{"": Patch{patcher}}, func(kubernetes.Key, error) {})
			for failures := range 70 {
				runner.Start(update.Deliver, web)
				patcher <- err
				runner.Wait()

				got, want := runner.Last(web.Workload.Key)["1"], min(firstBackoff<<min(failures, 20), maxBackoff)
				if got.State != update.DeliveryFailed || time.Until(got.RetryAt) != want || got.Refused != refusal {
					t.Fatalf("after %d failures got %+v, want a retry in %s", failures, got, want)
				}
			}
		})
	}
}
