// Package follow watches a workload, or an image in every workload that tracks
// it, until there is a verdict. It judges with the daemon's tracker, and changes nothing.
package follow

import (
	"cmp"
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/provider/rollout"
)

// Result is how a wait stands.
type Result string

// The results. Only Waiting is never final.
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

// ReasonRolledBack is the reason of an update that a person has undone.
const ReasonRolledBack = "RolledBack"

// The other reasons that are this package's own. The rest come from records and from the tracker.
const (
	reasonRequested      = "Requested"
	reasonBlocked        = "Blocked"
	reasonNotPushed      = "NotPushed"
	reasonNotSeen        = "NotSeen"
	reasonNotTracked     = "NotTracked"
	reasonNewerImage     = "NewerImage"
	reasonImageChanged   = "ImageChanged"
	reasonTagNotFollowed = "TagNotFollowed"
)

// Report is the answer of status or of wait. Its text is safe to show.
type Report struct {
	Result  Result `json:"result"`
	Message string `json:"message"`
	// Image is what wait looks for, with the digest once that is known.
	Image     string     `json:"image,omitempty"`
	Workloads []Standing `json:"workloads"`
}

// Standing is one workload's part in a report.
type Standing struct {
	Namespace string       `json:"namespace"`
	Kind      rollout.Kind `json:"kind"`
	Name      string       `json:"name"`
	Result    Result       `json:"result"`
	Reason    string       `json:"reason,omitempty"`
	Message   string       `json:"message"`
	Ready     int32        `json:"ready"`
	Wanted    int32        `json:"wanted"`
	HeldUntil time.Time    `json:"heldUntil,omitzero"`
	// Record, From and To are set if the result comes from an ImageUpdate.
	Record string `json:"record,omitempty"`
	From   string `json:"from,omitempty"`
	To     string `json:"to,omitempty"`
	Pods   []Pod  `json:"pods,omitempty"`
	// Events and Log are looked up after a failure.
	Events []string `json:"events,omitempty"`
	Log    *Log     `json:"log,omitempty"`

	// suspect is where to look for the cause of a failure.
	suspect suspect
}

type suspect struct{ workloadUID, podUID, pod, container string }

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

// standingOf describes a workload's pods, and starts from the tracker's outcome.
func standingOf(s plan.Situation, container string, outcome rollout.Outcome) Standing {
	st := Standing{
		Namespace: s.Key.Namespace, Kind: s.Key.Kind, Name: s.Key.Name,
		Ready: outcome.Progress.Available, Wanted: cmp.Or(outcome.Progress.Wanted, s.State.Replicas),
		suspect: suspect{workloadUID: string(s.UID)},
	}
	for i := range s.Pods {
		pod := &s.Pods[i]
		st.Pods = append(st.Pods, Pod{Name: pod.Name, Image: imageOf(pod, container), State: sanitize.Line(stateOf(pod))})
		if pod.Name == outcome.Pod {
			st.suspect = suspect{string(s.UID), pod.UID, pod.Name, outcome.Container}
		}
	}
	slices.SortFunc(st.Pods, func(a, b Pod) int { return cmp.Compare(a.Name, b.Name) })
	return st.is(resultOf(outcome), string(outcome.Reason), outcome.Message)
}

func resultOf(outcome rollout.Outcome) Result {
	switch outcome.Verdict {
	case rollout.Succeeded:
		return Live
	case rollout.Applied, rollout.Rolling:
		if waitsForPerson(string(outcome.Reason)) {
			return Held
		} else if outcome.Verdict == rollout.Rolling {
			return Waiting
		}
	}
	return Result(outcome.Verdict)
}

// waitsForPerson reports whether old pods stay until someone acts. That is no success.
func waitsForPerson(reason string) bool {
	return slices.Contains([]rollout.Reason{
		rollout.ReasonPaused, rollout.ReasonPartitioned, rollout.ReasonOnDelete, plan.ReasonInvalidSettings,
	}, rollout.Reason(reason))
}

func (st Standing) is(result Result, reason, message string) Standing {
	st.Result, st.Reason, st.Message = result, sanitize.Line(reason), sanitize.Line(message)
	return st
}

// by gives the result in a record's own words.
func (st Standing) by(u *v1alpha1.ImageUpdate, result Result) Standing {
	st.Record, st.From, st.To = u.Name, sanitize.Line(u.Status.Summary.From), sanitize.Line(u.Status.Summary.To)
	if progress := u.Status.Rollout; progress != nil {
		st.Ready, st.Wanted = progress.Available, progress.Wanted
	} else {
		st.Ready = 0
	}
	return st.is(result, u.Status.Reason, u.Status.Message)
}
