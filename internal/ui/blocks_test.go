package ui

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

// addRecord stores the record that build makes from the workload's state.
func (f *fixture) addRecord(w *kubernetes.Workload, build func(*update.State) (*v1alpha1.ImageUpdate, error)) *v1alpha1.ImageUpdate {
	f.t.Helper()
	state, _ := f.getWorkload(w.Key)
	record, err := build(state.State)
	if err != nil {
		f.t.Fatal(err)
	}
	record.CreationTimestamp = metav1.Now()
	f.histories[w.Key] = f.histories[w.Key].With(record)
	f.Changed(w.Key)
	return record
}

func (f *fixture) addBlock(w *kubernetes.Workload, tag string) *v1alpha1.ImageUpdate {
	return f.addRecord(w, func(s *update.State) (*v1alpha1.ImageUpdate, error) {
		return s.NewBlock(update.BlockRequest{Image: w.Containers[0].Image.With(tag, "")}, "on-call", time.Now())
	})
}

func (f *fixture) addRollbackTo(w *kubernetes.Workload, tag string) *v1alpha1.ImageUpdate {
	return f.addRecord(w, func(s *update.State) (*v1alpha1.ImageUpdate, error) {
		choice := update.RollbackChoice{Container: "app", To: update.Version{Tag: tag, Digest: oldDigest}}
		return s.NewRollbackTo([]update.RollbackChoice{choice}, "on-call", time.Now())
	})
}

func (f *fixture) blocks() []string {
	return mapSlice(get[workloadPage](f, webPath).Blocks, func(b blockView) string {
		return fmt.Sprintf("%s lower=%t inForce=%t %v: %s", b.Images[0].Version, b.Images[0].CoversLowerTags, b.InForce, b.Actions, b.Cause)
	})
}

func TestEveryBlockIsListedAndCanBeLiftedAlone(t *testing.T) {
	f := newFixture(t)
	w, writes := f.deploy("web"), f.withRecordServer()
	f.addRollback(w, f.addUpdate(w, "1.1.0", v1alpha1.PhaseFailed, "ContainerCrashing"))
	lifted, plain := f.addBlock(w, "1.4.0"), f.addBlock(w, "1.5.0")
	lifted.Spec.Requests = []v1alpha1.Request{{Action: v1alpha1.ActionRetry, By: "release-manager"}}

	expectEqual(t, "blocks", f.blocks(), []string{
		"1.5.0 lower=false inForce=true [unblock]: on-call has blocked it",
		"1.4.0 lower=false inForce=false []: on-call has blocked it",
		"1.1.0 lower=true inForce=true [unblock]: because",
	})
	expectEqual(t, "the row", f.row("blocked 1.5.0").Blocked, []string{"1.1.0", "1.5.0"})
	expectEqual(t, "updates", len(get[workloadPage](f, webPath).Updates), 2)

	seen := fmt.Sprintf(`{"record": %q, "digests": [""]}`, plain.Name)
	for _, kind := range []string{"/approve", "/rollback", "/retry"} {
		expectResponse(t, f.call(http.MethodPost, webPath+kind, seen, asJSON), http.StatusConflict, "has no update")
	}
	expectResponse(t, f.call(http.MethodPost, webPath+"/check/unblock", seen, asJSON), http.StatusOK, plain.Name)
	expectEqual(t, "writes so far", *writes, nil)
	expectResponse(t, f.call(http.MethodPost, webPath+"/unblock", seen, asJSON), http.StatusOK, plain.Name)
	expectEqual(t, "writes", *writes, []string{"PATCH " + plain.Name})
}

func TestAPersonsBlockTakesTheRetryAwayOnlyIfItIsForTheSameImage(t *testing.T) {
	f := newFixture(t)
	w := f.deploy("web")
	failed := f.addUpdate(w, "1.1.0", v1alpha1.PhaseFailed, "ContainerCrashing")
	f.addRollback(w, failed)
	f.addBlock(w, "1.5.0")
	expectEqual(t, "actions beside another block", f.card(failed).Actions, []actionKind{actionRetry})

	same := f.addBlock(w, "1.1.0")

	f.expectRefusal(t, failed, actionRetry, "1.1.0 would stay blocked, since on-call has blocked it")
	blocks := get[workloadPage](f, webPath).Blocks
	expectEqual(t, "each names the other", []string{blocks[0].Images[0].AlsoBlockedBy, blocks[2].Images[0].AlsoBlockedBy},
		[]string{failed.Name, same.Name})
}

func TestABaselineIsNeverShown(t *testing.T) {
	f := newFixture(t)
	baseline := f.addUpdate(f.deploy("web"), "1.0.0", v1alpha1.PhasePending, "")
	baseline.Spec.Trigger = v1alpha1.TriggerBaseline

	page := get[workloadPage](f, webPath)

	expectEqual(t, "updates, blocks and versions", len(page.Updates)+len(page.Blocks)+len(page.Versions), 0)
	f.expectRefusal(t, baseline, actionUnblock, "no longer blocks")
}

func TestARequestForARollbackShowsItsDelayAndItsRefusal(t *testing.T) {
	f := newFixture(t)
	w := f.deploy("web")
	deployed := f.addUpdate(w, "1.1.0", v1alpha1.PhaseSucceeded, "PodsReady")
	request := f.addRollbackTo(w, "1.0.0")
	shownAfter := func(conditions ...metav1.Condition) string {
		request.Status.Conditions = conditions
		f.cache.drop()
		b, o := get[workloadPage](f, webPath).Blocks[0], get[overview](f, "/api/v1/overview")
		return fmt.Sprintf("%s %q inForce=%t %v needs=%d", b.Rollback.State, b.Rollback.Message, b.InForce, b.Actions, o.Counts.Rollbacks)
	}
	refusal := metav1.Condition{Type: "RequestClosed", Reason: "RollbackImpossible", Message: "it is gone"}

	expectEqual(t, "due", shownAfter(), `due "" inForce=true [] needs=0`)
	f.expectRefusal(t, request, actionUnblock, "would cancel")
	f.expectRefusal(t, deployed, actionRollback, "on-call has already asked for a rollback to 1.0.0")
	expectEqual(t, "delayed", shownAfter(metav1.Condition{Type: "RollbackDelayed", Message: "503"}), `delayed "503" inForce=true [] needs=1`)
	expectEqual(t, "refused", shownAfter(refusal), `refused "it is gone" inForce=false [] needs=1`)

	f.addUpdate(w, "1.2.0", v1alpha1.PhaseSucceeded, "PodsReady")
	expectEqual(t, "refused, and then fixed", shownAfter(refusal), `refused "it is gone" inForce=false [] needs=0`)
}

func TestAFreezeIsShownOnceWithWhoWhyAndUntilWhen(t *testing.T) {
	f := newFixture(t)
	until := time.Now().Add(time.Hour).UTC().Truncate(time.Second)
	freeze := func(w *kubernetes.Workload, until time.Time) {
		setNamespace(w, map[string]string{
			"skeg.dev/freeze-until": until.Format(time.RFC3339), "skeg.dev/freeze-by": "on-call", "skeg.dev/freeze-reason": "<b>holidays</b>",
		})
	}
	web, api := f.deploy("web"), f.deploy("api")
	f.addRollback(api, f.addUpdate(api, "1.1.0", v1alpha1.PhaseFailed, "ContainerCrashing"))
	freeze(web, until)
	freeze(api, until)

	want := []freezeView{{policy.Freeze{Until: until, By: "on-call", Reason: "<b>holidays</b>"}, []string{"shop"}}}
	expectEqual(t, "on the overview", get[overview](f, "/api/v1/overview").Freezes, want)
	expectEqual(t, "on the workload's page", get[workloadPage](f, webPath).Freezes, want)
	expectEqual(t, "the rows' own reasons", []string{f.row("frozen web").Why, f.row("frozen api").Why}, []string{"", "because"})
	expectEqual(t, "in a view that has outlived it", freezesOf(f.cache.current().rows, until), []freezeView{})

	freeze(web, time.Now().Add(-time.Minute))
	expectEqual(t, "after its end", get[workloadPage](f, webPath).Freezes, []freezeView{})
}
