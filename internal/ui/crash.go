package ui

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/rollout"
)

// maxLogLines limits the tail of a log on the page.
const maxLogLines = 20

// LogReader is the part of kubernetes.Client that reads logs.
type LogReader interface {
	LogTail(ctx context.Context, namespace, pod, container string, lines int64) (string, error)
}

// crash is a container that has exited and is not ready.
type crash struct {
	Pod       string `json:"pod"`
	Container string `json:"container"`
	Restarts  int32  `json:"restarts"`
	// Running is true between two crashes, when the end of the present run's log may not show the cause.
	Running bool   `json:"running,omitempty"`
	Command string `json:"command"`
}

// crashOf returns a crash in the workload's pods, or nil. Those of the present template go first.
func crashOf(w *client.Workload) *crash {
	var chosen *rollout.Pod
	for i := range w.Pods {
		pod := &w.Pods[i]
		if pod.Terminating || crashedContainer(pod) == nil {
			continue
		}
		if chosen == nil || showsCrashBefore(pod, chosen) {
			chosen = pod
		}
	}
	if chosen == nil {
		return nil
	}
	c := crashedContainer(chosen)
	found := &crash{
		Pod: chosen.Name, Container: c.Name, Restarts: c.Restarts, Running: c.Trouble == nil,
		Command: fmt.Sprintf("kubectl logs %s -c %s -n %s", chosen.Name, c.Name, w.Key.Namespace),
	}
	if found.Running {
		found.Command += " --previous"
	}
	return found
}

// showsCrashBefore prefers a pod of the present template. Ties go by name, so that the page keeps showing the same pod.
func showsCrashBefore(a, b *rollout.Pod) bool {
	if a.Current != b.Current {
		return a.Current
	}
	return a.Name < b.Name
}

func crashedContainer(pod *rollout.Pod) *rollout.Container {
	for i, c := range pod.Containers {
		hasExited := c.Trouble != nil && c.Trouble.Exited
		hasRestarted := !c.RunningSince.IsZero() && c.LastRun != nil && !c.LastRun.Interrupted
		if !c.Ready && (hasExited || hasRestarted) {
			return &pod.Containers[i]
		}
	}
	return nil
}

// logTail has no lines if the log is empty, or if Unavailable says why it cannot be shown.
type logTail struct {
	Crash       *crash   `json:"crash,omitempty"`
	Lines       []string `json:"lines"`
	Unavailable string   `json:"unavailable,omitempty"`
}

// log returns the end of the crashed container's log. The caller cannot name a pod, so no healthy one's log is ever read.
func (p *Page) log(r *http.Request) (logTail, error) {
	w, err := p.requestedWorkload(r)
	if err != nil {
		return logTail{}, err
	}
	tail := logTail{Crash: crashOf(w), Lines: []string{}}
	if tail.Crash == nil {
		return tail, nil
	}
	if p.options.LogLines == 0 {
		tail.Unavailable = "this page shows no logs"
		return tail, nil
	}
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	text, err := p.options.Logs.LogTail(ctx, w.Key.Namespace, tail.Crash.Pod, tail.Crash.Container, min(p.options.LogLines, maxLogLines))
	switch {
	case apierrors.IsForbidden(err):
		tail.Unavailable = "this page may not read logs in namespace " + w.Key.Namespace
	case err != nil:
		tail.Unavailable = update.CleanMessage(err.Error())
	case text != "":
		lines := strings.Split(sanitize.Lines(text), "\n")
		tail.Lines = mapSlice(lines[max(0, len(lines)-maxLogLines):], update.CleanMessage)
	}
	return tail, nil
}
