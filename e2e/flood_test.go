package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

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
	// A search outlasts the gap between two webhooks, so each answers a question that has changed.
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

func TestABaselineMovesOnWithAnUpdate(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Idle: true, Settings: append(polledDigest(), "skeg.dev/strategy=pin")})
	w.Start()
	holds := func(digest string) func() bool {
		return func() bool {
			return strings.Contains(w.Kubectl("get", "configmap/skeg-baselines", "--ignore-not-found", "-o", "jsonpath={.data}"), digest)
		}
	}
	w.Eventually("there is a baseline", holds("sha256:"))

	digest := app.Push("latest", "new", harness.Good)

	app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	w.Eventually("the baseline is the new digest", holds(digest))
}
