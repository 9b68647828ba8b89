package follow

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/observe"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/survey"
)

// beginPatience is how long the daemon gets to put an update that is due on record.
const beginPatience = 5 * time.Second

// due is what the registry says of a workload that status found at rest.
// Straight after a webhook or skeg check, ready pods are about to be replaced.
type due struct {
	// note is empty if nothing is due.
	note string
	// moved is true if the pods run an earlier build of a tag that is followed.
	moved bool
	// until is when the daemon should have begun.
	until time.Time
	// records names the newest record at the time of asking.
	records string
}

func atRest(st Standing) bool { return st.Record == "" && (st.Result == Live || st.Result == Applied) }

func newestName(s plan.Situation) string {
	if len(s.History) == 0 {
		return ""
	}
	return s.History[len(s.History)-1].Name
}

func askDue(ctx context.Context, observer *observe.Observer, s plan.Situation, until time.Time) due {
	ctx, cancel := context.WithTimeout(ctx, beginPatience)
	defer cancel()
	return dueOf(observer.Ask(ctx, s)[0], until)
}

func dueOf(i observe.Inquiry, until time.Time) due {
	d := due{records: newestName(i.Situation)}
	if proposal := i.Propose(i.Answers); proposal != nil {
		for _, change := range proposal.Containers {
			if to := change.To; to.Tag == change.From.Tag {
				d.moved, d.note = true, fmt.Sprintf("tag %s has moved to %s", to.Tag, survey.Short(to.Tag, image.Digest(to.Digest)))
			} else if !d.moved {
				d.note = to.Tag + " is available"
			}
		}
		d.note, d.until = d.note+", and the daemon has not begun the update", until
	} else if failed := slices.Sorted(maps.Keys(i.Errors)); len(failed) > 0 {
		d.note = fmt.Sprintf("a new push would go unnoticed: %v", i.Errors[failed[0]])
		if checked, err := time.Parse(time.RFC3339, i.Settings.Check); err == nil && i.Now.Sub(checked).Abs() < beginPatience {
			d.until = until
		}
	}
	return d
}

// amend corrects a standing. It is false once something has happened, and the registry's answer is stale.
func (d due) amend(s plan.Situation, st Standing) (Standing, bool) {
	switch {
	case d.note == "" || !atRest(st) || newestName(s) != d.records:
		return st, false
	case s.Now.Before(d.until):
		return st.is(Waiting, reasonNotSeen, d.note), true
	case d.moved:
		return st.is(Held, reasonNotSeen, d.note+"; skeg check makes it poll"), true
	}
	return st.is(st.Result, st.Reason, st.Message+"; "+d.note), true
}
