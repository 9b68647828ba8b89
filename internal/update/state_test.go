package update_test

import (
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/update"
)

const (
	pending   = v1alpha1.PhasePending
	rolling   = v1alpha1.PhaseRolling
	succeeded = v1alpha1.PhaseSucceeded
	failure   = v1alpha1.PhaseFailed
)

// past is a record for a table, of an update from 1 to 2.
type past struct {
	phase v1alpha1.Phase
	edits []edit
}

func was(phase v1alpha1.Phase, edits ...edit) past { return past{phase, edits} }

func withHistory(t *testing.T, records ...past) *fixture {
	f := newFixture(t, "app:2", "policy=major")
	for _, record := range records {
		f.addRecord("app:1@a", "app:2@b", record.phase, record.edits...)
	}
	return f
}

func ofProxy(u *v1alpha1.ImageUpdate) { u.Spec.Containers[0].Name = "proxy" }

func TestTheHealthOfAChangeAndWhetherItBlocks(t *testing.T) {
	takenBack := requested(v1alpha1.ActionRollback)
	for name, c := range map[string]struct {
		record past
		health update.Health
		blocks bool
	}{
		"pending":             {was(pending), update.Unverified, false},
		"rolling":             {was(rolling), update.Unverified, false},
		"superseded":          {was(v1alpha1.PhaseSuperseded), update.Unverified, false},
		"succeeded":           {was(succeeded), update.Ready, false},
		"applied":             {was(v1alpha1.PhaseApplied), update.Unverified, false},
		"failed":              {was(failure), update.Failed, true},
		"timed out":           {was(v1alpha1.PhaseTimedOut), update.Failed, true},
		"completed late":      {was(v1alpha1.PhaseTimedOut, completedLate), update.Ready, false},
		"rejected":            {was(v1alpha1.PhaseRejected), update.Unverified, true},
		"expired":             {was(v1alpha1.PhaseExpired), update.Unverified, true},
		"retried":             {was(failure, retried), update.Unverified, false},
		"failed rollback":     {was(failure, rollbackOf("0")), update.Failed, false},
		"rolled back":         {was(succeeded, retried, takenBack), update.Failed, true},
		"retried after that":  {was(succeeded, takenBack, retried), update.Ready, false},
		"reverted":            {was(succeeded, overridden(v1alpha1.Override{Reverted: true})), update.Ready, true},
		"to be reapplied":     {was(succeeded, overridden(v1alpha1.Override{Reverted: true, Reapply: true})), update.Ready, false},
		"replaced by someone": {was(succeeded, overridden(v1alpha1.Override{})), update.Ready, false},
	} {
		if got := withHistory(t, c.record).fold().Images[0].Changes[0]; got.Health != c.health || got.Blocked != c.blocks {
			t.Errorf("%s: it is %s, and blocked is %t; want %s and %t", name, got.Health, got.Blocked, c.health, c.blocks)
		}
	}
}

func TestTheLastChangeIsTheLastToReachTheTemplate(t *testing.T) {
	heldLong := func(u *v1alpha1.ImageUpdate) { u.Status.Rollout.Order = 7 }
	f := withHistory(t, was(rolling, heldLong), was(succeeded), was(succeeded, ofProxy), was(pending), was(rolling, undelivered))

	state := f.fold()

	if img := state.Images[0]; state.Latest.Name != "1" || img.Current.Update.Name != "1" || len(state.Pending()) != 2 {
		t.Errorf("the latest is %s, the current is %s, and %d are pending", state.Latest.Name, img.Current.Update.Name, len(state.Pending()))
	}
}

func TestANewVersionOfARecordLeavesTheSharedHistoryAlone(t *testing.T) {
	history := withHistory(t, was(rolling), was(pending)).history
	done := history[0].DeepCopy()
	done.Status.Phase = succeeded

	if next := history.With(done); len(next) != 2 || next[0] != done || next.IsRolling() || !history.IsRolling() {
		t.Errorf("got %v from %v", next, history)
	}
}

func TestARetryLastsUntilTheImageIsTriedAgain(t *testing.T) {
	for name, c := range map[string]struct {
		history []past
		want    bool
	}{
		"not asked for":     {[]past{was(failure)}, false},
		"after a rollback":  {[]past{was(failure, retried), was(succeeded, rollbackOf("1"))}, true},
		"while it waits":    {[]past{was(failure, retried), was(pending)}, true},
		"once it rolls":     {[]past{was(failure, retried), was(rolling)}, false},
		"once rejected":     {[]past{was(failure, retried), was(v1alpha1.PhaseRejected)}, false},
		"another container": {[]past{was(failure, retried), was(succeeded, ofProxy)}, true},
		"reapply":           {[]past{was(succeeded, overridden(v1alpha1.Override{Reverted: true, Reapply: true}))}, true},
	} {
		if got := withHistory(t, c.history...).fold().Images[0].Retry != nil; got != c.want {
			t.Errorf("%s: a retry is due: %t, want %t", name, got, c.want)
		}
	}
}

func TestPruningKeepsTheLastTenAndWhatStillMatters(t *testing.T) {
	unsent := func(u *v1alpha1.ImageUpdate) { u.Status.Notices = []v1alpha1.Notice{{Undelivered: []string{"slack"}}} }
	good, neither := was(succeeded), was(v1alpha1.PhaseSuperseded)
	for name, c := range map[string]struct {
		first   []past
		lastTen past
		want    string
	}{
		"ten":                    {nil, good, ""},
		"twelve":                 {[]past{good, good}, good, "1 2"},
		"open":                   {[]past{was(pending), good}, good, "2"},
		"notice not delivered":   {[]past{was(succeeded, unsent), good}, good, "2"},
		"a container's last":     {[]past{was(succeeded, ofProxy), was(succeeded, ofProxy)}, good, "1"},
		"still blocks":           {[]past{was(failure), was(succeeded, rollbackOf("1"))}, neither, "2"},
		"block lifted":           {[]past{was(failure, retried)}, neither, "1"},
		"a later image did well": {[]past{was(failure)}, good, "1"},
	} {
		var names []string
		for _, record := range withHistory(t, append(c.first, slices.Repeat([]past{c.lastTen}, 10)...)...).plan().Prune {
			names = append(names, record.Name)
		}
		if got := strings.Join(names, " "); got != c.want {
			t.Errorf("%s: it prunes %q, want %q", name, got, c.want)
		}
	}
}

func TestAVoteCountsOnlyForTheDigestsThatItNames(t *testing.T) {
	record := withHistory(t, was(pending)).history[0]
	record.Spec.Votes = []v1alpha1.Vote{
		{By: "for", Decision: v1alpha1.DecisionApprove, Digests: []string{digest("b")}},
		{By: "against", Decision: v1alpha1.DecisionReject, Digests: []string{digest("b")}},
		{By: "earlier", Decision: v1alpha1.DecisionApprove, Digests: []string{digest("a")}},
		{By: "blank", Decision: v1alpha1.DecisionApprove},
	}
	if got := update.ReadUpdate(record).Voters(v1alpha1.DecisionApprove); !slices.Equal(got, []string{"for"}) {
		t.Errorf("approved by %q", got)
	}
}

func TestTwoProcessesNameTheNextRecordAlike(t *testing.T) {
	first, second, namesake := found(t), found(t), found(t)
	second.wait(time.Hour)
	namesake.UID = "workload-2"

	record := first.plan().Records[0]

	if other := second.plan().Records[0]; other.Name != record.Name || namesake.plan().Records[0].Name == record.Name {
		t.Errorf("got %s and %s, and want another name for another workload", record.Name, other.Name)
	}
	if owner := record.OwnerReferences[0]; owner.UID != first.UID || owner.APIVersion != "apps/v1" || record.Namespace != "shop" {
		t.Errorf("it is in %q and owned by %+v", record.Namespace, owner)
	}
}

func TestTheLongestWorkloadNamesGiveValidRecords(t *testing.T) {
	for _, name := range []string{"a", strings.Repeat("a", 63), strings.Repeat("a", 253), strings.Repeat("a.", 126) + "a"} {
		f := found(t)
		f.Key.Name = name
		record := f.plan().Records[0]
		if faults := validation.NameIsDNSSubdomain(record.Name, false); len(faults) > 0 || len(metavalidation.ValidateLabels(record.Labels, nil)) > 0 {
			t.Errorf("name %q with labels %v is invalid: %v", record.Name, record.Labels, faults)
		}
	}
}

func TestARestartIsNeverRepeatedEvenIfTheRecordsWereDeleted(t *testing.T) {
	f := newFixture(t, "app:main", "policy=digest strategy=restart")
	f.push("main", "b")
	first := f.plan().Actions[0].Write.RestartFor
	for _, f.RestartedFor = range []string{first, first + "/2"} {
		if next := f.plan().Actions[0].Write.RestartFor; next == "" || next == first {
			t.Errorf("the template has %q, and the next restart writes %q", f.RestartedFor, next)
		}
	}
}

func TestARecordsMessageIsShortPlainText(t *testing.T) {
	f := delivering(t)
	f.answer(f.history[0].Name, update.Delivery{State: update.DeliveryFailed, Refused: true, Err: "denied\r\n\x1b[2J" + strings.Repeat("x", 5000)})
	f.reconcile()

	status := f.history[0].Status
	if !strings.HasPrefix(status.Message, "denied") || len(status.Message) > 1100 || strings.ContainsAny(status.Message, "\r\n\x1b") {
		t.Errorf("the message is %q", status.Message)
	}
	if want := (v1alpha1.Summary{Workload: "deployment/web", From: "1.0.0", To: "1.1.0", Ready: "0/2"}); status.Summary != want {
		t.Errorf("got %+v, want %+v", status.Summary, want)
	}
}

func TestARecordOfTheFirstReleaseIsReadWhole(t *testing.T) {
	text, err := os.ReadFile("../store/testdata/v1alpha1.json")
	if err != nil {
		t.Fatal(err)
	}
	var record v1alpha1.ImageUpdate
	if err := json.Unmarshal(text, &record); err != nil {
		t.Fatal(err)
	}

	u := update.ReadUpdate(&record)

	c, progress := u.Changes[0], u.Progress()
	if u.Stage != update.Done || !u.Delivered() || !u.IsRollback() || !u.EndedWell() || !c.Reverted() || c.RolloutFailed || !c.TemporaryPin {
		t.Errorf("the update is %s, and its change is %+v", u.Stage, c)
	}
	if !progress.ClockStopped || progress.StaleRetries != 1 || progress.MostAvailable != 2 || progress.NewestPodAtStart.IsZero() {
		t.Errorf("the progress is %+v", progress)
	}
	if voters := u.Voters(v1alpha1.DecisionApprove); len(voters) != 1 || !update.HasUndeliveredNotices(&record) {
		t.Errorf("it has the approvers %q and the notices %+v", voters, record.Status.Notices)
	}
}

// The first release added the unfinished changes of other containers to a record as it began.
func TestApproversOfTheFirstReleaseCountAlthoughTheirRecordTookOnAnotherContainer(t *testing.T) {
	f := withHistory(t, was(rolling))
	record := f.history[0]
	f.vote(record, v1alpha1.DecisionApprove)
	record.Spec.Containers = append(record.Spec.Containers, v1alpha1.ContainerUpdate{Name: "side"})

	if got := update.ReadUpdate(record).Voters(v1alpha1.DecisionApprove); len(got) != 1 {
		t.Errorf("approved by %q", got)
	}
	if record.Status = (v1alpha1.ImageUpdateStatus{Phase: pending}); update.ReadUpdate(record).Voters(v1alpha1.DecisionApprove) != nil {
		t.Error("a vote for one container counts for a pending update of two")
	}
}

func TestAnAnnotationThatCannotBeParsedCountsAsNone(t *testing.T) {
	f := withHistory(t, was(failure, func(u *v1alpha1.ImageUpdate) {
		metav1.SetMetaDataAnnotation(&u.ObjectMeta, "skeg.dev/changes", `{"app":{"verified":true,"phase":7}}`)
	}))
	if c := f.fold().Images[0].Current; c.Health != update.Failed {
		t.Errorf("the change is %s", c.Health)
	}
}

func TestACompactQueryExpandsToTheSameQuery(t *testing.T) {
	idle, blocked := afterTwoUpdates(t, "allow-tags=1.*"), afterTwoUpdates(t, "")
	blocked.block("app:1.3.0")
	for _, f := range []*fixture{idle, blocked, movedTag(t, "app:latest", "approvals=1")} {
		if query := f.query(); !reflect.DeepEqual(f.fold().Compact(query).Expand(), query) {
			t.Errorf("got %+v, want %+v", f.fold().Compact(query).Expand(), query)
		}
	}
}
