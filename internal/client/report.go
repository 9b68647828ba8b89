package client

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// Result is the state of a wait.
type Result string

// The results. Any of them but Waiting can end a wait.
const (
	Waiting Result = "Waiting"
	// Live means that every wanted pod is ready on the image, or that a Job or a Pod has completed.
	Live Result = "Live"
	// Applied means that the workload has the image, and no pods to show it with.
	Applied    Result = "Applied"
	Failed     Result = "Failed"
	TimedOut   Result = "TimedOut"
	Held       Result = "Held"
	Superseded Result = "Superseded"
	NoMatch    Result = "NoMatch"
)

// IsFailure reports whether a rollout has failed or timed out.
func (r Result) IsFailure() bool { return r == Failed || r == TimedOut }

// IsSuccess reports whether the workload has the image, and any pods that it wants are ready on it.
func (r Result) IsSuccess() bool { return r == Live || r == Applied }

// The reasons that are this package's own. The others come from records and from the pods.
const (
	reasonRequested      = "Requested"
	reasonNotPushed      = "NotPushed"
	reasonNotSeen        = "NotSeen"
	reasonNotTracked     = "NotTracked"
	reasonPassedOver     = "PassedOver"
	reasonImageChanged   = "ImageChanged"
	reasonTagNotFollowed = "TagNotFollowed"
)

// Report is the answer of status or of wait. Its text is safe to show.
type Report struct {
	Result  Result `json:"result"`
	Message string `json:"message"`
	// Image is what wait looks for, with the digest once that is known.
	Image     string           `json:"image,omitempty"`
	Workloads []WorkloadReport `json:"workloads"`
}

// WorkloadReport is one workload's part in a report.
type WorkloadReport struct {
	Namespace string       `json:"namespace"`
	Kind      rollout.Kind `json:"kind"`
	Name      string       `json:"name"`
	Result    Result       `json:"result"`
	Reason    string       `json:"reason,omitempty"`
	Message   string       `json:"message"`
	Ready     int32        `json:"ready"`
	Wanted    int32        `json:"wanted"`
	// OldServing counts the ready pods that lack the update's image.
	OldServing int32     `json:"oldServing,omitempty"`
	HeldUntil  time.Time `json:"heldUntil,omitzero"`
	// Record, From and To are set if the result comes from an ImageUpdate.
	Record string `json:"record,omitempty"`
	From   string `json:"from,omitempty"`
	To     string `json:"to,omitempty"`
	// WriteBack names that record's commit, pull request or Helm revision.
	WriteBack update.WriteBack `json:"writeBack,omitzero"`
	Pods      []Pod            `json:"pods,omitempty"`
	// Events and Log are looked up after a failure.
	Events []string `json:"events,omitempty"`
	Log    *Log     `json:"log,omitempty"`

	// These say where to look for the cause of a failure.
	workloadUID, podUID string
	culprit             rollout.ContainerKey
}

// Pod is one pod's progress.
type Pod struct {
	Name string `json:"name"`
	// Image is its first container's tag and digest, or that of the one being updated.
	Image string `json:"image"`
	State string `json:"state"`
}

// Log is the end of a container's log.
type Log struct {
	Pod       string   `json:"pod"`
	Container string   `json:"container"`
	Lines     []string `json:"lines"`
}

// reportOf describes a workload's pods, with the result that the outcome of judging them implies.
func reportOf(w *Workload, container string, outcome rollout.Outcome) WorkloadReport {
	r := WorkloadReport{
		Namespace: w.Key.Namespace, Kind: w.Key.Kind, Name: w.Key.Name, workloadUID: string(w.UID),
		Ready: outcome.Progress.Available, Wanted: cmp.Or(outcome.Progress.Wanted, w.Rollout.Replicas),
	}
	for i := range w.Pods {
		pod := &w.Pods[i]
		r.Pods = append(r.Pods, Pod{Name: pod.Name, Image: podImage(pod, container), State: sanitize.Line(podState(pod))})
		if pod.Name == outcome.Pod {
			r.podUID, r.culprit = pod.UID, rollout.ContainerKey{Pod: pod.Name, Container: outcome.Container}
		}
	}
	slices.SortFunc(r.Pods, func(a, b Pod) int { return cmp.Compare(a.Name, b.Name) })
	result := Result(outcome.Verdict)
	switch unfinished := outcome.Verdict == rollout.Rolling || outcome.Verdict == rollout.Applied; {
	case outcome.Verdict == rollout.Succeeded:
		result = Live
	case unfinished && waitsForPerson(string(outcome.Reason)):
		result = Held
	case outcome.Verdict == rollout.Rolling:
		result = Waiting
	}
	return r.withResult(result, string(outcome.Reason), outcome.Message)
}

// waitsForPerson reports whether old pods stay until someone acts. Such a rollout must not be reported as a success.
func waitsForPerson(reason string) bool {
	return slices.Contains([]rollout.Reason{
		rollout.ReasonPaused, rollout.ReasonPartitioned, rollout.ReasonOnDelete, update.ReasonInvalidSettings,
	}, rollout.Reason(reason))
}

func (r WorkloadReport) withResult(result Result, reason, message string) WorkloadReport {
	r.Result, r.Reason, r.Message = result, sanitize.Line(reason), sanitize.Line(message)
	return r
}

// withRecord gives the result with the reason, the message and the progress that are on record for a change.
func (r WorkloadReport) withRecord(w *Workload, c *update.Change, result Result) WorkloadReport {
	status := &c.Update.Status
	r.Record, r.From, r.To, r.Ready = c.Update.Name, sanitize.Line(status.Summary.From), sanitize.Line(status.Summary.To), 0
	if r.WriteBack = c.Update.WriteBack; status.Rollout != nil {
		r.Ready, r.Wanted, r.OldServing = status.Rollout.Available, status.Rollout.Wanted, w.OldServing(c.Update)
	}
	return r.withResult(result, c.Reason, c.Message)
}

// withOpenChange reports a change that has no verdict yet.
func (r WorkloadReport) withOpenChange(w *Workload, c *update.Change) WorkloadReport {
	r = r.withRecord(w, c, Waiting)
	if c.Update.Stage != update.Gated {
		if stopped := w.Rollout.Paused || w.Settings.Gates.Paused() || w.Invalid != nil; stopped && waitsForPerson(c.Reason) {
			r.Result = Held
		}
		if update.IsWriteBackTrouble(c.Reason) {
			r.Result = Held
		}
		return r
	}
	switch hold := w.PendingHold(c.Update, w.Now); {
	case w.Invalid == nil && len(c.Update.Voters(v1alpha1.DecisionReject)) > 0:
		return r.withResult(Waiting, reasonRequested, "waiting for the daemon to act on a rejection")
	case hold.Reason == "":
		return r.withResult(Waiting, reasonRequested, "the gates are open; waiting for the daemon to begin")
	case hold.Reason == policy.ReasonFrozen && !w.Settings.Gates.Freeze().Holds(w.Now):
		return r // Either the freeze has just ended, or the caller may not read the Namespace.
	case !slices.Contains([]string{update.ReasonQueued, update.ReasonRegistryUnavailable, update.ReasonWriteBackWaiting}, hold.Reason):
		r.HeldUntil = hold.Until.UTC()
		return r.withResult(Held, hold.Reason, hold.Message)
	}
	return r
}

// withEndedChange reports a change that failed, or was rolled back, rejected or superseded. It adds the state of any rollback.
func (r WorkloadReport) withEndedChange(w *Workload, c *update.Change) WorkloadReport {
	switch {
	case c.RolloutFailed:
		r = r.withRecord(w, c, Result(c.Phase))
	case c.RollbackRequested:
		r = r.withRecord(w, c, Failed).withResult(Failed, update.ReasonRolledBack, c.BlockCause())
	case c.Phase == v1alpha1.PhaseRejected, c.Phase == v1alpha1.PhaseExpired:
		return r.withRecord(w, c, Failed)
	default:
		return r.withRecord(w, c, Superseded)
	}
	switch undo := w.RollbackOf(c.Update); {
	case c.Update.RollbackDelay() != "":
		r.Message += "; " + c.Update.RollbackDelay()
	case undo == nil:
	case undo.EndedWell():
		r.Message += "; rolled back to " + undo.Status.Summary.To
		if r.Ready < r.Wanted {
			r.OldServing = w.ReadyPods() // Otherwise the failed update's count would read as an outage.
		}
	case undo.AwaitsMerge():
		r.Message += fmt.Sprintf("; merge %s to roll back to %s", undo.WriteBack, undo.Status.Summary.To)
	case undo.Failure() != nil, undo.Status.Phase == v1alpha1.PhaseRejected:
		r.Message += "; could not roll back to " + undo.Status.Summary.To
	default:
		r.Message += "; rolling back to " + undo.Status.Summary.To
	}
	return r.withResult(r.Result, r.Reason, r.Message)
}
