// Package bench measures bin/skeg from the outside, on a real cluster. Run it with `make bench`.
package bench

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"skeg.dev/skeg/e2e/harness"
)

// bench is the World of one benchmark. No other test may use the cluster while it runs.
type bench struct {
	*harness.World
	b *testing.B
}

func newBench(b *testing.B) bench {
	b.Helper()
	cluster, err := harness.Connect("../..")
	if err != nil {
		b.Fatal(err)
	}
	if cluster == nil {
		b.Skip("no test cluster: run make bench")
	}
	return bench{World: cluster.Alone(b), b: b}
}

// count reads a size from the environment.
func (w bench) count(variable string, defaultValue, minimum int) int {
	w.b.Helper()
	text := cmp.Or(os.Getenv(variable), strconv.Itoa(defaultValue))
	n, err := strconv.Atoi(text)
	if err != nil || n < minimum {
		w.b.Fatalf("%s is %q, want a whole number of at least %d", variable, text, minimum)
	}
	return n
}

// duration reads a length of time from the environment.
func (w bench) duration(variable string, defaultValue time.Duration) time.Duration {
	w.b.Helper()
	text := cmp.Or(os.Getenv(variable), defaultValue.String())
	d, err := time.ParseDuration(text)
	if err != nil || d < time.Second {
		w.b.Fatalf("%s is %q, want a duration of at least 1s, such as %s", variable, text, defaultValue)
	}
	return d
}

// awaitCount waits until the count reaches want, for as long as it keeps rising.
func (w bench) awaitCount(what string, want int, count func() int) {
	w.b.Helper()
	for have := count(); have < want; have = count() {
		w.Eventually(fmt.Sprintf("more than %d of %d %s", have, want, what), func() bool { return count() > have })
	}
}

// awaitStable waits until the count has not changed for harness.QuietPeriod.
func (w bench) awaitStable(what string, count func() int) {
	w.b.Helper()
	w.Eventually(what, func() bool {
		before := count()
		time.Sleep(harness.QuietPeriod)
		return count() == before
	})
}

func pollEvery(interval time.Duration) string { return "--poll-schedule=@every " + interval.String() }

func printHeading(format string, args ...any) { fmt.Fprintf(os.Stderr, "\n"+format+"\n", args...) }

// printResult prints a row of the table at once, so that a later failure does not lose it.
func printResult[T int | float64](name string, value T, unit string) {
	decimals := 2
	if _, whole := any(value).(int); whole {
		decimals = 0
	}
	fmt.Fprintf(os.Stderr, "  %-50s %9.*f  %s\n", name, decimals, float64(value), unit)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
