package client

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

func digest(letter string) image.Digest { return image.Digest("sha256:" + strings.Repeat(letter, 64)) }

// running returns a Deployment of web:TAG with one ready pod on a digest.
func running(rule, tag, letter string) plan.Situation {
	now := time.Now()
	meta := &metav1.ObjectMeta{Name: "web", Annotations: map[string]string{"skeg.dev/policy": rule}}
	spec := corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "web:" + tag, ImagePullPolicy: corev1.PullAlways}}}
	w := kubernetes.Draft(rollout.KindDeployment, meta, &corev1.PodTemplateSpec{Spec: spec}, policy.Defaults{})
	w.State.Replicas, w.State.Generation, w.State.ObservedGeneration = 1, 1, 1
	pod := rollout.Pod{
		Name: "web-1", Created: now.Add(-time.Hour), ReadySince: now.Add(-time.Hour), Current: true,
		Containers: []rollout.Container{{Name: "app", Image: "web:" + tag, ImageID: string(digest(letter)), Ready: true}},
	}
	return plan.Situation{Snapshot: kubernetes.Snapshot{Workload: w, Pods: []rollout.Pod{pod}}, Now: now}
}

// after adds a record of the current tag's move to a digest.
func after(s plan.Situation, letter string, phase v1alpha1.Phase, reason rollout.Reason) plan.Situation {
	u, ref := record.New(s.Workload, s.History, s.Now), s.Containers[0].Image
	u.Spec.Containers = []v1alpha1.ContainerUpdate{{Name: "app", To: v1alpha1.Image{Image: ref.String(), Tag: ref.Tag, Digest: string(digest(letter))}}}
	u.Status.Rollout = &v1alpha1.Rollout{Order: s.History.NextOrder(), Generation: 1, Wanted: 1, StartedAt: metav1.NewTime(s.Now)}
	record.SetPhase(u, phase, string(reason), "", s.Now)
	s.History = s.History.With(u)
	return s
}

func with(s plan.Situation, edit func(*plan.Situation)) plan.Situation {
	edit(&s)
	return s
}

func TestStatusTakesNoOldOrBrokenPodForSuccess(t *testing.T) {
	old := func() plan.Situation { return running("digest", "main", "a") }
	for name, c := range map[string]struct {
		s    plan.Situation
		want Result
	}{
		"at rest":                  {old(), Live},
		"a moved tag is rolling":   {after(old(), "b", v1alpha1.PhaseRolling, rollout.ReasonProgressing), Waiting},
		"a moved tag failed":       {after(old(), "b", v1alpha1.PhaseFailed, rollout.ReasonContainerCrashing), Failed},
		"a moved tag timed out":    {after(old(), "b", v1alpha1.PhaseTimedOut, rollout.ReasonStaleImage), TimedOut},
		"pods wait for deletion":   {after(old(), "b", v1alpha1.PhaseApplied, rollout.ReasonOnDelete), Held},
		"a failure has healed":     {after(old(), "a", v1alpha1.PhaseFailed, rollout.ReasonContainerCrashing), Live},
		"there is nothing to show": {with(old(), func(s *plan.Situation) { s.State.Replicas, s.Pods = 0, nil }), Applied},
		"a DaemonSet's pod has long been crashing": {with(old(), func(s *plan.Situation) {
			s.State.Kind, s.Pods[0].ReadySince = rollout.KindDaemonSet, time.Time{}
			s.Pods[0].Node = &rollout.Node{Name: "n", Ready: true, Created: s.Now.Add(-24 * time.Hour)}
			s.Pods[0].Containers[0].Trouble, s.Pods[0].Containers[0].Restarts = &rollout.Trouble{Exited: true, ExitCode: 1}, 9
		}), Failed},
	} {
		if got := new(tracker).look(c.s); got.Result != c.want {
			t.Errorf("%s: got %s (%s), want %s", name, got.Result, got.Message, c.want)
		}
	}
}

func TestWaitTellsAnImageThatIsComingFromOneThatIsGone(t *testing.T) {
	thereAndAway := after(after(running("digest", "main", "b"), "a", v1alpha1.PhaseSucceeded, ""), "b", v1alpha1.PhaseSucceeded, "")
	idle := func(s plan.Situation) plan.Situation {
		return with(s, func(s *plan.Situation) { s.State.Replicas, s.Pods = 0, nil })
	}
	for name, c := range map[string]struct {
		s           plan.Situation
		tag, served string
		want        Result
	}{
		"it runs":                           {running("digest", "main", "a"), "main", "a", Live},
		"the tag has moved, the pods not":   {running("digest", "main", "b"), "main", "a", Waiting},
		"the registry lags":                 {running("digest", "main", "b"), "main", "b", Waiting},
		"the tag has come back to it":       {thereAndAway, "main", "a", Waiting},
		"the tag has left it":               {thereAndAway, "main", "b", Superseded},
		"a record says so, the pods do not": {after(running("digest", "main", "b"), "a", v1alpha1.PhaseSucceeded, ""), "main", "a", Waiting},
		"another tag is followed":           {running("digest", "stable", "b"), "main", "b", NoMatch},
		"the version was skipped":           {running("minor", "1.2.0", "b"), "1.1.0", "b", Superseded},
		"the version was pushed over":       {running("minor", "1.1.0", "b"), "1.1.0", "a", Failed},
		"no pods, and the old tag":          {idle(running("minor", "1.0.0", "b")), "1.1.0", "b", Waiting},
		"no pods, and the new tag":          {idle(running("minor", "1.1.0", "a")), "1.1.0", "a", Applied},
		"a partition keeps every pod as old": {with(running("minor", "1.1.0", "b"), func(s *plan.Situation) {
			s.State.Kind, s.State.Partition = rollout.KindStatefulSet, 1
		}), "1.1.0", "a", Held},
	} {
		sighting, _ := running("digest", "main", "b").Pods[0].Sighting("app")
		p := &place{
			Situation: c.s, c: c.s.Tracked()[0], wanted: image.Reference{Tag: c.tag, Digest: digest("a")},
			started: c.s.Now, served: digest(c.served), same: map[rollout.Sighting]bool{sighting: false},
		}
		if p.update(true); p.standing.Result != c.want {
			t.Errorf("%s: got %s (%s), want %s", name, p.standing.Result, p.standing.Message, c.want)
		}
	}
}

func TestOneLiveWorkloadDoesNotSpeakForTheOthers(t *testing.T) {
	for other, want := range map[Result]Result{Live: Live, Applied: Live, Waiting: Waiting, Held: Held, Superseded: Superseded, Failed: Failed} {
		s := running("digest", "main", "a")
		places := []*place{{Situation: s, involved: true, standing: Standing{Result: Live}}, {Situation: s, involved: true, standing: Standing{Result: other}}}
		if got := summarize(image.Reference{Tag: "main"}, places).Result; got != want {
			t.Errorf("Live and %s gave %s, want %s", other, got, want)
		}
	}
}

func TestAnOutageThatOutlastsTheTimeoutGivesNoVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		away, start := errors.New("connection refused"), time.Now()
		o := Options{Timeout: time.Hour, Progress: func(Report) {}, Trouble: func(error) {}}
		_, err := o.until(t.Context(), func(context.Context, time.Time) (Report, error) {
			if time.Since(start) == 0 {
				return Report{Result: Waiting}, nil
			}
			return Report{}, away
		})
		if !errors.Is(err, away) || time.Since(start) != time.Hour {
			t.Errorf("got %v after %s, want the outage's error after an hour", err, time.Since(start))
		}
	})
}

func TestStatusGivesTheDaemonTimeToBeginWhatIsDue(t *testing.T) {
	s := running("digest", "main", "a")
	later := with(s, func(s *plan.Situation) { s.Now = s.Now.Add(time.Minute) })
	for name, c := range map[string]struct {
		moved bool
		s     plan.Situation
		want  Result
	}{
		"at first":             {false, s, Waiting},
		"a new tag, unbegun":   {false, later, Live},
		"a moved tag, unbegun": {true, later, Held},
		"a moved tag, done":    {true, after(later, "a", v1alpha1.PhaseSucceeded, ""), Live},
	} {
		tr := &tracker{due: due{note: "due", moved: c.moved, until: s.Now.Add(beginPatience)}}
		if got := tr.heedDue(c.s, tr.look(c.s)); got.Result != c.want {
			t.Errorf("%s: got %s (%s), want %s", name, got.Result, got.Message, c.want)
		}
	}
}

func TestWithoutARegistryWaitPresumesOnlyThatAVersionStaysPut(t *testing.T) {
	for name, c := range map[string]struct {
		s       plan.Situation
		tag     string
		failing time.Duration
		want    Result
	}{
		"a version runs":       {running("minor", "1.1.0", "a"), "1.1.0", time.Minute, Live},
		"one error":            {running("minor", "1.1.0", "a"), "1.1.0", 0, Waiting},
		"a version is to come": {running("minor", "1.1.0", "a"), "1.2.0", time.Minute, Waiting},
		"a version failed":     {after(running("minor", "1.1.0", "a"), "b", v1alpha1.PhaseFailed, ""), "1.1.0", time.Minute, Failed},
		"a version is past":    {running("minor", "1.1.0", "a"), "1.0.0", time.Minute, Superseded},
		"a followed tag":       {running("digest", "1.1", "a"), "1.1", time.Minute, Waiting},
		"a tag with no number": {running("minor", "latest", "a"), "latest", time.Minute, Waiting},
	} {
		p := &place{
			Situation: c.s, c: c.s.Tracked()[0], wanted: image.Reference{Tag: c.tag}, started: c.s.Now, involved: true,
			err: errors.New("denied"), askedAt: c.s.Now, failingSince: c.s.Now.Add(-c.failing),
		}
		if p.update(true); p.standing.Result != c.want {
			t.Errorf("%s: got %s (%s), want %s", name, p.standing.Result, p.standing.Message, c.want)
		}
	}
}

func TestInvalidSettingsHoldATagThatANodeMayHaveCached(t *testing.T) {
	s := with(running("digset", "main", "b"), func(s *plan.Situation) { s.State.Replicas, s.Pods, s.Containers[0].PullAlways = 0, nil, false })
	p := &place{Situation: s, c: plan.Tracked{Container: s.Containers[0]}, wanted: image.Reference{Tag: "main", Digest: digest("a")}, served: digest("a")}
	if p.update(true); p.standing.Result != Held {
		t.Errorf("got %s (%s), want Held", p.standing.Result, p.standing.Message)
	}
}

func TestWaitFailsForATagBelowABlockedOne(t *testing.T) {
	update := func(s plan.Situation, from, to string, phase v1alpha1.Phase) plan.Situation {
		s = after(s, "c", phase, "")
		change := &s.History[len(s.History)-1].Spec.Containers[0]
		change.LastGood, change.To.Tag, change.To.Image = v1alpha1.Image{Tag: from}, to, "web:"+to
		return s
	}
	rolledBack := update(running("minor", "1.0.0", "b"), "1.0.0", "1.3.0", v1alpha1.PhaseSucceeded)
	rolledBack.History[0].Spec.Requests = []v1alpha1.Request{{Action: v1alpha1.ActionRollback, By: "ops"}}
	failed := func(tag, from string) plan.Situation {
		return update(running("minor", tag, "b"), from, "1.3.0", v1alpha1.PhaseFailed)
	}
	for name, c := range map[string]struct {
		s    plan.Situation
		want Result
	}{
		"it was rolled back":           {rolledBack, Failed},
		"it failed and is still there": {failed("1.3.0", "1.0.0"), Failed},
		"a higher tag serves":          {failed("1.3.0", "1.2.1"), Superseded},
		"a fix is on its way":          {update(failed("1.4.0", "1.0.0"), "1.0.0", "1.4.0", v1alpha1.PhaseRolling), Superseded},
		"a fix is live":                {update(failed("1.4.0", "1.0.0"), "1.0.0", "1.4.0", v1alpha1.PhaseSucceeded), Superseded},
	} {
		p := &place{Situation: c.s, c: c.s.Tracked()[0], wanted: image.Reference{Tag: "1.2.0", Digest: digest("a")}, started: c.s.Now}
		p.update(true)
		if got := p.standing; got.Result != c.want || (got.Result == Failed) != strings.Contains(got.Message, "blocked") {
			t.Errorf("%s: got %s (%s), want %s", name, got.Result, got.Message, c.want)
		}
	}
}

func TestWaitFailsForADigestWhoseSuccessorFailed(t *testing.T) {
	for successor, want := range map[v1alpha1.Phase]Result{v1alpha1.PhaseFailed: Failed, v1alpha1.PhaseRolling: Superseded, v1alpha1.PhaseSucceeded: Superseded} {
		s := after(after(running("digest", "main", "a"), "b", v1alpha1.PhaseSuperseded, ""), "c", successor, "")
		p := &place{Situation: s, c: s.Tracked()[0], wanted: image.Reference{Tag: "main", Digest: digest("b")}, served: digest("c"), started: s.Now}
		if p.update(true); p.standing.Result != want {
			t.Errorf("after a successor that is %s: got %s (%s), want %s", successor, p.standing.Result, p.standing.Message, want)
		}
	}
}
