package client

import (
	"fmt"
	"time"
)

// startTimeout is how long the daemon gets to put an update that is due on record.
const startTimeout = 5 * time.Second

// dueUpdate is an update that the registry shows and that the daemon has not recorded yet. Without it, skeg status
// would report success just after a webhook or skeg check, although the ready pods are about to be replaced.
type dueUpdate struct {
	// note is empty if nothing is due.
	note string
	// tagMoved is true if the pods run an earlier build of a tag that is followed.
	tagMoved bool
	// startBy is when the daemon should have begun.
	startBy time.Time
	// sequence is that of the newest record at the time of the scan.
	sequence int64
}

func (r WorkloadReport) isIdle() bool {
	return r.Record == "" && r.Result.IsSuccess()
}

func (w *Workload) lastSequence() int64 {
	if len(w.Updates) == 0 {
		return 0
	}
	return w.Updates[len(w.Updates)-1].Spec.Sequence
}

// dueUpdateOf returns what is due for a workload that has been scanned.
func dueUpdateOf(w *Workload, startBy time.Time) dueUpdate {
	const notBegun = ", and the daemon has not begun the update"
	due := dueUpdate{sequence: w.lastSequence()}
	for _, status := range w.Status() {
		switch next := status.Next; {
		case next != nil && next.To.Tag == next.From.Tag:
			due.note, due.tagMoved, due.startBy = fmt.Sprintf("tag %s has moved to %s", next.To.Tag, status.Available)+notBegun, true, startBy
			return due
		case next != nil:
			due.note, due.startBy = next.To.Tag+" is available"+notBegun, startBy
		case status.RegistryError != "" && due.note == "":
			due.note = "a new push would go unnoticed: " + status.RegistryError
			if checked, err := time.Parse(time.RFC3339, w.Settings.Check); err == nil && w.Now.Sub(checked).Abs() < startTimeout {
				due.startBy = startBy
			}
		}
	}
	return due
}

// apply corrects a report. It is false once something has happened that makes the registry's answer stale.
func (d dueUpdate) apply(w *Workload, r WorkloadReport) (WorkloadReport, bool) {
	switch {
	case d.note == "" || !r.isIdle() || w.lastSequence() != d.sequence:
		return r, false
	case w.Now.Before(d.startBy):
		return r.withResult(Waiting, reasonNotSeen, d.note), true
	case d.tagMoved:
		return r.withResult(Held, reasonNotSeen, d.note+"; skeg check makes it poll"), true
	}
	return r.withResult(r.Result, r.Reason, r.Message+"; "+d.note), true
}
