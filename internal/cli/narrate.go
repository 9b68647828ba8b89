package cli

import (
	"fmt"
	"time"

	"skeg.dev/skeg/internal/follow"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// mostSettled is how many pods that are ready from the start are worth a line each.
const mostSettled = 10

// narrator tells of each change once. It only appends, so a CI log reads as a terminal does.
type narrator struct {
	out              *screen
	start            time.Time
	pods, namespaces bool
	// said has the last words on each subject.
	said map[string]string
}

func (n *narrator) name(st follow.Standing) string {
	if n.namespaces {
		return spell(st.Kind, st.Name) + " in " + st.Namespace
	}
	return spell(st.Kind, st.Name)
}

func (n *narrator) tell(subject, text string) {
	if n.said[subject] != text {
		n.said[subject] = text
		elapsed := int(time.Since(n.start).Seconds())
		n.out.say(fmt.Sprintf("%2d:%02d  ", elapsed/60, elapsed%60), text)
	}
}

func (n *narrator) trouble(err error) {
	n.tell("cluster", fmt.Sprintf("no answer, still waiting: %v", classify(err).cause))
}

func (n *narrator) progress(report follow.Report) {
	delete(n.said, "cluster")
	seen := map[string]int{}
	for _, st := range report.Workloads {
		name := n.name(st)
		subject := fmt.Sprint(name, seen[name]) // A workload has a standing for each container with the image.
		seen[name]++
		if st.Record != "" {
			n.tell("record "+subject, fmt.Sprintf("%s: %s -> %s (update %s)", name, st.From, st.To, st.Record))
		}
		if n.pods {
			n.tellOfPods(st)
		}
		if !n.pods || !podsTellIt(st) {
			n.tell(subject, name+": "+st.Message)
		}
	}
}

// podsTellIt reports whether the message would only repeat a pod's line.
func podsTellIt(st follow.Standing) bool {
	reason := rollout.Reason(st.Reason)
	return reason == rollout.ReasonPodNotReady || reason == rollout.ReasonContainerCrashing
}

func (n *narrator) tellOfPods(st follow.Standing) {
	for _, pod := range st.Pods {
		subject, text := "pod "+pod.Name, fmt.Sprintf("%s (%s): %s", pod.Name, pod.Image, pod.State)
		if n.said[subject] == "" && pod.State == "ready" && len(st.Pods) > mostSettled {
			n.said[subject] = text
		}
		n.tell(subject, text)
	}
}

// lastWords brings the pods' lines up to the verdict.
func (n *narrator) lastWords(report follow.Report) {
	if !n.pods || len(report.Workloads) == 0 {
		return
	}
	if len(n.said) > 0 || codeOf(report.Result) != 0 {
		n.tellOfPods(report.Workloads[0])
	}
}

func printVerdict(out *screen, report follow.Report, n *narrator, wide bool) {
	if len(n.said) > 0 && n.out.out == out.out {
		out.line("")
	}
	if len(report.Workloads) == 0 {
		out.say(out.tint(red, "No match: "), report.Message)
	}
	if report.Image != "" && len(report.Workloads) > 0 {
		out.say("Image: ", report.Image)
	}
	for _, st := range report.Workloads {
		subject := n.name(st)
		if st.Record != "" {
			subject += fmt.Sprintf(", %s -> %s", st.From, st.To)
		}
		if st.Wanted > 0 && (st.Result == follow.Failed || st.Result == follow.TimedOut) && st.Reason != follow.ReasonRolledBack {
			subject += fmt.Sprintf(", %d of %d ready", st.Ready, st.Wanted)
		}
		word, tone := wordFor(st.Result)
		out.say(out.tint(tone, word+": "), subject)
		message := st.Message
		if st.Result == follow.Held {
			message = st.Reason + ": " + message
		}
		out.say("  ", message)
		if wide && len(st.Pods) > 0 {
			printPods(out, st.Pods)
		}
		printEvidence(out, st)
	}
}

func printPods(out *screen, pods []follow.Pod) {
	table := [][]cell{cells("POD", "IMAGE", "STATE")}
	for _, pod := range pods {
		table = append(table, cells(pod.Name, pod.Image, pod.State))
	}
	out.table("  ", table)
}

func printEvidence(out *screen, st follow.Standing) {
	if len(st.Events) > 0 {
		out.line(out.tint(bold, "Events:"))
	}
	for _, event := range st.Events {
		out.say("  - ", event)
	}
	if st.Log != nil {
		out.line(out.tint(bold, fmt.Sprintf("Log of %s, container %s:", st.Log.Pod, st.Log.Container)))
		for _, line := range st.Log.Lines {
			out.line("  " + out.tint("", line))
		}
	}
	if st.Reason == policy.ReasonAwaitingApproval {
		out.say(out.tint(bold, "Next: "), fmt.Sprintf("skeg approve -n %s %s", st.Namespace, spell(kindRecord, st.Record)))
	}
}

func wordFor(result follow.Result) (string, colour) {
	switch result {
	case follow.Live, follow.Applied:
		return string(result), green
	case follow.Failed:
		return string(result), red
	case follow.TimedOut:
		return "Timed out", red
	case follow.NoMatch:
		return "No match", red
	}
	return string(result), yellow
}
