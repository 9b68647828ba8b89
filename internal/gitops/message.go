package gitops

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/forge"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
)

// The trailers of Skeg's commits. The first has an update's ID. The second marks
// a commit that is all there is on a pull request's branch, so that Skeg may replace it.
const (
	updateTrailer = "Skeg-Update"
	baseTrailer   = "Skeg-Base"
)

// hasTrailer reports whether a line of the message begins with the key and this value.
func hasTrailer(message, key, value string) bool {
	return strings.Contains(message, "\n"+key+": "+value)
}

func (w *Writer) commitMessage(jobs []*job) string {
	jobs = slices.SortedFunc(slices.Values(jobs), func(a, b *job) int { return compareKeys(a.Workload.Key, b.Workload.Key) })
	paragraphs := []string{w.title(jobs[0])}
	if len(jobs) > 1 {
		paragraphs[0] = fmt.Sprintf("Update the images of %d workloads%s", len(jobs), w.inCluster())
	}
	var trailers strings.Builder
	for _, j := range jobs {
		lines := []string{j.Workload.Key.String()}
		for _, f := range describe(j) {
			// The indentation keeps users' text from passing for a trailer.
			lines = append(lines, "  "+f.label+": "+update.CleanMessage(f.text))
		}
		paragraphs = append(paragraphs, strings.Join(lines, "\n"))
		fmt.Fprintf(&trailers, "%s: %s\n", updateTrailer, j.ID())
	}
	return strings.Join(append(paragraphs, trailers.String()), "\n\n")
}

func (w *Writer) inCluster() string {
	if w.ClusterName == "" {
		return ""
	}
	return " on " + update.CleanMessage(w.ClusterName)
}

func (w *Writer) title(j *job) string {
	verb := "Update"
	if j.Update.IsRollback() {
		verb = "Roll back"
	}
	return fmt.Sprintf("%s %s/%s%s to %s", verb, j.Workload.Key.Namespace, j.Workload.Key.Name, w.inCluster(), update.CleanMessage(j.Update.Status.Summary.To))
}

// fact is one line of a description. Its text may be anyone's.
type fact struct{ label, text string }

// describe says what the update changes, why, and who has approved it.
func describe(j *job) []fact {
	var facts []fact
	for _, c := range j.Update.Changes {
		to, _ := image.Parse(c.To.Image)
		facts = append(facts, fact{"Container " + c.Name, fmt.Sprintf("%s -> %s", c.From.Image, strings.TrimPrefix(to.String(), to.Name+":"))})
	}
	for _, other := range j.sharedWith {
		facts = append(facts, fact{"Also moves", fmt.Sprintf("container %s of %s", other.Container, kubernetes.Key(other.Workload))})
	}
	facts = append(facts, fact{"Why", why(j)})
	if voters := j.Update.Voters(v1alpha1.DecisionApprove); len(voters) > 0 {
		facts = append(facts, fact{"Approved by", strings.Join(voters, ", ")})
	}
	if notes := j.Workload.Settings.ReleaseNotes; notes != "" && !j.Update.IsRollback() {
		facts = append(facts, fact{"Release notes", notes})
	}
	return append(facts, fact{"Record", j.Update.Name})
}

func why(j *job) string {
	spec := j.Update.Spec
	switch {
	case j.Update.IsRollback() && spec.By != "":
		return spec.By + " asked for a rollback"
	case j.Cause != nil:
		return fmt.Sprintf("update %s failed: %s", j.Cause.Name, j.Cause.MainChange().Message)
	case j.Update.IsRollback():
		return "update " + spec.RollbackOf + " failed"
	case spec.Trigger == v1alpha1.TriggerRetry && spec.By != "":
		return spec.By + " asked for a retry"
	}
	rule, _ := j.Workload.Settings.Rule(j.Update.Changes[0].Name)
	text := fmt.Sprintf("policy %s allows it; trigger: %s", rule, strings.TrimSpace(string(spec.Trigger)+" "+spec.By))
	if gates := j.Workload.Settings.Gates.List(); len(gates) > 0 {
		text += "; passed: " + strings.Join(gates, ", ")
	}
	return text
}

// The markers in the body of a pull request. A withdrawn one tells Skeg's closing of the request from a person's.
const (
	proposedMarker  = "<!-- skeg-update: "
	withdrawnMarker = "<!-- skeg-withdrawn: "
)

// hasMarker looks only at the starts of lines, where no user's text can be.
func hasMarker(body, marker, id string) bool { return strings.Contains(body, "\n"+marker+id) }

func requestBody(j *job, marker string) string {
	text := fmt.Sprintf("Skeg proposes this for %s.\n\n", forge.Code(j.Workload.Key.String()))
	for _, f := range describe(j) {
		text += fmt.Sprintf("- %s: %s\n", f.label, forge.Code(f.text))
	}
	var advice string
	switch {
	case marker == withdrawnMarker:
		advice = "Skeg has withdrawn this request, since the update is held or no longer needed. The record says why."
	case j.Update.IsRollback():
		advice = "Merge it to go back to the last good image. Close it to keep the image that failed."
	}
	advice = cmp.Or(advice, "Merge it to deploy the image; Skeg then posts the result of the rollout here. Close it to reject the image.")
	return fmt.Sprintf("%s\n%s\n\n%s%s -->\n", text, advice, marker, j.ID())
}
