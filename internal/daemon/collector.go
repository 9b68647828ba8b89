package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
)

// heapSlack is how far, in percent, the heap may grow past what is live. Nearly all of
// it is caches, and an idle daemon makes little garbage, so Go's 100 would be mostly waste.
const heapSlack = 25

// tuneCollector leaves GOGC alone if the operator has set it.
func (c *Config) tuneCollector() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(heapSlack)
	}
	if !c.debug {
		runtime.MemProfileRate = 0 // Nobody can fetch the profile.
	}
}
