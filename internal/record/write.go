package record

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/provider/kubernetes"
)

// workloadLabel lets kubectl select one workload's records.
const workloadLabel = "skeg.dev/workload"

// longestMessage bounds text that comes from pods and registries.
const longestMessage = 1000

// New returns the workload's next record, not yet stored. Its name follows from
// the history, so two processes that decide the same thing cannot both create it.
func New(w *kubernetes.Workload, history History, now time.Time) *v1alpha1.ImageUpdate {
	sum := sha256.Sum256([]byte(w.UID))
	prefix := fmt.Sprintf("%s-%x-", strings.TrimRight(w.Key.Name[:min(len(w.Key.Name), 200)], ".-"), sum[:2])
	// A name that the template still has would restart nothing, should the records have been deleted.
	number, _, _ := strings.Cut(strings.TrimPrefix(w.RestartedFor, prefix), "/")
	sequence, _ := strconv.ParseInt(number, 10, 32)
	if len(history) > 0 {
		sequence = max(sequence, history[len(history)-1].Spec.Sequence)
	}
	sequence = max(sequence, 0) + 1
	u := &v1alpha1.ImageUpdate{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: w.Key.Namespace, Name: prefix + strconv.FormatInt(sequence, 10),
			CreationTimestamp: metav1.NewTime(now).Rfc3339Copy(),
			OwnerReferences:   []metav1.OwnerReference{{APIVersion: w.APIVersion(), Kind: string(w.Key.Kind), Name: w.Key.Name, UID: w.UID}},
		},
		Spec: v1alpha1.ImageUpdateSpec{Workload: v1alpha1.WorkloadRef{Kind: string(w.Key.Kind), Name: w.Key.Name}, Sequence: sequence},
	}
	if len(validation.IsValidLabelValue(w.Key.Name)) == 0 {
		u.Labels = map[string]string{workloadLabel: w.Key.Name}
	}
	return u
}

// RetryValue is what a further restart writes on the pod template, where the first wrote the record's name.
// It must differ from the present value, or no pod would be replaced.
func RetryValue(w *kubernetes.Workload, u *v1alpha1.ImageUpdate) string {
	retries, _ := strconv.Atoi(strings.TrimPrefix(w.RestartedFor, u.Name+"/"))
	return fmt.Sprintf("%s/%d", u.Name, retries+1)
}

// Restarted reports whether the workload's template carries the record's restart.
func Restarted(w *kubernetes.Workload, u *v1alpha1.ImageUpdate) bool {
	name, _, _ := strings.Cut(w.RestartedFor, "/")
	return name == u.Name
}

// Message makes one line of bounded length.
func Message(text string) string { return sanitize.Cut(sanitize.Line(text), longestMessage) }

// SetPhase moves the record to a phase, and brings all that follows from it up to date.
func SetPhase(u *v1alpha1.ImageUpdate, phase v1alpha1.Phase, reason, message string, now time.Time) {
	status, at := &u.Status, metav1.NewTime(now).Rfc3339Copy()
	status.Phase, status.Reason, status.Message = phase, reason, Message(message)
	status.Summary = summarize(u)
	if phase != v1alpha1.PhasePending {
		status.HeldUntil = nil
	}
	if !Open(u) {
		status.FinishedAt = &at
	}
	set := func(kind string, holds bool) {
		condition := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: string(phase), LastTransitionTime: at}
		if holds {
			condition.Status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	set("Finished", !Open(u))
	set("Succeeded", phase == v1alpha1.PhaseSucceeded)
	set("Failed", Failed(u))
}

func summarize(u *v1alpha1.ImageUpdate) v1alpha1.Summary {
	summary := v1alpha1.Summary{Workload: strings.ToLower(u.Spec.Workload.Kind) + "/" + u.Spec.Workload.Name}
	var from, to []string
	for _, change := range u.Spec.Containers {
		moved := change.From.Tag == change.To.Tag
		from, to = append(from, short(change.From, moved)), append(to, short(change.To, moved))
	}
	summary.From, summary.To = strings.Join(from, ","), strings.Join(to, ",")
	if progress := u.Status.Rollout; progress != nil {
		summary.Ready = fmt.Sprintf("%d/%d", progress.Available, progress.Wanted)
	}
	return summary
}

// short spells an image for a narrow column. The digest shows only where the tag does not tell.
func short(i v1alpha1.Image, withDigest bool) string {
	if !withDigest || i.Digest == "" {
		return i.Tag
	}
	_, hex, _ := strings.Cut(image.Digest(i.Digest).Short(), ":")
	return i.Tag + "@" + hex[:min(len(hex), 7)]
}
