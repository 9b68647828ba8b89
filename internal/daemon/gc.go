package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// minGCPercent is the default for GOGC on a large heap. Nearly all of the heap is caches, and an
	// idle daemon makes little garbage, so Go's default of 100 would mostly waste memory.
	minGCPercent = 15
	// minHeapGrowth is how far a small heap may grow between collections. With less, a single
	// webhook would cause several of them, and its update would wait for those.
	minHeapGrowth = 4 << 20
)

// tuneGC leaves GOGC alone if the operator has set it.
func (c *Config) tuneGC() {
	if os.Getenv("GOGC") == "" {
		adjustGCPercent()
	}
	if !c.debug {
		runtime.MemProfileRate = 0 // The profile is served only with --debug.
	}
}

// adjustGCPercent sets GOGC from the size of the live heap, now and after every collection.
func adjustGCPercent() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	// Nothing refers to the new object, so the next collection runs its cleanup.
	runtime.AddCleanup(new(metrics.Sample), func(struct{}) { adjustGCPercent() }, struct{}{})
}

func gcPercent(liveBytes uint64) int {
	return max(minGCPercent, int(100*minHeapGrowth/max(liveBytes, minHeapGrowth))) //nolint:gosec // It is at most 100.
}
