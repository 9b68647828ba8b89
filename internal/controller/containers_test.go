package controller

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
)

func askForRollback(u *v1alpha1.ImageUpdate) {
	u.Spec.Requests = append(u.Spec.Requests, v1alpha1.Request{Action: v1alpha1.ActionRollback, By: "ops"})
}

// updateTwo brings a and b to 1.1.0.
func (w *cluster) updateTwo() {
	w.t.Helper()
	w.push("a:1.1.0", "a1")
	w.push("b:1.1.0", "b1")
	w.run(90 * time.Second)
	if len(w.records) != 1 || len(w.records[0].Spec.Containers) != 2 || w.records[0].Status.Phase != v1alpha1.PhaseSucceeded {
		w.t.Fatal("want one success for both containers")
	}
}

func TestUntrackingOneContainerKeepsAnothersPendingPush(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor trigger=webhook paused=true", func(w *cluster) {
		w.release("a:1.1.0", "a1")
		w.release("b:1.1.0", "b1")
		w.run(10 * time.Second)
		w.set("policy.b=never")
		w.run(10 * time.Second)

		w.set("paused=false")
		w.run(time.Minute)

		w.expectTag("a", "1.1.0")
		w.expectTag("b", "1.0.0")
	})
}

func TestAContainerThatCannotGoBackIsNamedAndHoldsUpNoOther(t *testing.T) {
	for name, strand := range map[string]func(*cluster){
		"no policy": func(w *cluster) { w.set("policy.b=never") },
		"no image":  func(w *cluster) { w.locked(func() { w.deleted = append(w.deleted, digestOf("b0")) }) },
	} {
		t.Run(name, func(t *testing.T) {
			runScript(t, "1.0.0", "policy=minor", func(w *cluster) {
				w.updateTwo()
				strand(w)
				w.run(5 * time.Second)

				w.editFirstRecord(askForRollback)
				w.run(30 * time.Second)

				w.expectTag("a", "1.0.0")
				w.expectTag("b", "1.1.0")
				if sent := w.sentWith("RollbackImpossible"); len(sent) != 1 || !strings.Contains(sent[0].Detail, "cannot roll back b") {
					w.t.Errorf("want one warning that names b, got %+v", sent)
				}

				w.push("a:1.2.0", "a2")
				w.run(2 * time.Minute)

				w.expectTag("a", "1.2.0")
				if w.reads > 50 {
					w.t.Errorf("three updates took %d reads from the API server", w.reads)
				}
			})
		})
	}
}

// expectNoEvictionWithout takes a tag away from a rollout that evicts, and then serves its build again.
func (w *cluster) expectNoEvictionWithout(nameAndTag, build string) {
	w.t.Helper()
	w.runUntil("a pod is evicted", func() bool { return w.evictions > 0 })
	w.set("paused=true")
	w.run(3 * time.Second)
	w.locked(func() { delete(w.served, nameAndTag) })
	w.run(10 * time.Second)
	before := w.evictions

	w.set("paused=false")
	w.run(time.Minute)

	if w.evictions > before {
		w.t.Fatalf("%d ready pods were evicted though %s cannot be pulled", w.evictions-before, nameAndTag)
	}
	w.push(nameAndTag, build)
	w.runUntil("the rollout succeeds", func() bool { return w.records[0].Status.Phase == v1alpha1.PhaseSucceeded })
}

func TestNoPodIsEvictedWhileAnyContainersTagIsMissing(t *testing.T) {
	runScript(t, "main", "policy=digest", func(w *cluster) {
		w.push("a:main", "a1")
		w.push("b:main", "b1")

		w.expectNoEvictionWithout("a:main", "a1")
	})
}

func TestAnImageKeepsItsAgeWhenAnotherContainersGoesAhead(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor min-age=10m poll-schedule=10s", func(w *cluster) {
		pushed := map[string]time.Time{}
		for _, name := range containers() {
			w.push(name+":1.1.0", name+"1")
			pushed[name] = time.Now()
			w.run(time.Minute)
		}

		for _, name := range containers() {
			w.runUntil(name+" is updated", func() bool { return w.images[name].Tag == "1.1.0" })
			if waited := time.Since(pushed[name]); waited < 10*time.Minute {
				w.t.Errorf("%s waited only %s", name, waited)
			}
		}
		if waited := time.Since(pushed["c"]); waited > 10*time.Minute+30*time.Second {
			w.t.Errorf("the youngest waited %s", waited)
		}
	})
}

func TestRepositoriesOfAnySlownessAreConfirmedTogether(t *testing.T) {
	for _, seconds := range [][3]time.Duration{{0, 0, 20}, {6, 13, 0}, {3, 12, 13}, {6, 18, 19}, {7, 25, 60}} {
		t.Run(fmt.Sprintf("%d", seconds), func(t *testing.T) {
			runScript(t, "1.0.0", "policy=minor trigger=webhook paused=true", func(w *cluster) {
				for i, name := range containers() {
					w.locked(func() { w.listingTakes[name] = seconds[i] * time.Second })
					w.release(name+":1.1.0", name+"1")
				}
				w.run(3 * time.Minute)

				w.set("paused=false")
				w.run(time.Second)
				time.Sleep(3 * time.Minute) // Only the answers wake the workload.
				w.run(time.Second)

				for _, name := range containers() {
					w.expectTag(name, "1.1.0")
				}
			})
		})
	}
}

func TestAWebhookForAnyContainerIsTheTrigger(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor trigger=webhook paused=true", func(w *cluster) {
		w.release("a:1.1.0", "a1")
		w.run(10 * time.Second)

		w.release("b:1.1.0", "b1")
		w.run(10 * time.Second)

		if u := w.fold().Pending()[0]; len(u.Spec.Containers) != 2 || u.Spec.Trigger != v1alpha1.TriggerWebhook {
			w.t.Errorf("got %+v, want both containers and the webhook", u.Spec)
		}
	})
}
