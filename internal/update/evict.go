package update

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/provider/rollout"
)

// maxEvictions bounds the evictions in one plan, so that the last of them still rests on a recent read.
const maxEvictions = 20

// EvictionRefusal is the API server's refusal to evict a pod. The zero EvictionRefusal is none.
type EvictionRefusal struct {
	Pod rollout.Pod
	// Why is the API server's message, and ByBudget is true if a disruption budget is the cause.
	Why      string
	ByBudget bool
	// Since is when the first of the refusals came, and At when the last one did.
	Since, At time.Time
}

// retryAt is when to try the eviction again. A budget's status trails the pods by a moment, so the first tries come
// quickly. A refusal may also last for days, and each try costs a read from the API server and a registry request.
func (r EvictionRefusal) retryAt() time.Time {
	refusedFor := r.At.Sub(r.Since)
	if refusedFor > 10*time.Minute {
		return r.At.Add(30 * time.Second)
	}
	return r.At.Add(min(max(refusedFor/2, 250*time.Millisecond), 5*time.Second))
}

// refusalCause describes a refused eviction. It is zero for the first second, since such a short refusal is normal.
func (d *decision) refusalCause() rollout.Cause {
	r := d.facts.EvictionRefusal
	if r.Since.IsZero() || d.now.Sub(r.Since) < time.Second {
		return rollout.Cause{}
	}
	message := r.Pod.Name + " cannot be evicted: " + r.Why
	if r.ByBudget && !r.Pod.Ready() {
		message += fmt.Sprintf("; the budget protects this pod although it is not ready: run kubectl delete pod -n %s %s, "+
			"and set unhealthyPodEvictionPolicy: AlwaysAllow in the budget so that Skeg may replace such pods", d.Key.Namespace, r.Pod.Name)
	}
	return rollout.Cause{Reason: rollout.ReasonEvictionBlocked, Message: message}
}

// replacePods evicts the pods that the outcome names, or restarts the workload once more. The outcome may be nil.
func (d *decision) replacePods(outcome *rollout.Outcome) {
	if outcome == nil {
		return
	}
	if len(outcome.Evict) == 0 && !outcome.Retry {
		return
	}
	d.plan.Evicting = true
	g := d.currentGoal()
	// If the plan has started or ended an update since the pods were judged, the outcome is for another goal.
	goalChanged := !g.isOpen() || d.stored.Update(g.lead.Name) == nil
	delivering := slices.ContainsFunc(d.Updates, func(u *Update) bool {
		return d.deliveryOf(u).State == DeliveryRunning && !u.WriteBack.Method.UsesGit()
	})
	if goalChanged || delivering {
		return
	}
	if retryAt := d.facts.EvictionRefusal.retryAt(); d.now.Before(retryAt) {
		d.requeueBy(retryAt)
		return
	}
	// A replacement pulls whatever a bare tag serves, so the registry must have just confirmed that.
	if bare := d.bareTags(g); !d.ensureFresh(bare) || slices.ContainsFunc(bare, d.isTagMissing) {
		return
	}
	d.needLiveRead()
	action := Action{Kind: Evict, Update: g.lead.Name, Pods: outcome.Evict[:min(len(outcome.Evict), maxEvictions)]}
	if len(outcome.Evict) == 0 {
		action = Action{Kind: Restart, Update: g.lead.Name, Write: Write{RestartFor: d.nextRestart(g.lead)}}
	}
	if wasRefused := action.Kind == Evict && d.refusalCause().Reason != ""; wasRefused || outcome.Retry {
		action.OnSuccess = afterReplacing(action.Kind, outcome.Retry, wasRefused, d.now)
	}
	d.plan.Actions = append(d.plan.Actions, action)
}

// afterReplacing returns the change to the record that follows an eviction or a restart.
func afterReplacing(kind ActionKind, retry, wasRefused bool, now time.Time) func(*v1alpha1.ImageUpdate) {
	return func(record *v1alpha1.ImageUpdate) {
		if retry {
			record.Status.Rollout.StaleRetries++
		}
		if wasRefused {
			// Restart the timeout, so that the wait for the disruption budget does not count against the new pod.
			record.Status.Rollout.LastProgressAt = metav1.NewMicroTime(now)
		}
		if kind == Restart && record.Spec.Strategy == v1alpha1.StrategyTerminate {
			record.Spec.Strategy = v1alpha1.StrategyRestart
		}
	}
}
