package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

// gated returns a polled workload on 1.0.0. It has no pods, because testing a gate needs none.
func gated(settings ...string) harness.Workload {
	return harness.Workload{Idle: true, Tag: "1.0.0", Settings: append([]string{followMinor, pollOften}, settings...)}
}

// appendAs adds an entry to a list in a record's spec, in the name of a person.
func appendAs[T any](w *harness.World, person string, u v1alpha1.ImageUpdate, list string, entry T) {
	path := "/spec/" + list + "/-"
	value, err := json.Marshal(entry)
	w.Must(err)
	if w.Kubectl("get", "imageupdate", u.Name, "-o", "jsonpath={.spec."+list+"}") == "" {
		path, value = "/spec/"+list, fmt.Appendf(nil, "[%s]", value)
	}
	w.Kubectl("patch", "imageupdate", u.Name, "--as", person, "--as-group", "system:masters",
		"--type=json", "-p", fmt.Sprintf(`[{"op": "add", "path": %q, "value": %s}]`, path, value))
}

func castVote(w *harness.World, person string, u v1alpha1.ImageUpdate, decision v1alpha1.Decision, digest string) {
	appendAs(w, person, u, "votes", v1alpha1.Vote{By: person, Decision: decision, Digests: []string{digest}, At: metav1.Now()})
}

// expectUntouched checks for a moment that the app keeps its image and gets no further record.
func expectUntouched(w *harness.World, app *harness.App, suffix string, records int) {
	w.Consistently(fmt.Sprintf("the image ends in %s, with %d records", suffix, records), harness.QuietPeriod, func() bool {
		return app.SpecImage() == app.Image+suffix && len(app.Updates()) == records
	})
}

// closedWindow returns a setting whose window opens in about two hours, and that instant.
func closedWindow() (setting string, opens time.Time) {
	opens = time.Now().UTC().Add(2 * time.Hour).Truncate(time.Minute)
	return "skeg.dev/window=" + opens.Format("15:04-") + opens.Add(time.Hour).Format("15:04"), opens
}

func openWindow() string {
	now := time.Now().UTC()
	return "skeg.dev/window=" + now.Add(-time.Hour).Format("15:04-") + now.Add(time.Hour).Format("15:04")
}

func changeSetting(w *harness.World, settings ...string) {
	w.Kubectl(append([]string{"annotate", "--overwrite", "deployment", "web"}, settings...)...)
}

// durationEndingSoon returns a length, in whole seconds, for a period that began at start and is to end in a few seconds.
// Tests begin with a long period and shorten it by this, so that it cannot end before they are ready.
func durationEndingSoon(start time.Time) time.Duration {
	return (time.Since(start) + 5*time.Second).Truncate(time.Second)
}

// maxLateness is how long a daemon on a busy machine may take for something that it is able to do.
const maxLateness = 15 * time.Second

// expectOnTime checks that got is not before due, and at most maxLateness after due or possibleFrom, whichever is
// later. possibleFrom is when the daemon became able to act.
func expectOnTime(t *testing.T, what string, got, due, possibleFrom time.Time) {
	t.Helper()
	if got.Before(due) || min(got.Sub(due), got.Sub(possibleFrom)) > maxLateness {
		t.Errorf("%s at %s, but was due at %s and possible from %s", what, got, due, possibleFrom)
	}
}

func TestGateTwoApprovalsOfTheVeryDigestSurviveARestart(t *testing.T) {
	w := cluster.World(t)
	app := w.Create(gated("skeg.dev/approvals=2"), harness.Good)
	skeg := w.Start()
	digest := app.Push("1.1.0", "new", harness.Good)
	u := app.AwaitUpdate(1, v1alpha1.PhasePending, "AwaitingApproval")
	expectMention(t, app.AwaitNotice("Waiting").Message, "0 of 2 approvals", "skeg approve")

	castVote(w, "mallory", u, v1alpha1.DecisionApprove, app.Old)
	castVote(w, "alice", u, v1alpha1.DecisionApprove, digest)
	w.Eventually("one vote counts", func() bool { return strings.HasPrefix(app.Updates()[0].Status.Message, "1 of 2") })
	app.AwaitDelivered()
	skeg.Restart()
	expectUntouched(w, app, ":1.0.0", 1)

	castVote(w, "bob", u, v1alpha1.DecisionApprove, digest)
	app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	expectEqual(t, "image", app.SpecImage(), app.Image+":1.1.0@"+digest)
	expectEqual(t, "requests for approval", len(app.NoticesOf("Waiting")), 1)
}

func TestGateVotesDoNotCarryOverToATagThatWasPushedAgain(t *testing.T) {
	w := cluster.World(t)
	app := w.Create(gated("skeg.dev/approvals=2"), harness.Good)
	w.Start()
	reviewed := app.Push("1.1.0", "reviewed", harness.Good)
	first := app.AwaitUpdate(1, v1alpha1.PhasePending, "AwaitingApproval")
	castVote(w, "alice", first, v1alpha1.DecisionApprove, reviewed)

	swapped := app.Push("1.1.0", "swapped", harness.Good)
	second := app.AwaitUpdate(2, v1alpha1.PhasePending, "AwaitingApproval")
	app.AwaitUpdate(1, v1alpha1.PhaseSuperseded, "NewerImage")
	castVote(w, "bob", second, v1alpha1.DecisionApprove, swapped)

	expectUntouched(w, app, ":1.0.0", 2)
}

func TestGateARejectedDigestIsNotAskedAboutAgainButTheNextOneIs(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "staging", Settings: []string{
		"keel.sh/policy=force", "keel.sh/matchTag=true", "keel.sh/approvals=1", "keel.sh/trigger=poll", pollOften,
	}})
	skeg := w.Start()
	rejected := app.Push("staging", "rejected", harness.Good)
	castVote(w, "alice", app.AwaitUpdate(1, v1alpha1.PhasePending, "AwaitingApproval"), v1alpha1.DecisionReject, rejected)
	expectMention(t, app.AwaitNotice("Rejected").Message, "alice")
	skeg.Restart()
	expectUntouched(w, app, ":staging", 1)

	approved := app.Push("staging", "new", harness.Good)
	castVote(w, "alice", app.AwaitUpdate(2, v1alpha1.PhasePending, "AwaitingApproval"), v1alpha1.DecisionApprove, approved)

	app.ExpectSuccess("new")
	expectEqual(t, "image", app.SpecImage(), app.Image+":staging@"+approved)
}

func TestGateARequestExpiresOnTimeWithNoPollToWakeIt(t *testing.T) {
	w := cluster.World(t)
	app := w.Create(gated(webhooksOnly, "skeg.dev/approvals=1", "skeg.dev/approval-deadline=1h"), harness.Good)
	skeg := w.Start()
	digest := app.Push("1.1.0", "new", harness.Good)
	skeg.Announce(app.Repository, "1.1.0", digest)
	asked := app.AwaitUpdate(1, v1alpha1.PhasePending, "AwaitingApproval").Status.HeldUntil.Add(-time.Hour)
	skeg.Kill()
	deadline := durationEndingSoon(asked)
	changeSetting(w, "skeg.dev/approval-deadline="+deadline.String())
	skeg.Restart()
	restarted := time.Now()

	expired := app.AwaitUpdate(1, v1alpha1.PhaseExpired, "ApprovalExpired")
	expectOnTime(t, "the request expired", expired.Status.FinishedAt.Time, asked.Add(deadline), restarted)
	expectMention(t, app.AwaitNotice("Expired").Message, "0 of 1", "skeg retry")
	skeg.Announce(app.Repository, "1.1.0", digest)
	expectUntouched(w, app, ":1.0.0", 1)
}

func TestGateAClosedWindowHoldsAWebhookAcrossARestartButNoRollback(t *testing.T) {
	w := cluster.World(t)
	closed, opens := closedWindow()
	app := w.Create(gated(webhooksOnly, closed), harness.Good)
	skeg := w.Start()
	skeg.Announce(app.Repository, "1.1.0", app.Push("1.1.0", "new", harness.Good))
	held := app.AwaitUpdate(1, v1alpha1.PhasePending, "WindowClosed")
	expectEqual(t, "heldUntil", held.Status.HeldUntil.UTC(), opens)
	expectMention(t, app.AwaitNotice("Waiting").Message, opens.Format("15:04"))
	skeg.Restart()
	expectUntouched(w, app, ":1.0.0", 1)

	changeSetting(w, openWindow())
	applied := app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	expectEqual(t, "image", app.SpecImage(), app.Image+":1.1.0")

	changeSetting(w, closed)
	appendAs(w, "alice", applied, "requests", v1alpha1.Request{Action: v1alpha1.ActionRollback, By: "alice", At: metav1.Now()})
	app.AwaitUpdate(2, v1alpha1.PhaseApplied, "")
	expectEqual(t, "image after the rollback", app.SpecImage(), app.Image+":1.0.0")
}

func TestGateAgeCountsFromFirstSightAcrossARestartAndNotFromTheBuildsDate(t *testing.T) {
	w := cluster.World(t)
	app := w.Create(gated("skeg.dev/min-age=1h"), harness.Good)
	skeg := w.Start()
	older := app.Push("1.1.0", "older", harness.Good)
	first := app.AwaitUpdate(1, v1alpha1.PhasePending, "TooYoung")
	expectUntouched(w, app, ":1.0.0", 1)
	backdated := app.PushBuiltAt("1.1.1", time.Now().AddDate(0, -1, 0))
	second := app.AwaitUpdate(2, v1alpha1.PhasePending, "TooYoung")
	skeg.Restart()

	expectUntouched(w, app, ":1.0.0", 2)
	for i, held := range []v1alpha1.ImageUpdate{first, second} {
		expectEqual(t, "heldUntil after the restart", app.Updates()[i].Status.HeldUntil.UTC(), held.Status.HeldUntil.UTC())
	}

	// If both images are old enough, Skeg takes the newer one. Requiring an approval makes them go one at a time,
	// however slowly the test runs.
	for i, held := range []v1alpha1.ImageUpdate{first, second} {
		digest, seen := []string{older, backdated}[i], held.CreationTimestamp.Time
		age := durationEndingSoon(seen)
		changeSetting(w, "skeg.dev/approvals=1", "skeg.dev/min-age="+age.String())
		castVote(w, "alice", held, v1alpha1.DecisionApprove, digest)
		approved := time.Now()
		u := app.AwaitUpdate(held.Spec.Sequence, v1alpha1.PhaseApplied, "")
		expectOnTime(t, u.Name+" began", u.Status.Rollout.StartedAt.Time, seen.Add(age), approved)
		expectEqual(t, "digest", u.Spec.Containers[0].To.Digest, digest)
	}
	expectEqual(t, "image", app.SpecImage(), app.Image+":1.1.1@"+backdated)
}

func TestGateFrequentPushesStarveNothingUnderAMinimumAge(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Settings: []string{followDigest, pollOften, "skeg.dev/min-age=6s"}})
	w.Start()
	pushedAt, last := map[string]time.Time{}, time.Time{}
	var pinned string

	w.Eventually("a build is deployed while newer ones keep coming", func() bool {
		if time.Since(last) > 2*time.Second {
			last = time.Now()
			pushedAt[app.Push("latest", fmt.Sprint("build-", len(pushedAt)), harness.Good)] = last
		}
		_, pinned, _ = strings.Cut(app.SpecImage(), "@")
		return pinned != ""
	})

	if at, pushed := pushedAt[pinned]; !pushed || time.Since(at) < 6*time.Second {
		t.Errorf("deployed %s, pushed %s ago", pinned, time.Since(at))
	}
}

func TestGateNotifyOnlyAnnouncesEachUpdateOnce(t *testing.T) {
	w := cluster.World(t)
	app := w.Create(gated("skeg.dev/notify-only=true"), harness.Good)
	skeg := w.Start()
	app.Push("1.1.0", "new", harness.Good)
	expectMention(t, app.AwaitNotice("Waiting").Message, "1.1.0")
	app.AwaitDelivered()
	skeg.Restart()
	expectUntouched(w, app, ":1.0.0", 1)
	expectEqual(t, "notices", len(w.Sink.Notices()), 1)

	app.Push("1.2.0", "newer", harness.Good)
	app.AwaitUpdate(2, v1alpha1.PhasePending, "NotifyOnly")
	app.AwaitDelivered()
	expectUntouched(w, app, ":1.0.0", 2)
	expectEqual(t, "notices", len(w.Sink.Notices()), 2)
}

func TestGatesCombineAndEachSaysWhyInTurn(t *testing.T) {
	w := cluster.World(t)
	closed, _ := closedWindow()
	app := w.Create(gated("skeg.dev/paused=true", "skeg.dev/approvals=1", "skeg.dev/min-age=7d", closed), harness.Good)
	skeg := w.Start()
	digest := app.Push("1.1.0", "new", harness.Good)
	u := app.AwaitUpdate(1, v1alpha1.PhasePending, "Paused")

	for _, step := range []struct {
		open func()
		next string
	}{
		{func() { changeSetting(w, "skeg.dev/paused=false") }, "AwaitingApproval"},
		{func() { castVote(w, "alice", u, v1alpha1.DecisionApprove, digest) }, "TooYoung"},
		{func() { changeSetting(w, "skeg.dev/min-age=1s") }, "WindowClosed"},
	} {
		step.open()
		app.AwaitUpdate(1, v1alpha1.PhasePending, step.next)
		expectEqual(t, "image while "+step.next, app.SpecImage(), app.Image+":1.0.0")
		skeg.Restart()
	}

	changeSetting(w, openWindow())
	app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	expectEqual(t, "image", app.SpecImage(), app.Image+":1.1.0@"+digest)
}
