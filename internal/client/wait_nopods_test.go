package client

import (
	"strings"
	"testing"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/plan"
)

func TestWithNoPodsWaitPromisesAnUpdateOnlyIfOneMustCome(t *testing.T) {
	const doubt, promise = "no update will come", "waiting for the daemon's next poll"
	idle := func(pullAlways bool, pin image.Digest) plan.Situation {
		return with(running("digest", "main", "b"), func(s *plan.Situation) {
			s.State.Replicas, s.Pods, s.Settings.Poll = 0, nil, true
			s.Containers[0].PullAlways, s.Containers[0].Image = pullAlways, s.Containers[0].Image.With("main", pin)
		})
	}
	for name, c := range map[string]struct {
		s       plan.Situation
		served  string
		want    Result
		message string
	}{
		"the tag may never have moved": {idle(false, ""), "a", Waiting, doubt},
		"only webhooks count":          {with(idle(false, ""), func(s *plan.Situation) { s.Settings.Poll = false }), "a", Waiting, "follows a webhook"},
		"the tag serves another":       {idle(false, ""), "b", Waiting, "does not serve this digest"},
		"the last update was another":  {after(idle(false, ""), "b", v1alpha1.PhaseApplied, ""), "a", Waiting, promise},
		"another is pinned":            {idle(false, digest("b")), "a", Waiting, promise},
		"it is pinned":                 {idle(false, digest("a")), "a", Applied, ""},
		"the next pod pulls it":        {idle(true, ""), "a", Applied, ""},
	} {
		p := &place{Situation: c.s, c: c.s.Tracked()[0], wanted: image.Reference{Tag: "main", Digest: digest("a")}, started: c.s.Now, served: digest(c.served)}
		if p.update(true); p.standing.Result != c.want || !strings.Contains(p.standing.Message, c.message) {
			t.Errorf("%s: got %s (%s), want %s (%s)", name, p.standing.Result, p.standing.Message, c.want, c.message)
		}
	}
}
