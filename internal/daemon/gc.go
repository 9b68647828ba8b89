package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
)

// gcPercent is the default for GOGC. Nearly all of the heap is caches, and an idle
// daemon makes little garbage, so Go's default of 100 would mostly waste memory.
const gcPercent = 15

// tuneGC leaves GOGC alone if the operator has set it.
func (c *Config) tuneGC() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	if !c.debug {
		runtime.MemProfileRate = 0 // The profile is served only with --debug.
	}
}
