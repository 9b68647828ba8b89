package rollout

import (
	"slices"
	"strings"
	"testing"
	"time"

	"skeg.dev/skeg/image"
)

const (
	oldDigest     = "sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	newDigest     = "sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
	aliasDigest   = "sha256:cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc"
	unknownDigest = "sha256:dddddddddddddddddddddddddddddddddddddddddddddddddddddddddddddddd"

	longAgo = -3600
)

// at is a time in seconds after the rollout began.
func at(seconds int) time.Time {
	return time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC).Add(time.Duration(seconds) * time.Second)
}

type podEdit = func(*Pod)

// oldPod has served the old image since long before the rollout, from the present template.
func oldPod(name string, edits ...podEdit) Pod {
	pod := Pod{
		Name: name, UID: "uid-" + name, Created: at(longAgo), ReadySince: at(longAgo), Current: true, Probed: true,
		Containers: []Container{{Name: "app", ImageID: "example.com/web@" + oldDigest, Ready: true}},
	}
	for _, edit := range edits {
		edit(&pod)
	}
	return pod
}

// newPod was created a second into the rollout, and was ready on the target a second later.
func newPod(name string, edits ...podEdit) Pod {
	return oldPod(name, append([]podEdit{runs(newDigest), func(p *Pod) { p.Created, p.ReadySince = at(1), at(2) }}, edits...)...)
}

func runs(digest string) podEdit {
	return func(p *Pod) { p.Containers[0].ImageID = "example.com/web@" + digest }
}

func unready(p *Pod)       { p.ReadySince, p.Containers[0].Ready = time.Time{}, false }
func creating(p *Pod)      { unready(p); p.Containers[0].ImageID = "" }
func outdated(p *Pod)      { p.Current = false }
func terminating(p *Pod)   { p.Terminating = true }
func unprobed(p *Pod)      { p.Probed = false }
func evicted(p *Pod)       { p.Failed, p.Disruption = true, "evicted (Evicted: low on memory)" }
func unschedulable(p *Pod) { creating(p); p.Unschedulable = "0/3 nodes are available" }

func unreadySince(second int) podEdit {
	return func(p *Pod) { unready(p); p.UnreadySince = at(second) }
}

func ordinal(n int32) podEdit { return func(p *Pod) { p.Ordinal = n } }

func waiting(reason, detail string) podEdit {
	return func(p *Pod) { creating(p); p.Containers[0].Trouble = &Trouble{Reason: reason, Detail: detail} }
}

func crashing(restarts int32) podEdit {
	return func(p *Pod) {
		unready(p)
		p.Containers[0].Restarts, p.Containers[0].Trouble = restarts, &Trouble{Reason: "CrashLoopBackOff", Exited: true, ExitCode: 1}
	}
}

// scenario is the input of one judgement.
type scenario struct {
	Workload
	pods     []Pod
	goal     Goal
	progress Progress
	now      time.Time
}

// newScenario is a workload that may spare one pod, five seconds into a rollout of newDigest.
func newScenario(kind Kind, replicas int32, pods ...Pod) scenario {
	return scenario{
		Workload: Workload{Kind: kind, Generation: 2, ObservedGeneration: 2, Replicas: replicas, MaxUnavailable: 1},
		pods:     pods, now: at(5), progress: Begin([]Pod{oldPod("any")}, at(0)),
		goal: Goal{MaxRestarts: 5, Targets: []Target{{
			Container: "app", Digest: image.Digest(newDigest),
			Same: []Sighting{{ImageID: "example.com/web@" + aliasDigest}}, Other: []Sighting{{ImageID: "example.com/web@" + oldDigest}},
		}}},
	}
}

func deployment(replicas int32, pods ...Pod) scenario {
	return newScenario(KindDeployment, replicas, pods...)
}

// statefulSet numbers its pods in the order given, unless they have a number.
func statefulSet(replicas int32, pods ...Pod) scenario {
	for i := range pods {
		pods[i].Ordinal = max(pods[i].Ordinal, int32(i)) //nolint:gosec // A handful.
	}
	return newScenario(KindStatefulSet, replicas, pods...)
}

func (s scenario) with(edits ...func(*scenario)) scenario {
	s.goal.Targets = slices.Clone(s.goal.Targets)
	for _, edit := range edits {
		edit(&s)
	}
	return s
}

func (s scenario) judge() Outcome { return Judge(s.Workload, s.pods, s.goal, s.progress, s.now) }

func after(seconds int) func(*scenario)        { return func(s *scenario) { s.now = at(seconds) } }
func maxUnavailable(n int32) func(*scenario)   { return func(s *scenario) { s.MaxUnavailable = n } }
func partition(n int32) func(*scenario)        { return func(s *scenario) { s.Partition = n } }
func retried(n int32) func(*scenario)          { return func(s *scenario) { s.progress.StaleRetries = n } }
func minReady(d time.Duration) func(*scenario) { return func(s *scenario) { s.MinReady = d } }

func failFast(s *scenario)  { s.goal.FailFast = true }
func terminate(s *scenario) { s.goal.Terminate = true }
func onDelete(s *scenario)  { s.OnDelete, s.MaxUnavailable = true, 0 }
func paused(s *scenario)    { s.Paused = true }
func withheld(s *scenario)  { s.goal.Withheld = Cause{Reason: "RegistryUnavailable", Message: "503"} }

type verdictCase struct {
	scenario scenario
	verdict  Verdict
	reason   Reason
	message  string
}

func checkVerdicts(t *testing.T, cases map[string]verdictCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			got := c.scenario.judge()
			if got.Verdict != c.verdict || got.Reason != c.reason || !strings.Contains(got.Message, c.message) {
				t.Errorf("got %s %s %q, want %s %s %q", got.Verdict, got.Reason, got.Message, c.verdict, c.reason, c.message)
			}
			if got.Verdict != Rolling && (len(got.Evict) > 0 || got.Retry) {
				t.Errorf("a final verdict asks for action: %+v", got)
			}
		})
	}
}

func evictions(outcome Outcome) string {
	var names []string
	for _, pod := range outcome.Evict {
		names = append(names, pod.Name)
	}
	return strings.Join(names, " ")
}
