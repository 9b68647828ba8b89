package follow

import (
	"context"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/internal/observe"
	"skeg.dev/skeg/internal/sanitize"
)

const mostEvents = 5

// addEvidence adds the Events and the log's tail to each failure. The verdict stands without them.
func (o Options) addEvidence(ctx context.Context, observer *observe.Observer, report Report) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	for i := range report.Workloads {
		st := &report.Workloads[i]
		if st.Result != Failed && st.Result != TimedOut {
			continue
		}
		for _, uid := range slices.Compact([]string{st.suspect.workloadUID, st.suspect.podUID}) {
			if uid == "" {
				continue
			}
			warnings, _ := observer.Cluster.Warnings(ctx, st.Namespace, uid)
			for _, warning := range warnings[max(0, len(warnings)-mostEvents):] {
				st.Events = append(st.Events, sanitize.Line(warning.Reason+": "+warning.Message))
			}
		}
		if st.suspect.container == "" || o.LogLines == 0 {
			continue
		}
		if tail, _ := observer.Cluster.LogTail(ctx, st.Namespace, st.suspect.pod, st.suspect.container, o.LogLines); tail != "" {
			st.Log = &Log{Pod: st.suspect.pod, Container: st.suspect.container, Lines: strings.Split(sanitize.Lines(tail), "\n")}
		}
	}
}
