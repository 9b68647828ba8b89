package update_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
)

// reply answers the call about the nth record, counted from one, and lets the plan follow.
func (f *fixture) reply(n int, receipt update.Receipt) []update.Action {
	f.answer(f.history[n-1].Name, update.Delivery{State: update.DeliverySent, Receipt: receipt})
	return f.reconcile()
}

func (f *fixture) commit(n int) []update.Action {
	return f.reply(n, update.Receipt{WriteBack: update.WriteBack{Commit: "abc1234567"}})
}

func (f *fixture) open(n, number int) []update.Action {
	return f.reply(n, update.Receipt{WriteBack: update.WriteBack{PullRequest: number}})
}

// expect compares the records' phases and reasons, and then the actions with their records and images.
func (f *fixture) expect(actions []update.Action, want string) {
	f.t.Helper()
	var got []string
	for _, record := range f.history {
		got = append(got, fmt.Sprintf("%s/%s", record.Status.Phase, record.Status.Reason))
	}
	for _, a := range actions {
		ref := a.Write.Images["app"]
		got = append(got, fmt.Sprintf("%s:%d:%s%s", a.Kind, f.history.Get(a.Update).Spec.Sequence, update.Short(ref.Tag, ref.Digest), a.Write.RestartFor))
	}
	if strings.Join(got, " ") != want {
		f.t.Fatalf("got  %s\nwant %s", strings.Join(got, " "), want)
	}
}

func sent(t *testing.T, settings string) *fixture {
	f := newFixture(t, "app:1.0.0", "policy=minor "+settings)
	f.push("1.1.0", "b")
	if f.reconcile(); strings.Contains(settings, "pull-request") {
		f.expect(f.open(1, 7), "Pending/AwaitingMerge")
	} else {
		f.expect(f.commit(1), "Rolling/AwaitingSync")
	}
	return f
}

func TestACommitThatIsNotSyncedWarnsAndBlocksNothing(t *testing.T) {
	f := sent(t, "write-back=git")
	if !f.plan().HoldsSlot {
		t.Error("a commit holds no rollout slot")
	}
	f.now = f.now.Add(16 * time.Minute)
	f.expect(f.reconcile(), "Rolling/NotSynced Check:1:1.1.0")
	if st := f.status(); st.State != update.StateStalled || !strings.Contains(st.Why, "committed as abc1234, not synced after 15m;") || f.plan().HoldsSlot {
		t.Errorf("the status is %+v", st)
	}
	f.setImage("app:1.1.0")
	f.replacePods("b")
	f.reconcile()
	f.expect(f.reconcile(), "Succeeded/PodsReady")
}

func TestNoGateTakesACommitBackAndTheNextGoesOnTop(t *testing.T) {
	f := sent(t, "write-back=git")
	f.set("policy=minor write-back=git paused=true")
	f.expect(f.reconcile(), "Rolling/AwaitingSync")
	if _, err := f.fold().RollbackTarget(func(*update.Change) bool { return true }); err == nil || !strings.Contains(err.Error(), "revert it there") {
		t.Errorf("a rollback gives %v", err)
	}

	f.set("policy=minor write-back=git")
	f.push("1.2.0", "c")
	actions := f.reconcile()
	f.expect(actions, "Rolling/AwaitingSync Rolling/Progressing Deliver:2:1.2.0")
	if known := fmt.Sprint(actions[0].Known["app"]); known != "[app:1.0.0 app:1.2.0 app:1.1.0]" {
		t.Errorf("Git may hold %s", known)
	}
	f.commit(2)
	f.expect(f.reply(1, replaced(t, "app:1.2.0")), "Rolling/AwaitingSync Rolling/AwaitingSync")
	f.setImage("app:1.2.0")
	f.expect(f.reconcile(), "Superseded/NewerImage Rolling/OldPodsRemain")
}

func replaced(t *testing.T, held string) update.Receipt {
	ref, err := image.Parse(held)
	if err != nil {
		t.Fatal(err)
	}
	return update.Receipt{WriteBack: update.WriteBack{Commit: "abc1234567"}, Instead: map[string]image.Reference{"app": ref}}
}

func TestAPersonsRevertInGitStands(t *testing.T) {
	before := sent(t, "write-back=git on-revert=reapply")
	before.expect(before.reply(1, replaced(t, "app:1.0.0")), "Superseded/Reverted")

	after := sent(t, "write-back=git on-revert=reapply")
	after.setImage("app:1.1.0")
	after.reconcile()
	after.setImage("app:1.0.0")
	after.expect(after.reconcile(), "Superseded/Reverted")

	for _, f := range []*fixture{before, after} {
		if st := f.status(); st.Next != nil || !f.fold().Updates[0].Blocks() {
			t.Errorf("the status is %+v", st)
		}
	}
}

func TestAMovedTagIsWrittenAsAPinWhateverTheStrategy(t *testing.T) {
	for _, strategy := range []string{"auto", "terminate", "restart"} {
		f := newFixture(t, "app:main", "policy=digest write-back=git strategy="+strategy)
		f.push("main", "b")
		f.expect(f.reconcile(), "Rolling/Progressing Deliver:1:main@bbbbbbb")
	}
}

func TestAFailingWriteBackIsShownNeverTimesOutAndIsTriedAgainAfterAnEdit(t *testing.T) {
	f := newFixture(t, "app:1.0.0", "policy=minor write-back=git")
	f.push("1.1.0", "b")
	f.reconcile()
	f.answer(f.history[0].Name, update.Delivery{State: update.DeliveryFailed, Err: "no answer", FailingSince: f.now, RetryAt: f.now.Add(48 * time.Hour)})
	f.expect(f.reconcile(), "Rolling/Progressing")
	f.now = f.now.Add(24 * time.Hour)
	if f.expect(f.reconcile(), "Rolling/WriteBackFailed"); f.plan().HoldsSlot {
		t.Error("it keeps its rollout slot")
	}
	f.set("policy=minor write-back=git git-branch=main")
	f.expect(f.reconcile(), "Rolling/WriteBackFailed Deliver:1:1.1.0")
}

func TestWhatBecomesOfAnOpenPullRequest(t *testing.T) {
	const settings = "policy=minor write-back=pull-request "
	set := func(text string) func(*fixture) []update.Action {
		return func(f *fixture) []update.Action { f.set(text); return f.reconcile() }
	}
	request := update.WriteBack{PullRequest: 7}
	for name, c := range map[string]struct {
		event func(*fixture) []update.Action
		want  string
	}{
		"it is merged": {func(f *fixture) []update.Action { return f.commit(1) }, "Rolling/AwaitingSync"},
		"it is closed": {func(f *fixture) []update.Action {
			return f.reply(1, update.Receipt{WriteBack: request, DeclinedBy: "admin"})
		}, "Rejected/PullRequestClosed"},
		"it is synced before Skeg has asked": {func(f *fixture) []update.Action {
			f.setImage("app:1.1.0")
			f.now = f.now.Add(time.Minute)
			return f.reconcile()
		}, "Rolling/OldPodsRemain Check:1:1.1.0"},
		"its image is set by hand, and then undone": {func(f *fixture) []update.Action {
			f.setImage("app:1.1.0")
			f.reconcile()
			f.setImage("app:1.0.0")
			return f.reconcile()
		}, "Superseded/Reverted Cancel:1:1.1.0"},
		"time passes":             {func(f *fixture) []update.Action { f.now = f.now.Add(time.Hour); return f.reconcile() }, "Pending/AwaitingMerge Check:1:1.1.0"},
		"the window closes":       {set(settings + "window=01:00-02:00"), "Pending/AwaitingMerge"},
		"a setting is wrong":      {set(settings + "timeout=soon"), "Pending/AwaitingMerge"},
		"updates are paused":      {set(settings + "paused=true"), "Pending/AwaitingMerge Cancel:1:1.1.0"},
		"the method changes":      {set("policy=minor write-back=git"), "Pending/AwaitingMerge Cancel:1:1.1.0"},
		"the tag is deleted":      {func(f *fixture) []update.Action { f.best = ""; return f.reconcile() }, "Pending/AwaitingMerge Cancel:1:1.1.0"},
		"the workload is deleted": {func(f *fixture) []update.Action { f.Rollout.Gone = true; return f.reconcile() }, "Pending/AwaitingMerge Cancel:1:1.1.0"},
		"someone rejects it":      {func(f *fixture) []update.Action { f.vote(f.history[0], v1alpha1.DecisionReject); return f.reconcile() }, "Pending/AwaitingMerge Cancel:1:1.1.0"},
		"a newer image comes":     {func(f *fixture) []update.Action { f.push("1.2.0", "c"); return f.reconcile() }, "Pending/AwaitingMerge Pending/WriteBackWaiting Deliver:2:1.2.0"},
		"a newer image is held": {func(f *fixture) []update.Action {
			f.set(settings + "window=01:00-02:00")
			f.push("1.2.0", "c")
			return f.reconcile()
		}, "Pending/AwaitingMerge Pending/WindowClosed"},
	} {
		t.Run(name, func(t *testing.T) {
			f := sent(t, "write-back=pull-request")
			f.expect(c.event(f), c.want)
		})
	}
}

func TestARollbacksRequestStandsBesideAFixAndIsNotOpenedTwice(t *testing.T) {
	failed := func() *fixture {
		f := sent(t, "write-back=pull-request on-failure=rollback")
		f.commit(1)
		f.setImage("app:1.1.0")
		f.reconcile()
		f.crashPods("b")
		f.expect(f.reconcile(), "Failed/ContainerCrashing Pending/WriteBackWaiting Deliver:2:1.0.0")
		f.open(2, 8)
		return f
	}
	f := failed()
	f.push("1.2.0", "c")
	f.reconcile()
	f.expect(f.open(3, 9), "Failed/ContainerCrashing Pending/AwaitingMerge Pending/AwaitingMerge")
	f.expect(f.commit(3), "Failed/ContainerCrashing Pending/AwaitingMerge Rolling/AwaitingSync Cancel:2:1.0.0")

	f = failed()
	f.expect(f.reply(2, update.Receipt{WriteBack: update.WriteBack{PullRequest: 8}, DeclinedBy: "admin"}), "Failed/ContainerCrashing Rejected/PullRequestClosed")
}

func TestARollbackToAChosenVersionOutlivesItsPullRequest(t *testing.T) {
	withdrawn := update.Receipt{WriteBack: update.WriteBack{PullRequest: 7, Closed: true}}
	proposed := func() *fixture {
		f := afterTwoUpdates(t, "write-back=pull-request")
		request, err := f.fold().NewRollbackTo([]update.RollbackChoice{{Container: "app", To: update.Version{Tag: "1.0.0"}}}, "admin", f.now)
		if err != nil {
			t.Fatal(err)
		}
		f.history = f.history.With(request)
		f.reconcile()
		f.open(4, 7)
		return f
	}

	f := proposed()
	f.set("policy=minor write-back=git")
	f.reconcile()
	f.answer(f.history[3].Name, update.Delivery{State: update.DeliveryCancelled, Receipt: withdrawn})
	if got := writtenImage(f.reconcile()); got != "app:1.0.0" {
		t.Errorf("after the switch to commits Skeg writes %s, want app:1.0.0", got)
	}
	if message := f.history[3].Status.Message; !strings.Contains(message, "write-back setting has changed") {
		t.Errorf("the withdrawn rollback says %q", message)
	}

	f = proposed()
	f.setImage("app:1.3.0")
	f.reconcile()
	f.answer(f.history[3].Name, update.Delivery{State: update.DeliveryCancelled, Receipt: withdrawn})
	actions := f.reconcile()
	f.setImage("app:1.2.0")
	if request := f.fold().All[2]; len(actions) > 0 || !request.Blocks() || f.fold().AwaitsRollback(request) {
		t.Errorf("after a fix by hand: got %v and refusal %q; want the request over, and its block kept", actions, request.RollbackRefusal())
	}
}

func TestAfterAChangeOfMethodAPullRequestIsGivenUpOnlyIfItsWithdrawalKeepsFailing(t *testing.T) {
	f := sent(t, "write-back=pull-request")
	f.set("policy=minor write-back=git")
	f.reconcile()
	failure := update.Delivery{Kind: update.Cancel, State: update.DeliveryFailed, Err: "no answer", FailingSince: f.now}
	f.answer(f.history[0].Name, failure)
	f.expect(f.reconcile(), "Pending/AwaitingMerge Cancel:1:1.1.0")
	f.wait(15 * time.Second)
	f.answer(f.history[0].Name, failure)
	f.expect(f.reconcile(), "Rolling/Progressing Deliver:1:1.1.0")
	if notices := fmt.Sprint(f.history[0].Status.Notices); !strings.Contains(notices, "close pull request #7 yourself") {
		t.Errorf("no notice names the request: %s", notices)
	}
}

func TestWithInvalidSettingsARollbackIsPatchedOnlyIfTheUpdateWas(t *testing.T) {
	for name, c := range map[string]struct {
		edit edit
		want string
	}{
		"a patch": {func(*v1alpha1.ImageUpdate) {}, expand("app:main@a")},
		"a commit": {func(u *v1alpha1.ImageUpdate) {
			u.Annotations = map[string]string{"skeg.dev/write-back": `{"method":"git"}`}
		}, "0 actions"},
		"its status lost": {func(u *v1alpha1.ImageUpdate) { u.Status = v1alpha1.ImageUpdateStatus{} }, "0 actions"},
	} {
		f := newFixture(t, "app:main@b", "policy=digest timeout=soon")
		f.replacePods("b")
		record := f.addRecord("app:main@a", "app:main@b", v1alpha1.PhaseSucceeded, requested(v1alpha1.ActionRollback), c.edit)
		change := &record.Spec.Containers[0]
		change.To.Image, change.From.Image, change.LastGood.Image = expand("app:main@b"), expand("app:main@a"), expand("app:main@a")
		if got := writtenImage(f.reconcile()); got != c.want {
			t.Errorf("after an update with %s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestOnlyAWebPageIsTakenForALink(t *testing.T) {
	for url, want := range map[string]bool{"https://git.test/pulls/7": true, "javascript:alert(1)": false, "https://git.test/a b": false, "https://git.test/>|x": false} {
		record := &v1alpha1.ImageUpdate{}
		record.Annotations = map[string]string{"skeg.dev/write-back": fmt.Sprintf(`{"pullRequest": 7, "url": %q}`, url)}
		if got := update.ReadUpdate(record).WriteBack.URL; (got != "") != want {
			t.Errorf("%s gives %q", url, got)
		}
	}
}

func TestTheLastGoodImageIncludesACommitThatArrivedMeanwhile(t *testing.T) {
	for name, c := range map[string]struct {
		pods func(*fixture, string)
		want string
	}{
		"it ran well": {(*fixture).replacePods, "1.1.0"},
		"it crashed":  {(*fixture).crashPods, "1.0.0"},
	} {
		f := sent(t, "write-back=git")
		f.push("1.2.0", "c")
		f.reconcile()
		f.commit(2)
		f.setImage("app:1.1.0")
		f.reconcile()
		c.pods(f, "b")
		f.reconcile()

		f.setImage("app:1.2.0")
		f.reconcile()

		if got := f.fold().Images[0].LastGood.Tag; got != c.want {
			t.Errorf("%s: the last good image is %s, want %s", name, got, c.want)
		}
	}
}

func TestTheLastGoodImageIncludesOneThatWasVerifiedAfterTheNextWasCommitted(t *testing.T) {
	f := sent(t, "write-back=git")
	f.setImage("app:1.1.0")
	f.reconcile()
	f.wait(time.Second)
	f.push("1.2.0", "c")
	f.reconcile()
	f.commit(2)
	f.replacePods("b")
	f.reconcile()
	f.push("1.3.0", "d")
	f.reconcile()
	f.commit(3)

	for _, arriving := range []string{"app:1.2.0", "app:1.3.0"} {
		f.setImage(arriving)
		if f.reconcile(); f.fold().Images[0].LastGood.Tag != "1.1.0" {
			t.Errorf("at %s the last good image is %s", arriving, f.fold().Images[0].LastGood.Tag)
		}
	}
}

func TestAPullRequestIsCheckedEvenIfItsNumberWasNeverStored(t *testing.T) {
	f := newFixture(t, "app:1.0.0", "policy=minor write-back=pull-request")
	f.push("1.1.0", "b")
	f.expect(f.reconcile(), "Pending/WriteBackWaiting Deliver:1:1.1.0")

	f.setImage("app:1.1.0")

	f.expect(f.reconcile(), "Rolling/OldPodsRemain Check:1:1.1.0")
}

func TestAnUpdateWhoseRequestALowerOneTookOverIsLookedForAgain(t *testing.T) {
	displaced := func(u *v1alpha1.ImageUpdate) {
		u.Status.Rollout, u.Status.Reason = nil, update.ReasonNewerImage
		u.Annotations = map[string]string{"skeg.dev/write-back": `{"method":"pull-request","pullRequest":7}`}
	}
	for next, want := range map[string]bool{"app:1.1.0": true, "app:1.3.0": false} {
		f := newFixture(t, next, "policy=minor trigger=webhook")
		f.addRecord("app:1.0.0@a", "app:1.2.0@c", v1alpha1.PhaseSuperseded, displaced)
		f.addRecord("app:1.0.0@a", next+"@b", v1alpha1.PhaseSucceeded)
		state := f.fold()
		if query, _ := state.Query(state.Images[0], update.Triggers{}, f.now); query.List != want {
			t.Errorf("after %s the tags are listed: %t", next, query.List)
		}
	}
}
