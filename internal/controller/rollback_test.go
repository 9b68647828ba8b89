package controller

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/provider/rollout"
)

func (w *cluster) expectAllReady() {
	w.t.Helper()
	if slices.ContainsFunc(w.pods, func(p rollout.Pod) bool { return !p.Ready() }) {
		w.t.Error("some pods are not ready")
	}
}

func TestAContainerWhoseRegistryFailedFollowsTheOthersBack(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor on-failure=rollback max-restarts=10 timeout=2m", func(w *cluster) {
		w.release("a:1.1.0", "a1")
		w.releaseBroken("b:1.1.0", "b1")
		w.run(100 * time.Second)

		w.locked(func() { w.downRepository = "b" })
		w.run(90 * time.Second)
		w.expectTag("a", "1.0.0")
		w.locked(func() { w.downRepository = "" })
		w.run(3 * time.Minute)

		w.expectTag("b", "1.0.0")
		w.expectAllReady()
		if delayed, impossible := w.sentWith("RollbackDelayed"), w.sentWith("RollbackImpossible"); len(delayed) != 1 || len(impossible) != 0 {
			w.t.Errorf("got the notices %+v and %+v", delayed, impossible)
		}
	})
}

func TestARollbackDoesNotSkipTheRegistryIfItsImageMayNotPull(t *testing.T) {
	risks := map[string]func(*cluster){
		"the digest is known to be gone": func(w *cluster) {
			w.locked(func() { w.deleted = []image.Digest{digestOf("a1")} })
			if err := w.requestRollback(); err != nil {
				w.t.Fatal(err)
			}
			w.run(time.Minute)
		},
		"every ready pod would go at once": func(w *cluster) { w.locked(func() { w.state.Recreate = true }) },
	}
	obstacles := map[string]func(*cluster){
		"the registry fails":   func(w *cluster) { w.locked(func() { w.registryDown = true }) },
		"a setting is invalid": func(w *cluster) { w.set("timeout=soon") },
	}
	for riskName, risk := range risks {
		for name, obstacle := range obstacles {
			t.Run(riskName+", and "+name, func(t *testing.T) {
				runScript(t, "1.0.0", "policy=minor strategy=pin", func(w *cluster) {
					w.release("a:1.1.0", "a1")
					w.run(time.Minute)
					w.release("a:1.2.0", "a2")
					w.run(time.Minute)

					risk(w)
					obstacle(w)
					_ = w.requestRollback() // It is refused if it has been asked for already.
					w.run(3 * time.Minute)

					if w.expectTag("a", "1.2.0"); w.fold().Updates[1].RollbackDelay() == "" {
						w.t.Error("the record does not say why there is no rollback")
					}
				})
			})
		}
	}
}

func TestASidecarThatMakesTheAppCrashIsRolledBackToo(t *testing.T) {
	for tag, next := range map[string]string{"1.0.0": "1.1.0", "main": "main"} {
		runScript(t, tag, "policy=force on-failure=rollback", func(w *cluster) {
			w.locked(func() { w.state.MinReady, w.breaksA = 20*time.Second, digestOf("b1") })
			w.release("a:"+next, "a1")
			w.run(8 * time.Second)

			w.release("b:"+next, "b1")
			w.run(10 * time.Minute)

			if w.expectAllReady(); len(w.fold().Image("b").Blocks) != 1 {
				w.t.Error("the sidecar is not blocked")
			}
		})
	}
}

func TestOnlyTheFirstPodsOnAnAppliedImageCanFailIt(t *testing.T) {
	kinds := map[string]func(*rollout.Workload){
		"OnDelete": func(w *rollout.Workload) { w.OnDelete = true }, "a partition": func(w *rollout.Workload) { w.Partition = 1 },
	}
	for name, kind := range kinds {
		for _, broken := range []bool{true, false} {
			runScript(t, "1.0.0", "policy=minor on-failure=rollback", func(w *cluster) {
				if w.locked(func() { kind(&w.state) }); broken {
					w.locked(func() { w.broken = []image.Digest{digestOf("a1")} })
				}
				w.release("a:1.1.0", "a1")
				w.run(time.Minute)
				w.locked(func() { w.pods = w.pods[3:] })
				w.run(time.Minute)

				w.locked(func() { crash(&w.pods[3]) })
				w.run(time.Minute)

				if rolledBack := w.images["a"].Tag == "1.0.0"; rolledBack != broken {
					w.t.Errorf("with %s, broken is %t and rolled back is %t", name, broken, rolledBack)
				}
			})
		}
	}
}

func TestInvalidSettingsDoNotCallForARollback(t *testing.T) {
	runScript(t, "main", "policy=digest on-failure=hold", func(w *cluster) {
		w.releaseBroken("a:main", "a1")
		w.run(time.Minute)

		w.set("timeout=soon")
		w.run(time.Minute)

		if notices := w.sentWith("RollbackDelayed"); len(notices) > 0 {
			w.t.Errorf("got %+v", notices)
		}
	})
}

// The first release left a Failed record as it was when another container's update healed it.
func TestAFailureOfTheFirstReleaseThatHasHealedIsNotRolledBack(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor", func(w *cluster) {
		w.releaseBroken("a:1.1.0", "a1")
		w.run(30 * time.Second)
		w.locked(func() { w.broken = nil })
		w.release("b:1.1.0", "b1")
		w.run(2 * time.Minute)
		w.stopLeader()
		w.editFirstRecord(func(u *v1alpha1.ImageUpdate) { u.Status.CompletedLateAt, u.Annotations = nil, nil })
		w.set("on-failure=rollback")
		w.locked(func() { w.state.Replicas, w.pods = 0, nil })

		w.lead(w.newReplica())
		w.run(time.Minute)

		w.expectTag("a", "1.1.0")
	})
}

// The first release added the unfinished changes of other containers to a record as it began.
func TestARolloutOfTheFirstReleaseWithAnInheritedChangeGetsItsVerdict(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor on-failure=rollback max-restarts=10 timeout=2m", func(w *cluster) {
		w.releaseBroken("a:1.1.0", "a1")
		w.run(10 * time.Second)
		w.release("b:1.1.0", "b1")
		w.run(10 * time.Second)
		w.stopLeader()
		first, second := w.records[0].DeepCopy(), w.records[1].DeepCopy()
		first.Status.Phase, first.Status.Reason = v1alpha1.PhaseSuperseded, "NewerImage"
		second.Spec.Containers = append(second.Spec.Containers, first.Spec.Containers...)
		w.records = w.records.With(first).With(second)

		w.lead(w.newReplica())
		w.run(10 * time.Minute)

		w.expectTag("a", "1.0.0")
	})
}

func TestARetryDeploysAFixThatWasPushedJustBeforeIt(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor on-failure=rollback poll-schedule=@yearly", func(w *cluster) {
		w.releaseBroken("a:1.1.0", "a1")
		w.runUntil("the rollback has ended", func() bool { return len(w.records) == 2 && !w.records.IsRolling() })
		w.set("check=now")
		w.run(time.Second)

		w.push("a:1.1.1", "a2")
		w.editFirstRecord(func(u *v1alpha1.ImageUpdate) {
			u.Spec.Requests = []v1alpha1.Request{{Action: v1alpha1.ActionRetry, By: "ops", At: metav1.Now()}}
		})
		w.run(time.Minute)

		if len(w.records) != 3 || w.records[2].Spec.Containers[0].To.Digest != string(digestOf("a2")) {
			w.t.Errorf("got %d records, and the third is for %s", len(w.records), w.records[2].Spec.Containers[0].To.Digest)
		}
	})
}
