package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

func TestAStreamOfMadeUpWebhooksDoesNotStarveAPush(t *testing.T) {
	w := cluster.World(t)
	workload := versioned()
	workload.Idle = true
	app := w.Deploy(workload)
	skeg := w.Start()
	digest := app.Push("1.1.0", "new", harness.Good)
	// Make each registry search slower than the gap between two webhooks, so that the hints change during every
	// search.
	app.Break(func(http.ResponseWriter, harness.Call) bool { time.Sleep(300 * time.Millisecond); return false })
	webhooks := 0
	junk := func() {
		webhooks++
		skeg.Announce(app.Repository, fmt.Sprint("1.9.", webhooks%3), "")
	}
	junk()

	skeg.Announce(app.Repository, "1.1.0", digest)

	w.Eventually("the push is applied amid the junk", func() bool {
		junk()
		return app.SpecImage() == app.Image+":1.1.0"
	})
	app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
}

func TestAmidJunkOneContainerDoesNotSettleAPushForAnother(t *testing.T) {
	w := cluster.World(t)
	workload := versioned()
	workload.Idle, workload.Settings = true, append(workload.Settings, "skeg.dev/policy.worker=digest")
	workload.Pod = func(pod *corev1.PodSpec) {
		pod.Containers = append(pod.Containers, corev1.Container{Name: "worker", Image: pod.Containers[0].Image})
	}
	app := w.Deploy(workload)
	skeg := w.Start()
	digest := app.Push("1.1.0", "new", harness.Good)
	// Only the first container lists tags, so its searches are the slower.
	app.Break(func(reply http.ResponseWriter, call harness.Call) bool {
		if call.Resource != "tags" {
			return false
		}
		time.Sleep(time.Second)
		_, _ = fmt.Fprint(reply, `{"tags": ["1.0.0"]}`)
		return true
	})
	webhooks := 0
	w.Eventually("the junk has gone on for a while", func() bool {
		webhooks++
		skeg.Announce(app.Repository, fmt.Sprint("junk-", webhooks), "")
		return webhooks == 15
	})

	skeg.Announce(app.Repository, "1.1.0", digest)

	expectEqual(t, "tag", app.AwaitUpdate(1, v1alpha1.PhaseApplied, "").Spec.Containers[0].To.Tag, "1.1.0")
}
