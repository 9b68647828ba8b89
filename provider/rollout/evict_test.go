package rollout

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
)

type evictionCases map[string]struct {
	scene scenario
	want  string
}

func checkEvictions(t *testing.T, cases evictionCases) {
	t.Helper()
	for name, c := range cases {
		if got := evictions(c.scene.judge()); got != c.want {
			t.Errorf("%s: evicts %q, want %q", name, got, c.want)
		}
	}
}

func TestEvictionsKeepWithinTheBudget(t *testing.T) {
	with := func(third Pod) scenario { return deployment(3, oldPod("a"), oldPod("b"), third) }
	allOld := with(oldPod("c"))
	checkEvictions(t, evictionCases{
		"one":                     {allOld, "a"},
		"two":                     {allOld.with(maxUnavailable(2)), "a b"},
		"none":                    {allOld.with(maxUnavailable(0)), ""},
		"one at least, if chosen": {allOld.with(maxUnavailable(0), terminate), "a"},
		"replacement available":   {with(newPod("c")), "a"},
		"replacement unready":     {with(newPod("c", unready)), ""},
		"within minReady":         {with(newPod("c")).with(minReady(time.Minute)), ""},
		"no probe, under 3s":      {with(newPod("c", unprobed)), ""},
		"terminating counts":      {with(oldPod("c", terminating)), ""},
		"missing counts":          {deployment(3, oldPod("a"), oldPod("b")), ""},
		"surplus makes no room":   {deployment(2, oldPod("a"), oldPod("b"), oldPod("c"), oldPod("d")), "a"},
		"no image yet is not old": {with(oldPod("c", creating)), ""},
		"unready old goes first":  {with(oldPod("c", unready)).with(maxUnavailable(2)), "c a"},
		"and uses up the budget":  {with(oldPod("c", unready)), "c"},
		"a fix for an outage":     {deployment(2, oldPod("a", crashing(9)), oldPod("b", crashing(9))).with(maxUnavailable(0)), "a"},
		"spared for a bad image":  {deployment(3, oldPod("a"), oldPod("b", unready), newPod("c", crashing(1))), ""},
		"controller at work":      {with(oldPod("c", outdated)), ""},
		"digest not compared":     {with(newPod("c", runs(unknownDigest))), ""},
		"paused":                  {with(oldPod("c", unready)).with(paused), ""},
		"withheld":                {with(oldPod("c", unready)).with(withheld), ""},
		"generation unobserved":   {allOld.with(func(s *scenario) { s.Generation++ }), ""},
	})
}

func TestUnreadyOldPodsAreEvictedOnlyAsNewPodsBecomeAvailable(t *testing.T) {
	brieflyUnready := func(name string) Pod { return oldPod(name, unreadySince(3)) }
	broken := func(name string) Pod { return oldPod(name, crashing(9)) }
	editedSince := func(s *scenario) {
		for i := range s.pods {
			outdated(&s.pods[i])
		}
	}
	reportsItsPlatform := func(s *scenario) {
		editedSince(s)
		replacement := &s.pods[len(s.pods)-1]
		runs("sha256:" + strings.Repeat("7", 64))(replacement)
		sighting, _ := replacement.Sighting(s.goal.Targets[0].Container)
		s.goal.Targets[0].Same = append(s.goal.Targets[0].Same, sighting)
	}
	checkEvictions(t, evictionCases{
		"the same, by another digest":   {statefulSet(3, brieflyUnready("0"), oldPod("1"), newPod("2", unready)).with(reportsItsPlatform), ""},
		"a new pod is unready":          {deployment(3, brieflyUnready("a"), brieflyUnready("b"), newPod("c", unready)), ""},
		"an edit has outdated it":       {statefulSet(3, brieflyUnready("0"), oldPod("1"), newPod("2", unready)).with(editedSince), ""},
		"a new pod cannot pull":         {deployment(3, brieflyUnready("a"), brieflyUnready("b"), newPod("c", waiting("ErrImagePull", ""))), ""},
		"a new pod, and room to spare":  {deployment(3, oldPod("a"), oldPod("b"), newPod("c", unready)).with(maxUnavailable(3)), ""},
		"no new pod yet":                {deployment(3, brieflyUnready("a"), brieflyUnready("b"), brieflyUnready("c")).with(maxUnavailable(3)), "a"},
		"it is not created yet":         {deployment(3, brieflyUnready("a"), brieflyUnready("b"), oldPod("c", terminating)).with(maxUnavailable(3)), ""},
		"the longest unready first":     {deployment(2, brieflyUnready("a"), oldPod("b", unreadySince(-60))), "b"},
		"a crashing one before that":    {deployment(2, oldPod("a", unreadySince(-60)), oldPod("b", crashing(1), unreadySince(3))), "b"},
		"then within the budget":        {deployment(4, brieflyUnready("a"), brieflyUnready("b"), brieflyUnready("c"), newPod("d")).with(maxUnavailable(2)), "a b"},
		"or all that crash":             {deployment(4, broken("a"), broken("b"), broken("c"), newPod("d")), "a b c"},
		"none without a budget":         {deployment(2, brieflyUnready("a"), brieflyUnready("b")).with(maxUnavailable(0)), ""},
		"the lowest ordinal first":      {statefulSet(3, broken("0"), broken("1"), broken("2")), "0"},
		"it holds up the higher ones":   {statefulSet(3, broken("0")), "0"},
		"so does a long unready one":    {statefulSet(3, oldPod("0", unreadySince(-60))), "0"},
		"a crashing one before a blip":  {statefulSet(3, brieflyUnready("0"), brieflyUnready("1"), broken("2")), "2"},
		"beside a pod with no node":     {deployment(3, broken("a"), broken("b"), oldPod("c", unschedulable)), "a"},
		"which then took its place":     {deployment(3, broken("a"), newPod("b", unschedulable), oldPod("c", runs(newDigest))), "a"},
		"but not if no room came of it": {deployment(3, broken("a"), newPod("b", unschedulable), oldPod("c", unschedulable)), ""},
		"nor one that served until now": {deployment(3, oldPod("a", crashing(1), unreadySince(3)), newPod("b", unschedulable), newPod("c")), ""},
		"nor in a blip":                 {deployment(3, brieflyUnready("a"), brieflyUnready("b"), oldPod("c", unschedulable)), ""},
		"but a blip will pass":          {statefulSet(3, brieflyUnready("0"), brieflyUnready("1")), ""},
		"as will one from just before":  {statefulSet(2, oldPod("0", unreadySince(-2))), ""},
	})
}

func TestTheCauseNamesWhatKeepsAFixFromAWorkloadThatIsDown(t *testing.T) {
	checkVerdicts(t, map[string]verdictCase{
		"a quorum":        {statefulSet(2, newPod("0", unready), oldPod("1", crashing(9))), Rolling, ReasonPodNotReady, "keeps 1 old pod that cannot run"},
		"a lower ordinal": {statefulSet(3, oldPod("0"), oldPod("1", unreadySince(3))), Rolling, ReasonPodNotReady, "1 container app: running, but not ready; it runs the old image"},
	})
}

func TestAStatefulSetGoesFromTheHighestOrdinalDownToThePartition(t *testing.T) {
	allOld := statefulSet(3, oldPod("0"), oldPod("1"), oldPod("2"))
	patched := statefulSet(2, oldPod("0", outdated), oldPod("1", outdated))
	justReady := func(p *Pod) { p.ReadySince = at(4) }
	checkEvictions(t, evictionCases{
		"highest":                {allOld, "2"},
		"next":                   {statefulSet(3, oldPod("0"), oldPod("1"), newPod("2")), "1"},
		"partition":              {allOld.with(maxUnavailable(3), partition(1)), "2 1"},
		"below it, unready":      {statefulSet(2, oldPod("0", unready), oldPod("1")).with(partition(1)), ""},
		"being scaled away":      {statefulSet(1, oldPod("0"), oldPod("7", ordinal(7))), "0"},
		"lower waits its turn":   {statefulSet(2, oldPod("0"), oldPod("1", justReady)).with(maxUnavailable(2), minReady(time.Minute)), ""},
		"left to its controller": {patched, ""},
		"stuck after a revert":   {statefulSet(2, oldPod("0", runs(newDigest)), oldPod("1", outdated, crashing(3))), "1"},
		"not onto a stalled one": {statefulSet(2, oldPod("0", outdated, unready), newPod("1", unready)), ""},
		"recreated as it was":    {statefulSet(2, newPod("0", outdated, unready), oldPod("1", outdated)), ""},
		"OnDelete":               {patched.with(onDelete), ""},
		"OnDelete, unready":      {statefulSet(1, oldPod("0", outdated, unready)).with(onDelete), ""},
		"OnDelete, terminate":    {patched.with(onDelete, terminate), "1"},
	})
}

func TestAStaleReplacementAloneIsRetriedAfterADoublingDelay(t *testing.T) {
	stale := deployment(3, oldPod("a"), oldPod("b"), newPod("c", runs(oldDigest))).with(maxUnavailable(3))
	for retries, due := range map[int32]int{0: 11, 1: 21, 2: 41, 3: 81} {
		early, onTime := stale.with(retried(retries), after(due-1)).judge(), stale.with(retried(retries), after(due)).judge()
		if evictions(early) != "" || early.Retry || !early.Recheck.Equal(at(due)) {
			t.Errorf("retry %d, a second early: evicts %q and looks again at %v", retries, evictions(early), early.Recheck)
		}
		if evictions(onTime) != "c" || !onTime.Retry {
			t.Errorf("retry %d: evicts %q (retry: %t), want c", retries, evictions(onTime), onTime.Retry)
		}
	}
	checkEvictions(t, evictionCases{
		"the delay cannot overflow":   {stale.with(retried(1000), after(500)), ""},
		"while the retry is open":     {deployment(3, oldPod("a"), oldPod("b"), newPod("c", creating)).with(maxUnavailable(3), retried(1)), ""},
		"once it has worked":          {deployment(3, oldPod("a"), oldPod("b"), newPod("c")).with(maxUnavailable(3), retried(1)), "a b"},
		"it holds up a restart":       {deployment(1, oldPod("a", outdated), newPod("b", unready, runs(oldDigest))).with(maxUnavailable(0), after(60)), "b"},
		"it holds up higher ordinals": {statefulSet(3, newPod("0"), newPod("1", runs(oldDigest), unreadySince(2))).with(after(60)), "1"},
		"not beyond the budget":       {deployment(3, oldPod("a"), newPod("c", runs(oldDigest))).with(after(60)), ""},
	})
}

func TestAWorkloadWithNoEvictionBudgetIsRestartedInstead(t *testing.T) {
	for name, c := range map[string]struct {
		scenario scenario
		want     bool
	}{
		"stale":                      {deployment(1, newPod("a", runs(oldDigest))), true},
		"scaled down to one old pod": {deployment(1, oldPod("a")), true},
		"its pods are all unready":   {deployment(2, oldPod("a", unready), oldPod("b", unready)), true},
		"a restart is under way":     {deployment(1, oldPod("a", outdated), newPod("b", unready)), false},
		"stale beside a good pod":    {deployment(2, newPod("a", runs(oldDigest)), newPod("b")), true},
		"but only once":              {deployment(2, newPod("a", runs(oldDigest)), newPod("b")).with(retried(1), func(s *scenario) { s.progress.MostAvailable = 1 }), false},
	} {
		if got := c.scenario.with(maxUnavailable(0), after(60)).judge(); got.Retry != c.want || evictions(got) != "" {
			t.Errorf("%s: restart %t and evicts %q, want restart %t alone", name, got.Retry, evictions(got), c.want)
		}
	}
}

func randomScenario(random *rand.Rand) scenario {
	edits := []podEdit{unready, creating, outdated, terminating, evicted, crashing(1), runs(oldDigest), runs(unknownDigest)}
	pods := make([]Pod, random.IntN(7))
	for i := range pods {
		pods[i] = []func(string, ...podEdit) Pod{oldPod, newPod}[random.IntN(2)](strconv.Itoa(i))
		if random.IntN(3) == 0 {
			edits[random.IntN(len(edits))](&pods[i])
		}
	}
	return deployment(1+random.Int32N(5), pods...).with(maxUnavailable(random.Int32N(3)), retried(random.Int32N(2)), after(5+random.IntN(30)))
}

func TestNoStateLeadsToAFalseSuccessOrAnEvictionBeyondTheBudget(t *testing.T) {
	for seed := range uint64(5000) {
		s := randomScenario(rand.New(rand.NewPCG(seed, 0)))
		outcome := s.judge()
		var ready, good, lost int32
		for _, pod := range s.pods {
			if pod.Ready() {
				ready++
			}
			if pod.Ready() && pod.Current && pod.Containers[0].ImageID == "example.com/web@"+newDigest {
				good++
			}
		}
		for _, pod := range outcome.Evict {
			if pod.Containers[0].ImageID != "example.com/web@"+oldDigest || !pod.Live() {
				t.Fatalf("seed %d: evicts %+v, which is no live old pod", seed, pod)
			}
			if pod.Ready() {
				lost++
			}
		}
		if outcome.Verdict == Succeeded && (good < s.Replicas || good < ready) {
			t.Fatalf("seed %d: success with %d good pods of %d ready and %d wanted", seed, good, ready, s.Replicas)
		}
		if lost > 0 && ready-lost < s.Replicas-s.MaxUnavailable {
			t.Fatalf("seed %d: evicts %d of %d ready pods, with %d wanted and a budget of %d", seed, lost, ready, s.Replicas, s.MaxUnavailable)
		}
	}
}
