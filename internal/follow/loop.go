package follow

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	interval = time.Second
	// lookPatience bounds one look, so that a connection that hangs is tried afresh.
	lookPatience = time.Minute
	// firstTries is how often a cluster that has never answered is asked.
	firstTries = 3
)

// Options say how patient to be.
type Options struct {
	// Timeout bounds the whole wait. Zero means no bound of its own.
	Timeout  time.Duration
	FailFast bool
	// ThroughGates keeps waiting while a gate holds.
	ThroughGates bool
	// LogLines is how much of a failed container's log to fetch.
	LogLines int64
	// Progress is told of each look that is not the last, and Trouble of each that failed.
	Progress func(Report)
	Trouble  func(error)
}

// looker takes one look. An error is no evidence of anything. After an outage, blind is when it ended.
type looker func(ctx context.Context, blind time.Time) (Report, error)

// until looks again and again, until there is a verdict or the time is up.
func (o Options) until(ctx context.Context, look looker) (Report, error) {
	var last Report
	var blind time.Time
	start := time.Now()
	for tries := 1; ; tries++ {
		began := time.Now()
		report, err := o.lookOnce(ctx, look, blind, start)
		overdue := o.Timeout > 0 && time.Since(start) >= o.Timeout
		switch {
		case ctx.Err() != nil:
			return last, ctx.Err()
		case err == nil && report.Result != Waiting && (report.Result != Held || !o.ThroughGates || overdue):
			return report, nil
		case err == nil && overdue:
			return report.timedOut(o.Timeout), nil
		case err == nil:
			last = report
			o.Progress(report)
		case overdue, last.Result == "" && (tries == firstTries || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)):
			return last, err
		default:
			if blind = time.Now(); last.Result != "" {
				o.Trouble(err)
			}
		}
		// A large cluster is asked less often.
		pause := min(max(interval, 3*time.Since(began)), 10*interval)
		if o.Timeout > 0 {
			pause = min(pause, o.Timeout-time.Since(start))
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func (o Options) lookOnce(ctx context.Context, look looker, blind, start time.Time) (Report, error) {
	patience := lookPatience
	if o.Timeout > 0 {
		patience = min(patience, o.Timeout-time.Since(start)+15*time.Second)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return look(ctx, blind)
}

func (r Report) timedOut(after time.Duration) Report {
	if !slices.ContainsFunc(r.Workloads, func(st Standing) bool { return st.Result != NoMatch }) {
		r.Result = NoMatch
		return r
	}
	r.Result, r.Message = TimedOut, fmt.Sprintf("no verdict after %s: %s", after, r.Message)
	r.Workloads = slices.Clone(r.Workloads)
	for i := range r.Workloads {
		if r.Workloads[i].Result == Waiting {
			r.Workloads[i].Result = TimedOut
		}
	}
	return r
}
