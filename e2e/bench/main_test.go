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

// bench is one part's world. It needs the cluster to itself.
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
func (w bench) count(variable string, standard, least int) int {
	w.b.Helper()
	text := cmp.Or(os.Getenv(variable), strconv.Itoa(standard))
	n, err := strconv.Atoi(text)
	if err != nil || n < least {
		w.b.Fatalf("%s is %q, want a whole number of at least %d", variable, text, least)
	}
	return n
}

// duration reads a length of time from the environment.
func (w bench) duration(variable string, standard time.Duration) time.Duration {
	w.b.Helper()
	text := cmp.Or(os.Getenv(variable), standard.String())
	d, err := time.ParseDuration(text)
	if err != nil || d < time.Second {
		w.b.Fatalf("%s is %q, want a duration of at least 1s, such as %s", variable, text, standard)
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

// awaitSteady waits until the count has stood still for a moment.
func (w bench) awaitSteady(what string, count func() int) {
	w.b.Helper()
	w.Eventually(what, func() bool {
		before := count()
		time.Sleep(harness.Moment)
		return count() == before
	})
}

func pollEvery(interval time.Duration) string { return "--poll-schedule=@every " + interval.String() }

func heading(format string, args ...any) { fmt.Fprintf(os.Stderr, "\n"+format+"\n", args...) }

// figure prints a row of the table at once, so that a later failure does not lose it.
func figure[T int | float64](name string, value T, unit string) {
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
