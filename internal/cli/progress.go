package cli

import (
	"fmt"
	"time"

	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// maxListedPods keeps the output short. If a workload has more pods, those that are ready from the start get no line.
const maxListedPods = 10

// progressPrinter prints each change once. It only appends lines, so a CI log looks the same as a terminal.
type progressPrinter struct {
	out                      *printer
	start                    time.Time
	showPods, showNamespaces bool
	// lastLines has the last line that was printed about each subject.
	lastLines map[string]string
}

func (p *progressPrinter) name(r client.WorkloadReport) string {
	return displayName(r.Kind, r.Name, r.Namespace, p.showNamespaces)
}

func (p *progressPrinter) printIfChanged(subject, text string) {
	if p.lastLines[subject] != text {
		p.lastLines[subject] = text
		elapsed := int(time.Since(p.start).Seconds())
		p.out.wrap(fmt.Sprintf("%2d:%02d  ", elapsed/60, elapsed%60), text)
	}
}

func (p *progressPrinter) onError(err error) {
	p.printIfChanged("cluster", fmt.Sprintf("no answer, still waiting: %v", classify(err).cause))
}

func (p *progressPrinter) onProgress(report client.Report) {
	delete(p.lastLines, "cluster")
	for _, r := range report.Workloads {
		name := p.name(r)
		if r.Record != "" {
			p.printIfChanged("record "+name, fmt.Sprintf("%s: %s -> %s (update %s)", name, r.From, r.To, r.Record))
		}
		if p.showPods {
			p.printPodChanges(r)
		}
		if !p.showPods || !repeatsPodLine(r) {
			p.printIfChanged(name, name+": "+r.Message)
		}
	}
}

// repeatsPodLine reports whether the message says only what a pod's line has said.
func repeatsPodLine(r client.WorkloadReport) bool {
	reason := rollout.Reason(r.Reason)
	return reason == rollout.ReasonPodNotReady || reason == rollout.ReasonContainerCrashing
}

func (p *progressPrinter) printPodChanges(r client.WorkloadReport) {
	for _, pod := range r.Pods {
		subject, text := "pod "+pod.Name, fmt.Sprintf("%s (%s): %s", pod.Name, pod.Image, pod.State)
		if p.lastLines[subject] == "" && pod.State == "ready" && len(r.Pods) > maxListedPods {
			p.lastLines[subject] = text
		}
		p.printIfChanged(subject, text)
	}
}

// finish prints what has happened to the pods since the last progress report.
func (p *progressPrinter) finish(report client.Report) {
	if !p.showPods || len(report.Workloads) == 0 {
		return
	}
	if len(p.lastLines) > 0 || exitCodeOf(report.Result) != 0 {
		p.printPodChanges(report.Workloads[0])
	}
}

func printVerdict(out *printer, report client.Report, progress *progressPrinter, wide bool) {
	if len(progress.lastLines) > 0 && progress.out.out == out.out {
		out.line("")
	}
	if len(report.Workloads) == 0 {
		out.wrap(out.colourize(red, "No match: "), report.Message)
	}
	if report.Image != "" && len(report.Workloads) > 0 {
		out.wrap("Image: ", report.Image)
	}
	for _, r := range report.Workloads {
		label, labelColour := resultLabel(r.Result)
		out.wrap(out.colourize(labelColour, label+": "), progress.name(r)+describeRollout(r))
		message := r.Message
		if r.Result == client.Held {
			message = r.Reason + ": " + message
		}
		out.wrap("  ", message)
		if wide && len(r.Pods) > 0 {
			printPods(out, r.Pods)
		}
		printEvidence(out, r)
	}
}

// describeRollout returns the text that follows the workload's name in a verdict.
func describeRollout(r client.WorkloadReport) (text string) {
	if r.Record != "" {
		text = fmt.Sprintf(", %s -> %s", r.From, r.To)
	}
	failed := r.Result.IsFailure()
	if failed && r.Wanted > 0 && r.Reason != update.ReasonRolledBack {
		text += ", " + update.DescribePods(r.OldServing, r.Ready, r.Wanted)
	}
	return text
}

func printPods(out *printer, pods []client.Pod) {
	table := [][]cell{cells("POD", "IMAGE", "STATE")}
	for _, pod := range pods {
		table = append(table, cells(pod.Name, pod.Image, pod.State))
	}
	out.table("  ", table)
}

func printEvidence(out *printer, r client.WorkloadReport) {
	if len(r.Events) > 0 {
		out.line(out.colourize(bold, "Events:"))
	}
	for _, event := range r.Events {
		out.wrap("  - ", event)
	}
	if r.Log != nil {
		out.line(out.colourize(bold, fmt.Sprintf("Log of %s, container %s:", r.Log.Pod, r.Log.Container)))
		for _, line := range r.Log.Lines {
			out.line("  " + out.colourize("", line))
		}
	}
	if r.Reason == policy.ReasonAwaitingApproval {
		out.wrap(out.colourize(bold, "Next: "), fmt.Sprintf("skeg approve -n %s %s", r.Namespace, resourceName(kindRecord, r.Record)))
	}
}

func resultLabel(result client.Result) (string, colour) {
	switch result {
	case client.Live, client.Applied:
		return string(result), green
	case client.Failed:
		return string(result), red
	case client.TimedOut:
		return "Timed out", red
	case client.NoMatch:
		return "No match", red
	}
	return string(result), yellow
}
