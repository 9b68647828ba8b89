package client

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/provider/rollout"
)

func TestWaitTellsAnImageThatIsComingFromOneThatIsGone(t *testing.T) {
	thereAndAway := after(after(running("digest", "main", "b"), "a", v1alpha1.PhaseSucceeded, ""), "b", v1alpha1.PhaseSucceeded, "")
	idle := func(s fixture) fixture {
		return with(s, func(s *fixture) { s.State.Replicas, s.Pods = 0, nil })
	}
	for name, c := range map[string]struct {
		s           fixture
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
		"a partition keeps every pod as old": {with(running("minor", "1.1.0", "b"), func(s *fixture) {
			s.State.Kind, s.State.Partition = rollout.KindStatefulSet, 1
		}), "1.1.0", "a", Held},
	} {
		sighting, _ := running("digest", "main", "b").Pods[0].Sighting("app")
		p := c.s.target(image.Reference{Tag: c.tag, Digest: digest("a")}, digest(c.served))
		p.same[sighting] = false
		if p.refresh(true); p.report.Result != c.want {
			t.Errorf("%s: got %s (%s), want %s", name, p.report.Result, p.report.Message, c.want)
		}
	}
}

func TestOneLiveWorkloadDoesNotSpeakForTheOthers(t *testing.T) {
	for other, want := range map[Result]Result{Live: Live, Applied: Live, Waiting: Waiting, Held: Held, Superseded: Superseded, Failed: Failed} {
		var targets []*target
		for i, result := range []Result{Live, other} {
			p := running("digest", "main", "a").target(image.Reference{}, "")
			p.Key.Name, p.involved, p.report.Result = fmt.Sprint("web-", i), true, result
			targets = append(targets, p)
		}
		if got := summarize(image.Reference{Tag: "main"}, targets).Result; got != want {
			t.Errorf("Live and %s gave %s, want %s", other, got, want)
		}
	}
}

func TestWithoutARegistryWaitAssumesOnlyThatAVersionStaysPut(t *testing.T) {
	for name, c := range map[string]struct {
		s       fixture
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
		p := c.s.target(image.Reference{Tag: c.tag}, "")
		p.involved, p.err, p.askedAt, p.failingSince = true, errors.New("denied"), c.s.Now, c.s.Now.Add(-c.failing)
		if p.refresh(true); p.report.Result != c.want {
			t.Errorf("%s: got %s (%s), want %s", name, p.report.Result, p.report.Message, c.want)
		}
	}
}

func TestInvalidSettingsHoldATagThatANodeMayHaveCached(t *testing.T) {
	s := with(running("digset", "main", "b"), func(s *fixture) { s.State.Replicas, s.Pods, s.Containers[0].PullAlways = 0, nil, false })
	p := s.target(image.Reference{Tag: "main", Digest: digest("a")}, digest("a"))
	if p.refresh(true); p.report.Result != Held {
		t.Errorf("got %s (%s), want Held", p.report.Result, p.report.Message)
	}
}

func TestWaitFailsForATagBelowABlockedOne(t *testing.T) {
	rolledBack := afterNewTag(running("minor", "1.0.0", "b"), "1.0.0", "1.3.0", v1alpha1.PhaseSucceeded)
	rolledBack.History[0].Spec.Requests = []v1alpha1.Request{{Action: v1alpha1.ActionRollback, By: "ops"}}
	failed := func(tag, from string) fixture {
		return afterNewTag(running("minor", tag, "b"), from, "1.3.0", v1alpha1.PhaseFailed)
	}
	for name, c := range map[string]struct {
		s    fixture
		want Result
	}{
		"it was rolled back":           {rolledBack, Failed},
		"it failed and is still there": {failed("1.3.0", "1.0.0"), Failed},
		"a higher tag serves":          {failed("1.3.0", "1.2.1"), Superseded},
		"a fix is on its way":          {afterNewTag(failed("1.4.0", "1.0.0"), "1.0.0", "1.4.0", v1alpha1.PhaseRolling), Superseded},
		"a fix is live":                {afterNewTag(failed("1.4.0", "1.0.0"), "1.0.0", "1.4.0", v1alpha1.PhaseSucceeded), Superseded},
	} {
		p := c.s.target(image.Reference{Tag: "1.2.0", Digest: digest("a")}, "")
		p.refresh(true)
		if got := p.report; got.Result != c.want || (got.Result == Failed) != strings.Contains(got.Message, "blocked") {
			t.Errorf("%s: got %s (%s), want %s", name, got.Result, got.Message, c.want)
		}
	}
}

func TestWaitFailsForADigestWhoseSuccessorFailed(t *testing.T) {
	for successor, want := range map[v1alpha1.Phase]Result{v1alpha1.PhaseFailed: Failed, v1alpha1.PhaseRolling: Superseded, v1alpha1.PhaseSucceeded: Superseded} {
		s := after(after(running("digest", "main", "a"), "b", v1alpha1.PhaseSuperseded, ""), "c", successor, "")
		p := s.target(image.Reference{Tag: "main", Digest: digest("b")}, digest("c"))
		if p.refresh(true); p.report.Result != want {
			t.Errorf("after a successor that is %s: got %s (%s), want %s", successor, p.report.Result, p.report.Message, want)
		}
	}
}

func TestWithNoPodsWaitPromisesAnUpdateOnlyIfOneMustCome(t *testing.T) {
	const doubt, promise = "no update will come", "waiting for the daemon's next poll"
	idle := func(pullAlways bool, pin image.Digest) fixture {
		return with(running("digest", "main", "b"), func(s *fixture) {
			s.State.Replicas, s.Pods, s.Settings.Poll = 0, nil, true
			s.Containers[0].PullAlways, s.Containers[0].Image = pullAlways, s.Containers[0].Image.With("main", pin)
		})
	}
	for name, c := range map[string]struct {
		s       fixture
		served  string
		want    Result
		message string
	}{
		"the tag may never have moved": {idle(false, ""), "a", Waiting, doubt},
		"only webhooks count":          {with(idle(false, ""), func(s *fixture) { s.Settings.Poll = false }), "a", Waiting, "follows a webhook"},
		"the tag serves another":       {idle(false, ""), "b", Waiting, "does not point to this digest"},
		"the last update was another":  {after(idle(false, ""), "b", v1alpha1.PhaseApplied, ""), "a", Waiting, promise},
		"another is pinned":            {idle(false, digest("b")), "a", Waiting, promise},
		"it is pinned":                 {idle(false, digest("a")), "a", Applied, ""},
		"the next pod pulls it":        {idle(true, ""), "a", Applied, ""},
	} {
		p := c.s.target(image.Reference{Tag: "main", Digest: digest("a")}, digest(c.served))
		if p.refresh(true); p.report.Result != c.want || !strings.Contains(p.report.Message, c.message) {
			t.Errorf("%s: got %s (%s), want %s (%s)", name, p.report.Result, p.report.Message, c.want, c.message)
		}
	}
}

func TestWaitReportsAWorkloadOnceIfSeveralContainersHaveTheImage(t *testing.T) {
	s, wanted := running("digest", "main", "a", "worker"), image.Reference{Tag: "main", Digest: digest("a")}
	s.Pods[0].Containers[1].ImageID = string(digest("b"))
	app, worker := s.target(wanted, digest("a")), s.target(wanted, digest("a"))
	worker.img = worker.Image("worker")
	app.refresh(true)
	worker.refresh(true)

	report := summarize(wanted, []*target{app, worker})

	if app.report.Result != Live || len(report.Workloads) != 1 || report.Workloads[0].Result != Waiting {
		t.Errorf("got %+v, want one report, with the result of the container that is behind", report.Workloads)
	}
}
