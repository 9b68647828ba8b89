package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/internal/sanitize"
)

const (
	pollInterval = time.Second
	// pollTimeout bounds one poll, so that a connection that hangs is opened afresh.
	pollTimeout = time.Minute
	// maxFirstPolls is how often a cluster that has never answered is asked.
	maxFirstPolls = 3
	maxEvents     = 5
)

// FollowOptions configure Status and Wait.
type FollowOptions struct {
	// Timeout bounds the whole wait, unless it is zero.
	Timeout  time.Duration
	FailFast bool
	// ThroughGates keeps waiting while a gate holds.
	ThroughGates bool
	// Stable goes on waiting until the image has passed its soak.
	Stable bool
	// LogLines is how much of a failed container's log to fetch.
	LogLines int64
	// OnProgress gets each report but the last, and OnError the error of each poll that will be retried.
	OnProgress func(Report)
	OnError    func(error)
}

// pollFunc reads the cluster once. LastError is when the last poll failed, if any has.
type pollFunc func(ctx context.Context, lastError time.Time) (Report, error)

// follow polls until there is a verdict or the time is up. An error is never taken for a verdict.
func (o FollowOptions) follow(ctx context.Context, poll pollFunc) (Report, error) {
	var last Report
	var lastError time.Time
	start := time.Now()
	// untilTimeout shortens a wait so that it ends no more than grace after the timeout.
	untilTimeout := func(wait, grace time.Duration) time.Duration {
		if o.Timeout == 0 {
			return wait
		}
		return min(wait, o.Timeout-time.Since(start)+grace)
	}
	for polls := 1; ; polls++ {
		began := time.Now()
		pollCtx, cancel := context.WithTimeout(ctx, untilTimeout(pollTimeout, 15*time.Second))
		report, err := poll(pollCtx, lastError)
		cancel()
		overdue, neverAnswered := o.Timeout > 0 && time.Since(start) >= o.Timeout, last.Result == ""
		waitsAtGate := report.Result == Held && o.ThroughGates && !overdue
		keepWaiting := report.Result == Waiting || waitsAtGate
		denied := apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)
		switch {
		case ctx.Err() != nil:
			return last, ctx.Err()
		case err == nil && !keepWaiting:
			return report, nil
		case err == nil && overdue:
			return report.timedOut(o.Timeout), nil
		case err == nil:
			last = report
			o.OnProgress(report)
		case overdue, neverAnswered && denied, neverAnswered && polls == maxFirstPolls:
			return last, err
		default:
			if lastError = time.Now(); !neverAnswered {
				o.OnError(err)
			}
		}
		// A cluster that takes long to read is polled less often.
		select {
		case <-ctx.Done():
		case <-time.After(untilTimeout(min(max(pollInterval, 3*time.Since(began)), 10*pollInterval), 0)):
		}
	}
}

func (r Report) timedOut(after time.Duration) Report {
	if !slices.ContainsFunc(r.Workloads, func(w WorkloadReport) bool { return w.Result != NoMatch }) {
		r.Result = NoMatch
		return r
	}
	r.Result, r.Message = TimedOut, fmt.Sprintf("no result after %s: %s", after, r.Message)
	r.Workloads = slices.Clone(r.Workloads)
	for i := range r.Workloads {
		if r.Workloads[i].Result == Waiting {
			r.Workloads[i].Result = TimedOut
		}
	}
	return r
}

// follow calls o.follow, and then adds the Events and the end of the log to each failure. It ignores errors in reading those.
func (c *Client) follow(ctx context.Context, o FollowOptions, poll pollFunc) (Report, error) {
	report, err := o.follow(ctx, poll)
	if err != nil {
		return report, err
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	for i := range report.Workloads {
		if r := &report.Workloads[i]; r.Result.IsFailure() {
			c.addEvidence(ctx, r, o.LogLines)
		}
	}
	return report, nil
}

func (c *Client) addEvidence(ctx context.Context, r *WorkloadReport, logLines int64) {
	for _, uid := range slices.Compact([]string{r.workloadUID, cmp.Or(r.podUID, r.workloadUID)}) {
		warnings, _ := c.Cluster.Warnings(ctx, r.Namespace, uid)
		for _, warning := range warnings[max(0, len(warnings)-maxEvents):] {
			r.Events = append(r.Events, sanitize.Line(warning.Reason+": "+warning.Message))
		}
	}
	if r.culprit.Container == "" || logLines == 0 {
		return
	}
	if tail, _ := c.Cluster.LogTail(ctx, r.Namespace, r.culprit.Pod, r.culprit.Container, logLines); tail != "" {
		r.Log = &Log{Pod: r.culprit.Pod, Container: r.culprit.Container, Lines: strings.Split(sanitize.Lines(tail), "\n")}
	}
}
