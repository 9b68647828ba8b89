package cli

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// awaitReactions waits for one request per workload, whose name says how the daemon reacts after a second.
func awaitReactions(t *testing.T, listErr error, names ...string) (warnings string, elapsed time.Duration) {
	t.Helper()
	o, start, reactions := &rollbackOptions{}, time.Now(), historyByWorkload{}
	for _, name := range names {
		key := kubernetes.Key{Kind: rollout.KindDeployment, Name: name}
		o.requests = append(o.requests, rollbackRequest{client.NewWorkload(kubernetes.Snapshot{Workload: &kubernetes.Workload{Key: key}}, nil), "bad", []string{"app"}})
		bad := &v1alpha1.ImageUpdate{ObjectMeta: metav1.ObjectMeta{Name: "bad"}}
		switch reactions[key] = (update.History{bad}); name {
		case "started":
			reactions[key] = append(reactions[key], &v1alpha1.ImageUpdate{Spec: v1alpha1.ImageUpdateSpec{
				RollbackOf: "bad", Containers: []v1alpha1.ContainerUpdate{{Name: "app"}},
			}})
		case "other-container":
			reactions[key] = append(reactions[key], &v1alpha1.ImageUpdate{Spec: v1alpha1.ImageUpdateSpec{
				RollbackOf: "bad", Containers: []v1alpha1.ContainerUpdate{{Name: "proxy"}},
			}})
		case "delayed":
			bad.Status.Conditions = []metav1.Condition{{Type: "RollbackDelayed", Message: "the rollback waits for the registry"}}
		}
	}
	var out strings.Builder
	err := o.awaitDaemon(t.Context(), &printer{out: &out}, func(context.Context) (historyByWorkload, error) {
		if listErr != nil || time.Since(start) < time.Second {
			return nil, listErr
		}
		return reactions, nil
	})
	if err != nil {
		t.Errorf("got %v, want no error since no request was refused", err)
	}
	return out.String(), time.Since(start)
}

func TestRollbackReturnsAsSoonAsTheDaemonReacts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		warnings, elapsed := awaitReactions(t, nil, "started", "delayed")
		if warnings != "Warning: deploy/delayed: the rollback waits for the registry\n" || elapsed != time.Second {
			t.Errorf("got %q after %s, want only the delay after a second", warnings, elapsed)
		}
	})
}

func TestRollbackWaitsOnceForAllWorkloadsAndWarnsOfEachThatIsIgnored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		warnings, elapsed := awaitReactions(t, nil, "a", "started", "other-container")
		expectMention(t, warnings, "deploy/a: no daemon has begun", "deploy/other-container: no daemon has begun")
		if strings.Count(warnings, "\n") != 2 || elapsed != rollbackStartTimeout {
			t.Errorf("got %q after %s, want two warnings after %s", warnings, elapsed, rollbackStartTimeout)
		}
	})
}

func TestRollbackDoesNotBlameTheDaemonForAnAPIError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		warnings, _ := awaitReactions(t, errors.New("connection refused"), "started")
		expectMention(t, warnings, "cannot tell whether", "connection refused")
	})
}
