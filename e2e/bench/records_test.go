package bench

import (
	"fmt"
	"testing"
)

// recordsPerWorkload is how many the daemon keeps.
const recordsPerWorkload = 10

// BenchmarkRecords starts the daemon on the same workloads twice: new, and after ten updates of each.
func BenchmarkRecords(b *testing.B) {
	s := newBench(b).newFixture()
	groups := versionedGroups(s.count("RECORDS", 5000, recordsPerWorkload*workloadsPerRepository) / recordsPerWorkload)
	workloads := len(groups) * workloadsPerRepository
	printHeading("records: %d ImageUpdates of %d workloads", workloads*recordsPerWorkload, workloads)
	s.create(groups)

	without := s.measureStart(len(groups))
	skeg := s.Start()
	for minor := range recordsPerWorkload {
		tag := fmt.Sprintf("1.%d.0", minor+1)
		for _, g := range groups {
			s.pushAndAnnounce(skeg, g, tag)
		}
		for _, g := range groups {
			s.Must(s.awaitTag(g, tag))
		}
	}
	s.awaitObserved(groups)
	skeg.Kill()
	with := s.measureStart(len(groups))

	printMemoryComparison("records", without, with)
	if got := len(s.Records()); got != workloads*recordsPerWorkload {
		b.Errorf("there are %d records, so the figures are void", got)
	}
}
