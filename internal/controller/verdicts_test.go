package controller

import (
	"slices"
	"strings"
	"testing"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/internal/notify"
	"skeg.dev/skeg/internal/update"
)

// setImage changes the pod template, as kubectl set image does.
func (w *cluster) setImage(container, text string) {
	w.locked(func() {
		w.images[container], _ = image.Parse(text)
		w.edited()
	})
}

// requestRollback does what skeg rollback does.
func (w *cluster) requestRollback() error {
	u, err := w.fold().RollbackTarget(func(*update.Change) bool { return true })
	if err == nil {
		record := u.DeepCopy()
		askForRollback(record)
		w.locked(func() { w.records = w.records.With(record) })
	}
	return err
}

func (w *cluster) expectState(container string, want update.StatusState, inWhy string) {
	w.t.Helper()
	if got := w.status(container); got.State != want || !strings.Contains(got.Why, inWhy) {
		w.t.Errorf("%s is %s (%s), want %s (%s)", container, got.State, got.Why, want, inWhy)
	}
}

// sentWith returns the notices that were sent for this event or reason.
func (w *cluster) sentWith(eventOrReason string) []notify.Notice {
	return slices.DeleteFunc(slices.Clone(w.sent), func(n notify.Notice) bool { return n.Event != eventOrReason && n.Reason != eventOrReason })
}

func TestChangingOneContainerLeavesTheOthersVerdictAlone(t *testing.T) {
	for name, change := range map[string]func(*cluster){
		"no change": func(*cluster) {},
		"set image": func(w *cluster) { w.push("b:2.0.0", "b2"); w.setImage("b", "registry.test/b:2.0.0") },
		"untrack":   func(w *cluster) { w.set("policy.b=never") },
	} {
		t.Run(name, func(t *testing.T) {
			runScript(t, "1.0.0", "policy=minor on-failure=rollback max-restarts=10 timeout=2m", func(w *cluster) {
				w.releaseBroken("a:1.1.0", "a1")
				w.release("b:1.1.0", "b1")
				w.run(20 * time.Second)

				change(w)
				w.run(15 * time.Minute)

				w.expectTag("a", "1.0.0")
				if failures := w.sentWith("TimedOut"); len(failures) != 1 {
					w.t.Errorf("got %d notices of the failure, want one", len(failures))
				}
			})
		})
	}
}

func TestAFailureThatAnotherContainersUpdateHealsCompletesLate(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor", func(w *cluster) {
		w.releaseBroken("a:1.1.0", "a1")
		w.run(30 * time.Second)

		w.locked(func() { w.broken = nil }) // Version 1.1.0 of a needs 1.1.0 of b.
		w.release("b:1.1.0", "b1")
		w.run(10 * time.Minute)

		w.expectState("a", update.StateCurrent, "")
		if len(w.fold().Image("a").Blocks) > 0 || len(w.sentWith("CompletedLate")) != 1 {
			w.t.Errorf("want no block and one notice; got %+v", w.sent)
		}
	})
}

func TestAnExpiredRequestLeavesAnEarlierApprovedDigestInTheQueue(t *testing.T) {
	runScript(t, "main", "policy=digest min-age=20m approvals=1 approval-deadline=5m", func(w *cluster) {
		w.release("a:main", "a1")
		w.run(10 * time.Second)
		w.approveAll()
		w.run(10 * time.Second)

		w.release("a:main", "a2")
		w.run(30 * time.Minute)

		w.expectBuild("a1")
	})
}

func TestScalingToZeroDoesNotMakeACrashingImageGood(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor on-failure=rollback max-restarts=10 timeout=2m", func(w *cluster) {
		w.releaseBroken("a:1.1.0", "a1")
		w.run(20 * time.Second)
		w.scale(0)
		w.scale(4)

		w.releaseBroken("a:1.2.0", "a2")
		w.run(10 * time.Minute)

		w.expectTag("a", "1.0.0")
	})
}

func TestAnImageThatWasAppliedWithNoPodsFailsWhenItsPodsCrash(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor on-failure=rollback", func(w *cluster) {
		w.scale(0)
		w.releaseBroken("a:1.1.0", "a1")
		w.run(time.Minute)

		w.scale(4)
		w.run(time.Minute)

		w.expectTag("a", "1.0.0")
		if n := len(w.sentWith(update.ReasonFailedLater)); n != 1 {
			w.t.Errorf("got %d notices of the failure, want one", n)
		}
	})
}

func TestApproversStayOnRecordWhileAnotherContainerRolls(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor approvals=1", func(w *cluster) {
		w.locked(func() { w.state.MinReady = time.Minute })
		for _, name := range []string{"a", "b"} {
			w.release(name+":1.1.0", name+"1")
			w.run(5 * time.Second)
			w.approveAll()
			w.run(10 * time.Second)
		}
		w.run(5 * time.Minute)

		for _, u := range w.fold().Updates {
			if len(u.Voters(v1alpha1.DecisionApprove)) != 1 || len(u.Changes) != 1 || u.Status.Phase != v1alpha1.PhaseSucceeded {
				w.t.Errorf("%s is %s, with %d changes and these votes: %v", u.Name, u.Status.Phase, len(u.Changes), u.Spec.Votes)
			}
		}
	})
}

func TestOneContainersRollbackDoesNotHideAnothersFailure(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor policy.a=digest on-failure=rollback", func(w *cluster) {
		w.releaseBroken("a:1.0.0", "a1")
		w.run(time.Minute)
		w.release("a:1.0.0", "a2")
		w.run(2 * time.Minute)
		w.set("max-restarts=10 timeout=2m")
		w.releaseBroken("b:1.1.0", "b1")
		w.run(10 * time.Second)

		w.release("a:1.0.0", "a1") // The tag goes back to the build that is known to be bad.
		w.run(15 * time.Minute)

		w.expectTag("b", "1.0.0")
		w.expectState("b", update.StateRolledBack, "")
		w.expectBuild("a2")
	})
}

func TestABlockDoesNotShowForAnotherRepository(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor", func(w *cluster) {
		w.releaseBroken("a:1.1.0", "a1")
		w.run(30 * time.Second)

		w.setImage("a", "registry.test/c:1.0.0")
		w.run(2 * time.Minute)

		w.expectState("a", update.StateCurrent, "")
	})
}

func TestARevertBlocksOnlyItsOwnContainer(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor", func(w *cluster) {
		w.updateTwo()

		w.setImage("b", "registry.test/b:1.0.0")
		w.run(2 * time.Minute)

		w.expectState("a", update.StateCurrent, "")
		w.expectState("b", update.StateBlocked, "reverted")
	})
}

func TestACachedAndALiveReadAgreeOnARollback(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor", func(w *cluster) {
		w.updateTwo()

		w.set("policy.b=never")
		w.run(10 * time.Second)

		for _, cached := range []bool{true, false} {
			state := kube.Fold(w.snapshot(cached), !cached, w.records)
			if err := state.CheckRollback(state.Latest); err != nil {
				w.t.Errorf("cached=%t: %v", cached, err)
			}
		}
	})
}

func TestOneContainersFailingRegistryHoldsUpAnothersFixForUnderAMinute(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor paused=true", func(w *cluster) {
		w.release("b:1.1.0", "b1")
		w.run(10 * time.Second)
		w.locked(func() { w.unlistable = "b" })

		w.set("paused=false")
		w.release("a:1.0.1", "a1")
		w.run(time.Minute)

		w.expectTag("a", "1.0.1")
		w.expectState("b", update.StateHeld, "503")
		w.locked(func() { w.unlistable = "" })
		w.run(3 * time.Minute)
		w.expectTag("b", "1.1.0")
	})
}

func TestARequestedRollbackTakesTheBrokenContainerBack(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor", func(w *cluster) {
		w.releaseBroken("b:1.1.0", "b1")
		w.run(30 * time.Second)
		w.release("a:1.1.0", "a1")
		w.run(30 * time.Second)

		if err := w.requestRollback(); err != nil {
			w.t.Fatal(err)
		}
		w.run(2 * time.Minute)

		w.expectTag("a", "1.1.0")
		w.expectTag("b", "1.0.0")
		w.expectState("a", update.StateCurrent, "")
	})
}

func TestARolloutWhoseRecordIsDeletedStillGetsItsVerdict(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor on-failure=rollback max-restarts=10 timeout=2m", func(w *cluster) {
		w.releaseBroken("a:1.1.0", "a1")
		w.run(20 * time.Second)

		w.locked(func() { w.records = nil })
		w.run(5 * time.Minute)

		w.expectTag("a", "1.0.0")
		if started, failed := len(w.sentWith("Started")), len(w.sentWith("TimedOut")); started != 1 || failed != 1 {
			w.t.Errorf("got %d notices of the start and %d of the failure, want one of each", started, failed)
		}
	})
}

func TestBlocksAndUpdatesSurviveARestoreFromABackup(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor on-failure=rollback", func(w *cluster) {
		w.releaseBroken("a:1.1.0", "a1")
		w.run(2 * time.Minute)

		w.locked(func() { w.uid, w.state.Generation, w.version = "restored", 1, w.version+1 })
		w.run(5 * time.Minute)
		w.expectState("a", update.StateRolledBack, "")
		w.release("a:1.2.0", "a2")
		w.run(time.Minute)

		w.expectTag("a", "1.2.0")
		if len(w.records) != 3 || w.records[0].OwnerReferences[0].UID != "restored" {
			w.t.Errorf("want three records that the restored workload owns")
		}
	})
}

func TestAnImpossibleTimeOfProgressNeitherHastensNorSuspendsTheTimeout(t *testing.T) {
	for name, at := range map[string]time.Time{"past": time.Unix(0, 0), "future": time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)} {
		t.Run(name, func(t *testing.T) {
			runScript(t, "1.0.0", "policy=minor on-failure=rollback timeout=2m max-restarts=9", func(w *cluster) {
				w.run(10 * time.Minute)
				w.releaseBroken("a:1.1.0", "a1")
				w.run(10 * time.Second)

				w.editFirstRecord(func(u *v1alpha1.ImageUpdate) { u.Status.Rollout.LastProgressAt.Time = at })

				w.run(time.Minute)
				w.expectTag("a", "1.1.0")
				w.run(2 * time.Minute)
				w.expectTag("a", "1.0.0")
			})
		})
	}
}

func TestAFullQuotaIsRelievedByPruningOrElseReported(t *testing.T) {
	for name, c := range map[string]struct {
		earlier []string
		tag     string
		notices int
	}{
		"an old record can go": {[]string{"a:1.0.1", "a:1.0.2"}, "1.0.2", 0},
		"no record can go":     {nil, "1.1.0", 1},
	} {
		t.Run(name, func(t *testing.T) {
			runScript(t, "1.0.0", "policy=minor on-failure=rollback", func(w *cluster) {
				for _, tag := range c.earlier {
					w.release(tag, "a"+tag[len(tag)-1:]+"f")
					w.run(time.Minute)
				}
				w.locked(func() { w.quota = len(c.earlier) + 1 })

				w.releaseBroken("a:1.1.0", "a1")
				w.run(2 * time.Minute)

				w.expectTag("a", c.tag)
				sent := w.sentWith("RecordRefused")
				if len(sent) != c.notices || c.notices > 0 && !strings.Contains(sent[0].Detail, "exceeded quota") {
					w.t.Errorf("got %+v, want %d notices that name the quota", sent, c.notices)
				}
			})
		})
	}
}

func TestARollbackGoesAheadOrSaysWhyItWaits(t *testing.T) {
	obstacles := map[string]struct {
		start, end func(*cluster)
		why        string
	}{
		"the registry fails": {
			func(w *cluster) { w.locked(func() { w.registryDown = true }) },
			func(w *cluster) { w.locked(func() { w.registryDown = false }) }, "503",
		},
		"a setting is invalid": {func(w *cluster) { w.set("timeout=soon") }, func(w *cluster) { w.set("timeout=5m") }, "soon"},
	}
	for name, obstacle := range obstacles {
		for _, pinned := range []bool{true, false} {
			t.Run(name, func(t *testing.T) {
				runScript(t, "1.0.0", "policy=minor", func(w *cluster) {
					if pinned {
						w.setImage("a", "registry.test/a:1.0.0@"+string(digestOf("a0")))
						w.run(time.Minute)
					}
					w.releaseBroken("a:1.1.0", "a1")
					w.run(30 * time.Second)
					obstacle.start(w)

					if err := w.requestRollback(); err != nil {
						w.t.Fatal(err)
					}
					w.run(time.Minute)

					if !pinned {
						if delay := w.fold().Updates[0].RollbackDelay(); !strings.Contains(delay, obstacle.why) {
							w.t.Errorf("the rollback waits with the reason %q", delay)
						}
						obstacle.end(w)
						w.run(3 * time.Minute)
					}
					w.expectTag("a", "1.0.0")
				})
			})
		}
	}
}

func TestTheStatusNamesTheVersionThatServes(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor", func(w *cluster) {
		w.releaseBroken("a:1.1.0", "a1")
		w.run(30 * time.Second)
		w.releaseBroken("a:1.1.1", "a2")
		w.run(30 * time.Second)

		w.expectState("a", update.StateFailed, "2 old pods serving, 0 of 4 new ready")
		if running := w.status("a").Running; running != "1.0.0" {
			w.t.Errorf("the running version is %s", running)
		}
	})
}

func TestWhatFollowsARollbackIsNotHiddenByIt(t *testing.T) {
	for name, c := range map[string]struct {
		then  func(*cluster)
		state update.StatusState
		why   string
	}{
		"a registry error": {func(w *cluster) { w.locked(func() { w.registryDown = true }) }, update.StateRolledBack, "503"},
		"a pause":          {func(w *cluster) { w.set("paused=true") }, update.StatePaused, "paused"},
		"a rejection": {func(w *cluster) {
			w.set("approvals=1")
			w.release("a:1.2.0", "a2")
			w.run(10 * time.Second)
			w.vote(v1alpha1.DecisionReject)
		}, update.StateBlocked, "rejected by ops"},
	} {
		t.Run(name, func(t *testing.T) {
			runScript(t, "1.0.0", "policy=minor on-failure=rollback", func(w *cluster) {
				w.releaseBroken("a:1.1.0", "a1")
				w.run(time.Minute)

				c.then(w)
				w.run(2 * time.Minute)

				w.expectState("a", c.state, c.why)
			})
		})
	}
}

func TestARollbacksNoticeAdvisesAFixAndAnOlderImageCausesNoOther(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor on-failure=rollback", func(w *cluster) {
		w.push("a:0.9.0", "a9")
		w.releaseBroken("a:1.1.0", "a1")
		w.run(time.Minute)
		if notice := w.sentWith("RolledBack")[0]; notice.Next != "" || !strings.Contains(notice.Detail, "push a fix") {
			w.t.Errorf("the notice says %q, and next %q", notice.Detail, notice.Next)
		}

		w.setImage("a", "registry.test/a:0.9.0")
		w.run(time.Minute)

		if sent := w.sentWith("Reverted"); len(sent) > 0 {
			w.t.Errorf("got the notice %+v", sent)
		}
	})
}
