package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"skeg.dev/skeg/e2e/harness"
)

// BenchmarkNotice rolls out real pods from the real registry.
func BenchmarkNotice(b *testing.B) {
	const replicas = 3
	w := newBench(b)
	rollouts := w.count("ROLLOUTS", 5, 1)
	printHeading("notice: %d rollouts of %d real pods", rollouts, replicas)
	app := w.Deploy(harness.Workload{
		Replicas: replicas, Tag: "1.0.0", Settings: []string{"skeg.dev/policy=minor", "skeg.dev/trigger=webhook"},
	})
	pods := app.Watch()
	skeg := w.Start()

	var delays []time.Duration
	for n := range rollouts {
		tag := fmt.Sprintf("1.%d.0", n+1)
		w.Sink.Forget()
		skeg.Announce(app.Repository, tag, app.Push(tag, tag, harness.Good))
		notice := app.ExpectSuccess(tag)
		delays = append(delays, notice.Arrived.Sub(pods.LastReady()))
	}

	printResult("last pod ready to success notice, median", milliseconds(median(delays)), "ms")
	printResult("last pod ready to success notice, worst", milliseconds(slices.Max(delays)), "ms")
}
