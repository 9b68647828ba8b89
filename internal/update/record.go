package update

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/sanitize"
)

// WorkloadLabel lets kubectl select one workload's records.
const WorkloadLabel = "skeg.dev/workload"

// maxMessage bounds text that comes from pods and registries.
const maxMessage = 1000

// newRecord returns the workload's next record, which is not stored yet. Its name follows from
// the history, so two processes that decide the same thing cannot both create it.
func (s *State) newRecord(now time.Time) *v1alpha1.ImageUpdate {
	sum := sha256.Sum256([]byte(s.UID))
	prefix := fmt.Sprintf("%s-%x-", strings.TrimRight(s.Key.Name[:min(len(s.Key.Name), 200)], ".-"), sum[:2])
	// If the records were deleted, the template may still have the name of one. A restart under that name would change nothing.
	number, _, _ := strings.Cut(strings.TrimPrefix(s.RestartedFor, prefix), "/")
	sequence, _ := strconv.ParseInt(number, 10, 32)
	if n := len(s.All); n > 0 {
		sequence = max(sequence, s.All[n-1].Spec.Sequence)
	}
	sequence = max(sequence, 0) + 1
	record := &v1alpha1.ImageUpdate{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: s.Key.Namespace, Name: prefix + strconv.FormatInt(sequence, 10),
			CreationTimestamp: storedTime(now), OwnerReferences: s.ownerReferences(),
		},
		Spec: v1alpha1.ImageUpdateSpec{Workload: v1alpha1.WorkloadRef{Kind: string(s.Key.Kind), Name: s.Key.Name}, Sequence: sequence},
	}
	if len(validation.IsValidLabelValue(s.Key.Name)) == 0 {
		record.Labels = map[string]string{WorkloadLabel: s.Key.Name}
	}
	return record
}

func (w *Workload) ownerReferences() []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: w.APIVersion, Kind: string(w.Key.Kind), Name: w.Key.Name, UID: w.UID}}
}

// restartedFor reports whether the pod template carries this update's restart.
func (w *Workload) restartedFor(u *Update) bool {
	name, _, _ := strings.Cut(w.RestartedFor, "/")
	return name == u.Name
}

// nextRestart returns what a further restart writes on the pod template, where the first wrote the record's name.
// It must differ from the present value, or no pod would be replaced.
func (w *Workload) nextRestart(u *Update) string {
	retries, _ := strconv.Atoi(strings.TrimPrefix(w.RestartedFor, u.Name+"/"))
	return fmt.Sprintf("%s/%d", u.Name, retries+1)
}

// storedTime returns a time as it will come back from the API server, which rounds it down to a second.
func storedTime(t time.Time) metav1.Time { return metav1.NewTime(time.Unix(t.Unix(), 0)) }

// isSameRecord tries the exact comparison first, because it is several times faster and nearly always enough.
func isSameRecord(a, b *v1alpha1.ImageUpdate) bool {
	if a.Status.Message != b.Status.Message || a.Status.Summary != b.Status.Summary {
		return false
	}
	return reflect.DeepEqual(a, b) || equality.Semantic.DeepEqual(a, b)
}

// CleanMessage makes untrusted text one line of bounded length.
func CleanMessage(text string) string { return sanitize.Cut(sanitize.Line(text), maxMessage) }

// setPhase sets the record's phase, and the summary and conditions that follow from it.
func setPhase(record *v1alpha1.ImageUpdate, phase v1alpha1.Phase, reason, message string, now time.Time) {
	status, at := &record.Status, storedTime(now)
	status.Phase, status.Reason, status.Message = phase, reason, CleanMessage(message)
	status.Summary = summarize(record)
	if phase != v1alpha1.PhasePending {
		status.HeldUntil = nil
	}
	finished := stageOf(record) == Done
	if finished {
		status.FinishedAt = &at
	}
	set := func(kind string, isTrue bool) {
		condition := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: string(phase), LastTransitionTime: at}
		if isTrue {
			condition.Status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	set("Finished", finished)
	set("Succeeded", phase == v1alpha1.PhaseSucceeded)
	set("Failed", isFailure(phase))
}

// setCondition adds a true condition. If the record has it already, its time stays.
func setCondition(record *v1alpha1.ImageUpdate, kind, reason, message string, now time.Time) {
	meta.SetStatusCondition(&record.Status.Conditions, metav1.Condition{
		Type: kind, Status: metav1.ConditionTrue, Reason: reason, Message: CleanMessage(message), LastTransitionTime: storedTime(now),
	})
}

func summarize(record *v1alpha1.ImageUpdate) v1alpha1.Summary {
	var from, to []string
	for _, c := range record.Spec.Containers {
		before, after := shortPair(c)
		if record.Spec.Trigger == v1alpha1.TriggerBlock {
			before, after = "", ReadUpdate(record).Change(c.Name).BlockedImage()
		}
		from, to = append(from, before), append(to, after)
	}
	if record.Spec.Trigger == v1alpha1.TriggerBaseline {
		from, to = nil, nil
	}
	summary := v1alpha1.Summary{
		Workload: strings.ToLower(record.Spec.Workload.Kind) + "/" + record.Spec.Workload.Name,
		From:     strings.Trim(strings.Join(from, ","), ","), To: strings.Join(to, ","),
	}
	if progress := record.Status.Rollout; progress != nil {
		summary.Ready = fmt.Sprintf("%d/%d", progress.Available, progress.Wanted)
	}
	return summary
}

// shortPair formats both ends of a change, with digests only if the tags are the same.
func shortPair(c v1alpha1.ContainerUpdate) (from, to string) {
	if c.From.Tag != c.To.Tag {
		return c.From.Tag, c.To.Tag
	}
	return Short(c.From.Tag, image.Digest(c.From.Digest)), Short(c.To.Tag, image.Digest(c.To.Digest))
}

// describeChanges lists changes for a message, as in "app 1.0.0 -> 1.1.0".
func describeChanges(changes []*Change) string {
	parts := make([]string, len(changes))
	for i, c := range changes {
		if parts[i] = describeChange(c.ContainerUpdate); c.Update.IsBlock() {
			parts[i] = c.Name + " " + c.BlockedImage()
		}
	}
	return strings.Join(parts, ", ")
}

func describeChange(c v1alpha1.ContainerUpdate) string {
	withDigest := func(i v1alpha1.Image) string {
		return strings.TrimSuffix(i.Tag+"@"+image.Digest(i.Digest).Short(), "@")
	}
	from, to := c.From.Tag, c.To.Tag
	if from == to {
		from, to = withDigest(c.From), withDigest(c.To)
	}
	return fmt.Sprintf("%s %s -> %s", c.Name, from, to)
}
