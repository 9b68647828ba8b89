package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/resolve"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
	"skeg.dev/skeg/registry"
)

// Prompts are the reasons to ask the registry that a Situation does not hold.
type Prompts struct {
	// Hints are the pushes not yet acted on, newest first.
	Hints []resolve.Hint
	// Check asks for the tags even if the workload is not polled.
	Check bool
	// Baseline is the first digest seen, for a followed tag with no pods to compare.
	Baseline image.Digest
	// Served is what the current tag served at the last look.
	Served image.Digest
}

// Query returns what to ask the registry about a container. It is false if there is nothing to ask.
func (s Situation) Query(c Tracked, prompts Prompts) (resolve.Query, bool) {
	q := resolve.Query{
		Rule: c.Rule, Current: c.Image, Access: s.Access(), Platforms: s.Platforms, Hints: prompts.Hints,
		Follow:  s.follows(c, prompts.Hints),
		Blocks:  s.blocks(c),
		Restore: s.restoreWanted(c, prompts.Served),
		Queued:  s.queued(c.Name),
		Verify:  s.Settings.Gates.Verify(),
	}
	q.RestoreIndex = s.deployedAs(c.Name, q.Restore.Tag)
	if c.Rule.ChoosesTags() {
		q.List = s.Settings.Poll || prompts.Check || len(prompts.Hints) > 0 || s.History.Reopened(c.Name) != nil ||
			slices.ContainsFunc(s.History.Waiting(), func(u *v1alpha1.ImageUpdate) bool { return record.Change(u, c.Name) != nil })
		q.Vouched = s.vouched(c, prompts.Hints)
	}
	if len(s.Platforms) == 0 {
		q.Ready = s.ready(c)
	}
	if q.Follow {
		q.Running = s.running(c, prompts.Baseline)
	}
	return q, q.List || q.Follow || q.Restore != resolve.Version{}
}

// Access says where the workload's registry credentials are.
func (s Situation) Access() registry.Access {
	access := registry.Access{Namespace: s.Key.Namespace, ServiceAccount: cmp.Or(s.ServiceAccount, "default"), Secrets: s.PullSecrets}
	if s.Settings.PullSecret != "" {
		access.Secrets = append([]string{s.Settings.PullSecret}, s.PullSecrets...)
	}
	return access
}

// follows reports whether the current tag's digest matters. Under a version
// policy it does only while the last update is not over and done with.
func (s Situation) follows(c Tracked, hints []resolve.Hint) bool {
	if c.Image.EffectiveTag() == "" {
		return false
	}
	if c.Rule.FollowsDigest() {
		return true
	}
	u, change := s.standing(c.Name)
	if u == nil {
		return false
	}
	// The tag was taken while the registry still served another image than the announced one.
	overdue := slices.ContainsFunc(hints, func(h resolve.Hint) bool {
		return h.Tag == change.To.Tag && h.Digest != "" && h.Received.Before(u.Status.Rollout.StartedAt.Add(time.Second))
	})
	return record.Open(u) && c.Image.Digest == "" || !record.IsRollback(u) && (record.Failed(u) || overdue)
}

// running lists the images that the tag is compared with.
func (s Situation) running(c Tracked, baseline image.Digest) []rollout.Sighting {
	if c.Image.Digest != "" {
		return []rollout.Sighting{{ImageID: string(c.Image.Digest)}}
	}
	var all []rollout.Sighting
	for _, pod := range s.comparablePods(c) {
		if sighting, ok := pod.Sighting(c.Name); ok && !slices.Contains(all, sighting) {
			all = append(all, sighting)
		}
	}
	slices.SortFunc(all, func(a, b rollout.Sighting) int {
		return cmp.Or(cmp.Compare(a.ImageID, b.ImageID), cmp.Compare(a.Platform.String(), b.Platform.String()))
	})
	u, change := s.standing(c.Name)
	switch {
	case u != nil && (record.Open(u) || record.Failed(u) || s.HasNoPodsFor(c)):
		all = append(all, rollout.Sighting{ImageID: change.To.Digest})
	case baseline != "" && s.HasNoPodsFor(c):
		all = append(all, rollout.Sighting{ImageID: string(baseline)})
	}
	// An update that waits keeps its votes and its age while there happens to be no pod.
	for _, waiting := range s.History.Waiting() {
		if change := record.Change(waiting, c.Name); len(all) == 0 && change != nil && change.From.Image == c.Image.String() && change.From.Digest != "" {
			all = append(all, rollout.Sighting{ImageID: change.From.Digest})
		}
	}
	return all
}

// ready lists the images of the ready pods.
func (s Situation) ready(c Tracked) []rollout.Sighting {
	var all []rollout.Sighting
	for i := range s.Pods {
		if sighting, ok := s.Pods[i].Sighting(c.Name); ok && s.Pods[i].Ready() && !slices.Contains(all, sighting) {
			all = append(all, sighting)
		}
	}
	return all
}

// HasNoPodsFor reports whether no pod can show which digest the container has.
func (s Situation) HasNoPodsFor(c Tracked) bool {
	return s.State.Replicas == 0 || c.Role == policy.RoleVolume
}

// comparablePods leaves out pods that were made for another tag, and those that no rollout would wait for.
func (s Situation) comparablePods(c Tracked) []*rollout.Pod {
	var pods []*rollout.Pod
	observed := s.State.ObservedGeneration >= s.State.Generation
	for i := range s.Pods {
		pod := &s.Pods[i]
		if !rollout.Judged(s.State, pod) {
			continue
		}
		// An admission webhook may have rewritten a current pod's image.
		if container, ok := pod.Container(c.Name); ok && (pod.Current && observed || container.Image == c.Image.String()) {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (s Situation) blocks(c Tracked) []resolve.Block {
	var blocks []resolve.Block
	for _, u := range s.History.Where(record.Blocks) {
		if change := record.Change(u, c.Name); change != nil && sameRepository(change.To, c.Container) {
			blocks = append(blocks, resolve.Block{
				Version: versionOf(change.To), Only: u.Status.Phase == v1alpha1.PhaseExpired,
				Why: fmt.Sprintf("update %s %s", u.Name, fate(u)),
			})
		}
	}
	return blocks
}

func fate(u *v1alpha1.ImageUpdate) string {
	switch phase := u.Status.Phase; {
	case record.Asked(u, v1alpha1.ActionRollback):
		return "was rolled back"
	case phase == v1alpha1.PhaseRejected:
		return "was rejected"
	case phase == v1alpha1.PhaseExpired:
		return "expired"
	case record.Failed(u) && phase == v1alpha1.PhaseTimedOut:
		return "timed out"
	case record.Failed(u):
		return "failed"
	}
	return "was reverted"
}

// vouched lists the tags that authenticated webhooks have named since the last one that was deployed.
// A record that waits keeps its tag vouched for after the hint is gone.
func (s Situation) vouched(c Tracked, hints []resolve.Hint) []string {
	var deployed time.Time
	var waiting []string
	for _, u := range s.History {
		switch change := record.Change(u, c.Name); {
		case change == nil || change.AnnouncedAt == nil:
		case record.Open(u) && !record.Written(u), u == s.History.Reopened(c.Name):
			waiting = slices.Insert(waiting, 0, change.To.Tag)
		case record.Written(u) && change.AnnouncedAt.After(deployed):
			deployed = change.AnnouncedAt.Time
		}
	}
	var tags []string
	for _, hint := range hints {
		if hint.Authenticated && hint.Received.Truncate(time.Microsecond).After(deployed) {
			tags = append(tags, hint.Tag)
		}
	}
	return append(tags, waiting...)
}
