package record

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
)

type edit = func(*v1alpha1.ImageUpdate)

// update is a record for the container "app". It has reached the workload, if its phase allows.
func update(phase v1alpha1.Phase, edits ...edit) *v1alpha1.ImageUpdate {
	u := &v1alpha1.ImageUpdate{
		Spec:   v1alpha1.ImageUpdateSpec{Containers: []v1alpha1.ContainerUpdate{{Name: "app", To: v1alpha1.Image{Digest: "sha256:b"}}}},
		Status: v1alpha1.ImageUpdateStatus{Phase: phase},
	}
	if phase != v1alpha1.PhasePending && phase != v1alpha1.PhaseRejected && phase != v1alpha1.PhaseExpired {
		u.Status.Rollout = &v1alpha1.Rollout{Generation: 1}
	}
	for _, edit := range edits {
		edit(u)
	}
	return u
}

func succeeded(edits ...edit) *v1alpha1.ImageUpdate { return update(v1alpha1.PhaseSucceeded, edits...) }
func failed(edits ...edit) *v1alpha1.ImageUpdate    { return update(v1alpha1.PhaseFailed, edits...) }

func asked(action v1alpha1.Action) edit {
	return func(u *v1alpha1.ImageUpdate) {
		u.Spec.Requests = append(u.Spec.Requests, v1alpha1.Request{Action: action})
	}
}

func overridden(o v1alpha1.Override) edit {
	return func(u *v1alpha1.ImageUpdate) { u.Status.Override = &o }
}

func retried(u *v1alpha1.ImageUpdate)       { asked(v1alpha1.ActionRetry)(u) }
func rollback(u *v1alpha1.ImageUpdate)      { u.Spec.RollbackOf = "earlier" }
func ofProxy(u *v1alpha1.ImageUpdate)       { u.Spec.Containers[0].Name = "proxy" }
func unwritten(u *v1alpha1.ImageUpdate)     { u.Status.Rollout.Generation = 0 }
func completedLate(u *v1alpha1.ImageUpdate) { u.Status.CompletedLateAt = &metav1.Time{} }

// historyOf names the records 1, 2, 3 and so on, and hands them over backwards.
func historyOf(records ...*v1alpha1.ImageUpdate) History {
	for i, u := range records {
		u.Name, u.Spec.Sequence = strconv.Itoa(i+1), int64(i+1)
		if u.Status.Rollout != nil && u.Status.Rollout.Order == 0 {
			u.Status.Rollout.Order = u.Spec.Sequence
		}
	}
	slices.Reverse(records)
	return newHistory(records)
}

func expectNames(t *testing.T, what, want string, records ...*v1alpha1.ImageUpdate) {
	t.Helper()
	var names []string
	for _, u := range records {
		if u != nil {
			names = append(names, u.Name)
		}
	}
	if got := strings.Join(names, " "); got != want {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func TestWhichRecordsAreGoodBadAndBlocking(t *testing.T) {
	takenBack := asked(v1alpha1.ActionRollback)
	for name, c := range map[string]struct {
		record            *v1alpha1.ImageUpdate
		good, bad, blocks bool
	}{
		"pending":            {record: update(v1alpha1.PhasePending)},
		"rolling":            {record: update(v1alpha1.PhaseRolling)},
		"superseded":         {record: update(v1alpha1.PhaseSuperseded)},
		"succeeded":          {record: succeeded(), good: true},
		"applied":            {record: update(v1alpha1.PhaseApplied), good: true},
		"failed":             {record: failed(), bad: true, blocks: true},
		"timed out":          {record: update(v1alpha1.PhaseTimedOut), bad: true, blocks: true},
		"completed late":     {record: update(v1alpha1.PhaseTimedOut, completedLate), good: true},
		"rejected":           {record: update(v1alpha1.PhaseRejected), blocks: true},
		"expired":            {record: update(v1alpha1.PhaseExpired), blocks: true},
		"retried":            {record: failed(retried)},
		"failed rollback":    {record: failed(rollback)},
		"taken back":         {record: succeeded(retried, takenBack), bad: true, blocks: true},
		"taken back, let go": {record: succeeded(takenBack, retried), good: true},
		"reverted":           {record: succeeded(overridden(v1alpha1.Override{Reverted: true})), good: true, blocks: true},
		"to be reapplied":    {record: succeeded(overridden(v1alpha1.Override{Reverted: true, Reapply: true})), good: true},
		"moved on by others": {record: succeeded(overridden(v1alpha1.Override{})), good: true},
	} {
		if good, bad, blocks := Good(c.record), Bad(c.record), Blocks(c.record); good != c.good || bad != c.bad || blocks != c.blocks {
			t.Errorf("%s: good %t, bad %t, blocks %t; want %t, %t, %t", name, good, bad, blocks, c.good, c.bad, c.blocks)
		}
	}
}

func TestTheLatestRecordIsTheLastToReachTheWorkload(t *testing.T) {
	heldLong := func(u *v1alpha1.ImageUpdate) { u.Status.Rollout.Order = 7 }
	h := historyOf(succeeded(), update(v1alpha1.PhaseRolling, heldLong), succeeded(ofProxy),
		update(v1alpha1.PhasePending), update(v1alpha1.PhaseRolling, unwritten))
	proxy, _ := h.LatestFor("proxy")
	none, change := h.LatestFor("stranger")

	expectNames(t, "latest", "2", h.Latest())
	expectNames(t, "rolling", "2", h.Rolling())
	expectNames(t, "waiting", "4 5", h.Waiting()...)
	expectNames(t, "latest for proxy", "3", proxy)
	expectNames(t, "rolling, once it has ended", "", historyOf(succeeded()).Rolling())
	if none != nil || change != nil || h.NextOrder() != 8 {
		t.Errorf("a stranger has %v and %v; the next order is %d, want 8", none, change, h.NextOrder())
	}
}

func TestANewVersionOfARecordLeavesTheSharedHistoryAlone(t *testing.T) {
	h := historyOf(update(v1alpha1.PhaseRolling), update(v1alpha1.PhasePending))
	done := h[0].DeepCopy()
	done.Status.Phase = v1alpha1.PhaseSucceeded

	expectNames(t, "all", "1 2", h.With(done)...)
	expectNames(t, "open after", "2", h.With(done).Where(Open)...)
	expectNames(t, "open before", "1 2", h.Where(Open)...)
}

func TestARetryReopensAnImageUntilItIsTriedAgain(t *testing.T) {
	for name, c := range map[string]struct {
		history History
		want    string
	}{
		"not asked":        {historyOf(failed()), ""},
		"past a rollback":  {historyOf(failed(retried), succeeded(rollback)), "1"},
		"while it waits":   {historyOf(failed(retried), update(v1alpha1.PhasePending)), "1"},
		"once it rolls":    {historyOf(failed(retried), update(v1alpha1.PhaseRolling)), ""},
		"other containers": {historyOf(failed(retried), succeeded(ofProxy)), "1"},
		"reapply":          {historyOf(succeeded(overridden(v1alpha1.Override{Reverted: true, Reapply: true}))), "1"},
	} {
		expectNames(t, name, c.want, c.history.Reopened("app"))
	}
}

func TestPruningKeepsTheLastTenAndWhatStillMatters(t *testing.T) {
	undelivered := func(u *v1alpha1.ImageUpdate) { u.Status.Notices = []v1alpha1.Notice{{Undelivered: []string{"slack"}}} }
	beforeTen := func(phase v1alpha1.Phase, records ...*v1alpha1.ImageUpdate) History {
		for range 10 {
			records = append(records, update(phase))
		}
		return historyOf(records...)
	}
	good, neither := v1alpha1.PhaseSucceeded, v1alpha1.PhaseSuperseded
	for name, c := range map[string]struct {
		history History
		want    string
	}{
		"ten":                    {beforeTen(good), ""},
		"twelve":                 {beforeTen(good, succeeded(), succeeded()), "1 2"},
		"open":                   {beforeTen(good, update(v1alpha1.PhasePending), succeeded()), "2"},
		"notice undelivered":     {beforeTen(good, succeeded(undelivered), succeeded()), "2"},
		"a container's last":     {beforeTen(good, succeeded(ofProxy), succeeded(ofProxy)), "1"},
		"still blocks":           {beforeTen(neither, failed(), succeeded(rollback)), "2"},
		"block lifted":           {beforeTen(neither, failed(retried)), "1"},
		"a later image did well": {beforeTen(good, failed()), "1"},
	} {
		expectNames(t, name, c.want, c.history.Surplus()...)
	}
}

func TestAVoteCountsOnlyForTheDigestsThatItNames(t *testing.T) {
	u := update(v1alpha1.PhasePending)
	u.Spec.Votes = []v1alpha1.Vote{
		{By: "for", Decision: v1alpha1.DecisionApprove, Digests: []string{"sha256:b"}},
		{By: "against", Decision: v1alpha1.DecisionReject, Digests: []string{"sha256:b"}},
		{By: "earlier", Decision: v1alpha1.DecisionApprove, Digests: []string{"sha256:a"}},
		{By: "blank", Decision: v1alpha1.DecisionApprove},
	}
	if got := Voters(u, v1alpha1.DecisionApprove); !slices.Equal(got, []string{"for"}) {
		t.Errorf("approved by %q", got)
	}
}
