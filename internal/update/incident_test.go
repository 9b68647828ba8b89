package update_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
)

func (f *fixture) block(text string) *v1alpha1.ImageUpdate {
	f.t.Helper()
	ref, err := image.Parse(expand(text))
	if err != nil {
		f.t.Fatal(err)
	}
	record, err := f.fold().NewBlock(update.BlockRequest{Image: ref, Served: f.served[ref.Tag]}, "admin", f.now)
	if err != nil {
		f.t.Fatal(err)
	}
	f.history = f.history.With(record)
	return record
}

// afterTwoUpdates has gone from 1.0.0 over 1.1.0 to 1.2.0, whose digests are a, b and c.
func afterTwoUpdates(t *testing.T, settings string) *fixture {
	f := newFixture(t, "app:1.2.0", "policy=minor "+settings)
	f.addRecord("app:1.0.0@a", "app:1.1.0@b", v1alpha1.PhaseSucceeded)
	f.addRecord("app:1.1.0@b", "app:1.2.0@c", v1alpha1.PhaseSucceeded)
	f.push("1.0.0", "a")
	f.push("1.1.0", "b")
	f.push("1.2.0", "c")
	f.replacePods("c")
	return f
}

func writtenImage(actions []update.Action) string {
	if len(actions) != 1 {
		return fmt.Sprint(len(actions), " actions")
	}
	return actions[0].Write.Images["app"].String()
}

func TestARollbackPassesOverABlockedImage(t *testing.T) {
	f := afterTwoUpdates(t, "")
	f.block("app:1.1.0")
	requested(v1alpha1.ActionRollback)(f.history.Get("2"))
	if got := writtenImage(f.reconcile()); got != "app:1.0.0" {
		t.Errorf("wrote %s, want the version before the blocked one", got)
	}

	f = afterTwoUpdates(t, "")
	f.block("app:1.1.0")
	f.block("app:1.0.0")
	requested(v1alpha1.ActionRollback)(f.history.Get("2"))
	if actions := f.reconcile(); len(actions) > 0 || !strings.Contains(f.status().Why, "1.0.0, is blocked") {
		t.Errorf("got %v and %q, want no action and the reason", actions, f.status().Why)
	}
}

func TestABlockEndsAPendingUpdateWhileTheRegistryFails(t *testing.T) {
	f := newFixture(t, "app:1.0.0", "policy=minor approvals=1")
	f.push("1.1.0", "b")
	f.reconcile()
	f.block("app@b")
	f.facts.Scans = map[string]update.Scan{"app": {Err: errors.New("connection refused")}}
	f.reconcile()
	if status := f.history[0].Status; status.Phase != v1alpha1.PhaseSuperseded || status.Reason != update.ReasonBlocked {
		t.Errorf("got %s %s", status.Phase, status.Reason)
	}
}

func TestNoPodIsEvictedForABlockedImage(t *testing.T) {
	f := movedTag(t, "app", "")
	if actions := f.reconcile(); len(actions) != 1 || actions[0].Kind != update.Evict {
		t.Fatalf("got %v, want an eviction", actions)
	}
	f.block("app:latest")
	f.now = f.now.Add(time.Hour)
	if actions := f.reconcile(); len(actions) > 0 || f.history[0].Status.Reason != update.ReasonBlocked {
		t.Errorf("got %v and %s, want a wait for the block", actions, f.history[0].Status.Reason)
	}
}

// Anyone who may block an image can write such a record by hand, and no gate holds a rollback.
func TestTheDaemonRefusesARollbackThatIsNone(t *testing.T) {
	for want, to := range map[string]v1alpha1.Image{
		"only goes back":  {Image: "app:1.3.0", Tag: "1.3.0"},
		"is no image of":  {Image: "evil.example.com/app:1.0.0", Tag: "1.0.0"},
		`"app:../x" is`:   {Image: "app:../x", Tag: "../x"},
		"cannot tell":     {Image: "app:pr-7", Tag: "pr-7"},
		"at 1.2.0 alread": {Image: "app:1.2.0", Tag: "1.2.0"},
		"allow-tags":      {Image: "app:0.9.0", Tag: "0.9.0"},
	} {
		f := afterTwoUpdates(t, "allow-tags=1.*,pr-*")
		record, err := f.fold().NewRollbackTo([]update.RollbackChoice{{Container: "app", To: update.Version{Tag: "1.0.0"}}}, "admin", f.now)
		if err != nil {
			t.Fatal(err)
		}
		record.Spec.Containers[0].LastGood = to
		f.history = f.history.With(record)
		actions := f.reconcile()
		refused := f.fold().Update(record.Name)
		if len(actions) > 0 || !strings.Contains(refused.RollbackRefusal(), want) || refused.Blocks() {
			t.Errorf("%s: got %v and refusal %q; still blocks: %t", to.Image, actions, refused.RollbackRefusal(), refused.Blocks())
		}
	}
}

func TestASecondRollbackGoesFurtherOnlyForSomeoneWhoKnowsOfTheFirst(t *testing.T) {
	for _, c := range []struct {
		first string
		phase v1alpha1.Phase
		want  string
	}{
		{"admin", v1alpha1.PhaseRolling, "1.0.0"},
		{"other", v1alpha1.PhaseSucceeded, "1.0.0"},
		{"other", v1alpha1.PhaseRolling, "other is already rolling it back"},
		{"", v1alpha1.PhaseSucceeded, "automatically; to go further, add --to 1.0.0"},
		{"", v1alpha1.PhaseFailed, "1.0.0"},
	} {
		f := afterTwoUpdates(t, "")
		requested(v1alpha1.ActionRollback)(f.history.Get("2"))
		undo := f.addRecord("app:1.2.0@c", "app:1.1.0@b", c.phase, rollbackOf("2"))
		undo.Spec.By, undo.Spec.Containers[0].LastGood = c.first, undo.Spec.Containers[0].To
		f.setImage("app:1.1.0")
		choices, err := f.fold().FurtherRollback("admin", func(*update.Change) bool { return true })
		if refuses := strings.Contains(c.want, " "); refuses != (err != nil) || !strings.Contains(fmt.Sprint(choices, err), c.want) {
			t.Errorf("after a rollback by %q that is %s: got %v, %v; want %s", c.first, c.phase, choices, err, c.want)
		}
	}
}

func TestRecordsAreKeptByAgeWithinABoundAndABlockForGood(t *testing.T) {
	for _, c := range []struct {
		records int
		age     time.Duration
		kept    int
	}{{40, 6 * 24 * time.Hour, 40}, {40, 8 * 24 * time.Hour, 10}, {130, time.Hour, 100}} {
		f := newFixture(t, "app:1.0.0", "policy=minor")
		f.facts.Retention = 7 * 24 * time.Hour
		block := f.block("app:9.0.0")
		f.reconcile()
		for range c.records {
			f.addRecord("app:0.9.0@b", "app:1.0.0@a", v1alpha1.PhaseSucceeded)
		}
		f.now = f.now.Add(c.age)
		f.reconcile()
		pruned := f.plan().Prune
		if kept := c.records - len(pruned); kept != c.kept || pruned.Get(block.Name) != nil {
			t.Errorf("%d records of age %s: kept %d, want %d and the block", c.records, c.age, kept, c.kept)
		}
	}
}

func TestABlockOfAFollowedTagIsAlwaysOfOneDigest(t *testing.T) {
	for name, c := range map[string]struct {
		settings, served string
		meaning          update.TagMeaning
		want             string
	}{
		"what the tag serves":            {served: "b", want: "app:latest@b"},
		"the running image":              {served: "b", meaning: update.TemplateImage, want: "app:latest@a"},
		"the same, with no registry":     {meaning: update.TemplateImage, want: "app:latest@a"},
		"the pending one":                {settings: "approvals=1", want: "app:latest@b"},
		"under invalid settings":         {settings: "timeout=soon", served: "b", want: "app:latest@b"},
		"nothing to tell which is meant": {settings: "paused=true policy=force"},
	} {
		f := movedTag(t, "app:latest", c.settings)
		if c.settings == "approvals=1" {
			f.reconcile()
		}
		request := update.BlockRequest{Image: f.Containers[0].Spec, Meaning: c.meaning}
		if c.served != "" {
			request.Served = image.Digest(digest(c.served))
		}
		record, err := f.fold().NewBlock(request, "admin", f.now)
		if (err != nil) != (c.want == "") || err == nil && record.Spec.Containers[0].To.Image != expand(c.want) {
			t.Errorf("%s: got %+v, %v; want %s", name, record, err, c.want)
		}
	}
}

func TestASecondBlockAddsTheDigestThatTheFirstCouldNotKnow(t *testing.T) {
	f := newFixture(t, "app:latest", "policy=digest")
	f.block("app:1.4.2")
	f.push("1.4.2", "b")
	f.push("latest", "b")
	f.block("app:1.4.2")
	if f.fold().Images[0].BlockOf(update.Version{Tag: "latest", Digest: image.Digest(digest("b"))}) == nil {
		t.Error("the image is not blocked under its other tag")
	}
}

func TestUnderNewestARollbackTakesNoTagThatIsUnseenOrDoesNotMatch(t *testing.T) {
	f := newFixture(t, "app:sha-b", "policy=newest:sha-*")
	baseline := f.addRecord("app:sha-a@a", "app:sha-a@a", v1alpha1.PhaseRecorded)
	baseline.Spec.Trigger, baseline.Status.Rollout = v1alpha1.TriggerBaseline, nil
	baseline.Annotations = map[string]string{
		"skeg.dev/tag-order": `{"policy": "newest:sha-*", "pushes": [{"tags": ["sha-b"]}]}`,
		"skeg.dev/seen-tags": string(update.TagSet{}.With([]string{"sha-a", "sha-b"}).Encode()),
	}
	for tag, allowed := range map[string]bool{"sha-a": true, "sha-unseen": false, "pr-123": false} {
		if err := f.fold().CheckRollbackTo(update.RollbackChoice{Container: "app", To: update.Version{Tag: tag}}); (err == nil) != allowed {
			t.Errorf("%s: got %v", tag, err)
		}
	}
}

func TestTheDeadlineForApprovalsStartsAfreshAfterAFreeze(t *testing.T) {
	f := newFixture(t, "app:1.0.0", "policy=minor approvals=1")
	f.push("1.1.0", "b")
	f.reconcile()
	thaw := f.now.Add(72 * time.Hour)
	f.Settings, _ = policy.Parse(policy.Metadata{
		Annotations: map[string]string{"skeg.dev/policy": "minor", "skeg.dev/approvals": "1"}, Containers: []policy.Container{{Name: "app"}},
		Namespace: policy.ParseNamespace(map[string]string{"skeg.dev/freeze-until": thaw.Format(time.RFC3339)}),
	}, policy.Defaults{})
	f.reconcile()

	f.now = thaw.Add(time.Hour)
	f.reconcile()

	if status := f.history[0].Status; status.Reason != policy.ReasonAwaitingApproval || status.HeldUntil.Sub(f.now) < 23*time.Hour {
		t.Errorf("got %s %s until %v, want a wait for a whole day", status.Phase, status.Reason, status.HeldUntil)
	}
}

func TestAWorkloadHasOnlyTheImageThatItsTemplateLeadsTo(t *testing.T) {
	f := afterTwoUpdates(t, "")
	f.block("app:1.2.0")
	for text, want := range map[string]bool{"app:1.2.0": true, "app@c": true, "app:1.3.0": false, "app:1.2.0@d": false, "other:1.2.0": false} {
		ref, _ := image.Parse(expand(text))
		if got := len(f.fold().ImagesMatching(update.BlockRequest{Image: ref})) > 0; got != want {
			t.Errorf("%s: got %t", text, got)
		}
	}
}

func TestALowerTagIsProofOfAgeOnlyWhereNoGateJudgesEachImage(t *testing.T) {
	for settings, want := range map[string]bool{"": true, "approvals=1": false, "min-age=1h": false, "verify=release": false} {
		f := afterTwoUpdates(t, settings)
		record, err := f.fold().NewRollbackTo([]update.RollbackChoice{{Container: "app", To: update.Version{Tag: "0.9.0"}}}, "admin", f.now)
		if err != nil {
			t.Fatal(err)
		}
		f.history = f.history.With(record)
		if check := f.query().RestoreCheck; check == nil || check.IsLower != want || check.HasRun {
			t.Errorf("%q: got %+v, want IsLower to be %t", settings, check, want)
		}
	}
}

func TestADigestAloneNamesOnlyAnImageWhoseTagIsKnown(t *testing.T) {
	f := afterTwoUpdates(t, "")
	if v, err := f.fold().Image("app").FindVersion("", digest("a")); err != nil || v.Tag != "1.0.0" {
		t.Errorf("a digest on record: got %v and %v", v, err)
	}
	if _, err := f.fold().Image("app").FindVersion("", digest("d")); !errors.Is(err, update.ErrRefused) {
		t.Errorf("an unknown digest: got %v, want a refusal", err)
	}
	f.set("policy=digest")
	if v, err := f.fold().Image("app").FindVersion("", digest("d")); err != nil || v.Tag != "1.2.0" {
		t.Errorf("an unknown digest under a followed tag: got %v and %v", v, err)
	}
}

func TestARequestForOneImageLeavesTheOthersOfItsRecordAsTheyWere(t *testing.T) {
	record := &v1alpha1.ImageUpdate{Spec: v1alpha1.ImageUpdateSpec{
		Containers: []v1alpha1.ContainerUpdate{{Name: "app", To: v1alpha1.Image{Image: "app:2"}}, {Name: "proxy", To: v1alpha1.Image{Image: "proxy:2"}}},
		Requests:   []v1alpha1.Request{{Action: v1alpha1.ActionRollback, By: "first"}, {Action: v1alpha1.ActionRetry, By: "second", Image: "app:2"}},
	}}
	u := update.ReadUpdate(record)
	if app, proxy := u.Change("app"), u.Change("proxy"); app.RollbackRequested || !proxy.RollbackRequested || proxy.Request.By != "first" {
		t.Errorf("got %+v for the app and %+v for the proxy", app.Request, proxy.Request)
	}
}

func TestRollbackOfAFollowedTagByNameSparesTheImageThatARollbackHasRestored(t *testing.T) {
	f := newFixture(t, "app:latest@a", "policy=digest")
	f.addRecord("app:latest@a", "app:latest@b", v1alpha1.PhaseFailed)
	f.addRecord("app:latest@b", "app:latest@a", v1alpha1.PhaseSucceeded, rollbackOf("1"))
	request := update.BlockRequest{Image: f.Containers[0].Spec.With("latest", ""), Served: image.Digest(digest("c")), Meaning: update.ImageToLeave}
	record, err := f.fold().NewBlock(request, "admin", f.now)
	if err != nil || record.Spec.Containers[0].To.Digest != digest("b") || len(f.fold().ImagesMatching(request)) > 0 {
		t.Errorf("got %+v and %v, want a block of the image that failed", record, err)
	}
}

func TestAWorkloadHasTheDigestThatOnlyItsCrashingPodsShow(t *testing.T) {
	f := newFixture(t, "app:1.0.0", "policy=minor")
	f.crashPods("b")
	for text, want := range map[string]int{"app@b": 1, "app@c": 0} {
		ref, _ := image.Parse(expand(text))
		if got := f.fold().ImagesMatching(update.BlockRequest{Image: ref}); len(got) != want {
			t.Errorf("%s: got %d containers, want %d", text, len(got), want)
		}
	}
}

func TestARetryDoesNotJudgeAnImageAgainThatAPersonHasBlocked(t *testing.T) {
	f := newFixture(t, "app:1.1.0", "policy=minor")
	f.addRecord("app:1.0.0@a", "app:1.1.0@b", v1alpha1.PhaseFailed, retried)
	f.push("1.1.0", "b")
	f.best = ""
	f.crashPods("b")
	f.block("app:1.1.0")
	if f.reconcile(); len(f.fold().Updates) != 1 {
		t.Errorf("got %d updates", len(f.fold().Updates))
	}
}

func TestTagsAreListedAgainAfterAnUpdateHasEndedForAnotherContainersBlock(t *testing.T) {
	f := newFixture(t, "app:1.0.0", "policy=minor trigger=webhook")
	f.addRecord("app:1.0.0@a", "app:1.1.0@b", v1alpha1.PhaseSuperseded, func(u *v1alpha1.ImageUpdate) {
		u.Status.Rollout, u.Status.Reason = nil, update.ReasonBlocked
	})
	lists := func() bool {
		state := f.fold()
		query, _ := state.Query(state.Image("app"), update.Triggers{}, f.now)
		return query.List
	}
	if !lists() {
		t.Error("the tags are not listed, so the update is lost")
	}
	if f.block("app:1.1.0"); lists() {
		t.Error("the tags are listed although the block is of this container's image")
	}
}

func TestARollbackToTheTemplatesOwnImageIsRefusedWhileNoPodShowsIt(t *testing.T) {
	f := afterTwoUpdates(t, "")
	f.setImage("app:1.1.0")
	f.Pods = nil
	b := image.Digest(digest("b"))
	choice := update.RollbackChoice{Container: "app", To: update.Version{Tag: "1.1.0", Digest: b}, Served: b}
	if record, err := f.fold().NewRollbackTo([]update.RollbackChoice{choice}, "admin", f.now); err == nil || !strings.Contains(err.Error(), "at 1.1.0 already") {
		t.Errorf("got %+v and %v", record, err)
	}
}

func TestARollbackIsRefusedIfOnlyAImageToLeaveCameBefore(t *testing.T) {
	f := newFixture(t, "app:latest", "policy=digest")
	f.addRecord("app:latest@a", "app:latest@b", v1alpha1.PhaseSucceeded, requested(v1alpha1.ActionRollback))
	f.addRecord("app:latest@b", "app:latest@a", v1alpha1.PhaseSucceeded)
	if state := f.fold(); state.CheckRollback(state.Latest) == nil {
		t.Error("a rollback to the image that was rolled back is accepted")
	}
}
