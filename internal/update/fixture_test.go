package update_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// fixture is a Deployment with one container, "app", together with its records and its registry.
// Tests write an image as "app:TAG@LETTER", where the letter stands for a whole digest.
type fixture struct {
	update.Workload
	t       *testing.T
	history update.History
	facts   update.Facts
	now     time.Time
	// served maps each tag to its digest, and best is the tag that the policy would choose.
	served map[string]image.Digest
	best   string
}

func digest(letter string) string { return "sha256:" + strings.Repeat(letter, 64) }

func expand(text string) string {
	if name, letter, pinned := strings.Cut(text, "@"); pinned {
		return name + "@" + digest(letter)
	}
	return text
}

// newFixture starts with two ready pods on digest a. It takes settings as "policy=minor paused=true".
func newFixture(t *testing.T, ref, settings string) *fixture {
	t.Helper()
	f := &fixture{t: t, now: time.Date(2026, 3, 4, 10, 0, 0, 0, time.UTC), Workload: update.Workload{
		Key: update.Key{Kind: rollout.KindDeployment, Namespace: "shop", Name: "web"}, UID: "workload-1", APIVersion: "apps/v1", LiveRead: true,
		Rollout:    rollout.Workload{Kind: rollout.KindDeployment, Replicas: 2, MaxUnavailable: 1},
		Containers: []update.Container{{Name: "app", Role: policy.RoleMain, PullAlways: true}},
	}}
	f.set(settings)
	f.setImage(ref)
	f.served = map[string]image.Digest{f.Containers[0].Spec.EffectiveTag(): image.Digest(digest("a"))}
	f.replacePods("a")
	return f
}

func (f *fixture) set(settings string) {
	annotations := map[string]string{}
	for setting := range strings.FieldsSeq(settings) {
		key, value, _ := strings.Cut(setting, "=")
		annotations["skeg.dev/"+key] = value
	}
	metadata := policy.Metadata{Annotations: annotations, Containers: []policy.Container{{Name: "app", Role: policy.RoleMain}}}
	f.Settings, f.Invalid = policy.Parse(metadata, policy.Defaults{})
}

// setImage changes the template, which makes every pod an old one.
func (f *fixture) setImage(text string) {
	f.t.Helper()
	ref, err := image.Parse(expand(text))
	if err != nil {
		f.t.Fatal(err)
	}
	f.Containers[0].Spec = ref
	f.Rollout.Generation++
	f.Rollout.ObservedGeneration++
	for i := range f.Pods {
		f.Pods[i].Current = false
	}
}

// replacePods makes two ready pods from the template, and gives them the time to count as available.
func (f *fixture) replacePods(letter string) {
	f.Pods, f.now = nil, f.now.Add(2*time.Second)
	for i := range 2 {
		name := fmt.Sprint("web-", letter, i)
		f.Pods = append(f.Pods, rollout.Pod{
			Name: name, UID: name, Current: true, Probed: true, Created: f.now, ReadySince: f.now,
			Containers: []rollout.Container{{Name: "app", Image: f.Containers[0].Spec.String(), ImageID: digest(letter), Ready: true}},
		})
	}
	f.now = f.now.Add(time.Second)
}

// crashPods is replacePods for an image that crashes.
func (f *fixture) crashPods(letter string) {
	f.replacePods(letter)
	for i := range f.Pods {
		container := &f.Pods[i].Containers[0]
		container.Restarts, container.Trouble = 5, &rollout.Trouble{Reason: "CrashLoopBackOff", Exited: true, ExitCode: 1}
		f.Pods[i].ReadySince, container.Ready = time.Time{}, false
	}
}

// push adds a tag or moves one. The policy chooses the last tag that was pushed.
func (f *fixture) push(tag, letter string) { f.served[tag], f.best = image.Digest(digest(letter)), tag }

// addRecord adds an update between two images, of which neither is pinned.
func (f *fixture) addRecord(from, to string, phase v1alpha1.Phase, edits ...edit) *v1alpha1.ImageUpdate {
	describe := func(text string) v1alpha1.Image {
		name, letter, _ := strings.Cut(text, "@")
		return v1alpha1.Image{Image: name, Tag: strings.TrimPrefix(name, "app:"), Digest: digest(letter)}
	}
	sequence, at := int64(len(f.history)+1), metav1.NewTime(f.now)
	record := &v1alpha1.ImageUpdate{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(sequence), CreationTimestamp: at, OwnerReferences: []metav1.OwnerReference{{UID: f.UID}}},
		Spec: v1alpha1.ImageUpdateSpec{
			Sequence: sequence, Containers: []v1alpha1.ContainerUpdate{{Name: "app", From: describe(from), To: describe(to), LastGood: describe(from)}},
		},
		Status: v1alpha1.ImageUpdateStatus{Phase: phase},
	}
	if !slices.Contains([]v1alpha1.Phase{v1alpha1.PhasePending, v1alpha1.PhaseRejected, v1alpha1.PhaseExpired}, phase) {
		record.Status.Rollout = &v1alpha1.Rollout{Order: sequence, Generation: 1, StartedAt: at, LastProgressAt: metav1.NewMicroTime(f.now)}
	}
	for _, edit := range edits {
		edit(record)
	}
	f.history = f.history.With(record)
	return record
}

type edit = func(*v1alpha1.ImageUpdate)

func requested(action v1alpha1.Action) edit {
	return func(u *v1alpha1.ImageUpdate) {
		u.Spec.Requests = append(u.Spec.Requests, v1alpha1.Request{Action: action, By: "admin"})
	}
}

func overridden(o v1alpha1.Override) edit {
	return func(u *v1alpha1.ImageUpdate) { u.Status.Override = &o }
}

func rollbackOf(name string) edit { return func(u *v1alpha1.ImageUpdate) { u.Spec.RollbackOf = name } }

func retried(u *v1alpha1.ImageUpdate)       { requested(v1alpha1.ActionRetry)(u) }
func undelivered(u *v1alpha1.ImageUpdate)   { u.Status.Rollout.Generation = 0 }
func completedLate(u *v1alpha1.ImageUpdate) { u.Status.CompletedLateAt = &metav1.Time{} }

func (f *fixture) vote(record *v1alpha1.ImageUpdate, decision v1alpha1.Decision) {
	vote := v1alpha1.Vote{By: "admin", Decision: decision, Digests: update.ReadUpdate(record).Digests(), At: metav1.NewTime(f.now)}
	record.Spec.Votes = append(record.Spec.Votes, vote)
}

func (f *fixture) fold() *update.State { return update.Fold(f.Workload, f.history) }

func (f *fixture) query() update.Query {
	state := f.fold()
	query, _ := state.Query(state.Images[0], update.Triggers{Check: true}, f.now)
	return query
}

// scan answers the container's query as a registry would that has just been asked.
func (f *fixture) scan() update.Scan {
	query, result := f.query(), &update.Result{}
	candidate := func(tag string) *update.Candidate {
		version := update.Version{Tag: tag, Digest: f.served[tag]}
		if slices.ContainsFunc(query.Blocks, func(b update.Block) bool { return b.Version == version }) {
			return nil
		}
		return &update.Candidate{Version: version}
	}
	current := query.Current.EffectiveTag()
	if query.Follow {
		result.Served = f.served[current]
	}
	for _, sighting := range query.Running {
		if sighting.ImageID == string(result.Served) {
			result.Same = append(result.Same, sighting)
		} else {
			result.Other, result.Moved = append(result.Other, sighting), candidate(current)
		}
	}
	if query.Restore.Tag != "" {
		result.Restore = &update.Restore{Digest: query.Restore.Digest, TagServesIt: f.served[query.Restore.Tag] == query.Restore.Digest}
	} else if query.List && cmp.Or(f.best, current) != current {
		result.Best = candidate(f.best)
	}
	return update.Scan{Triggers: update.Triggers{Check: true}, Query: f.fold().Compact(query), Result: result, Since: f.now, FreshUntil: f.now.Add(update.FreshFor)}
}

// plan decides once, and changes nothing.
func (f *fixture) plan() update.Plan {
	facts := f.facts
	if len(f.fold().Tracked()) > 0 && facts.Scans == nil {
		facts.Scans = map[string]update.Scan{"app": f.scan()}
	}
	return update.Decide(f.fold(), facts, f.now)
}

// reconcile decides and saves until there is an action or nothing more to save, and returns the actions.
func (f *fixture) reconcile() []update.Action {
	f.t.Helper()
	for range 10 {
		plan := f.plan()
		plan.Local.Rolling = nil // Tests remove records at will.
		f.facts.Local = plan.Local
		for _, record := range plan.Records {
			f.history = f.history.With(record)
		}
		if len(plan.Records) == 0 || len(plan.Actions) > 0 {
			return plan.Actions
		}
	}
	f.t.Fatal("the records never stop changing")
	return nil
}

func (f *fixture) status() update.ImageStatus { return f.plan().Status[0] }

// answer sets how the last call to the deliverer about a record stands.
func (f *fixture) answer(record string, delivery update.Delivery) {
	if f.facts.Deliveries == nil {
		f.facts.Deliveries = map[string]update.Delivery{}
	}
	delivery.WriteBack, delivery.EndedAt = f.Settings.WriteBack, f.now
	f.facts.Deliveries[record] = delivery
}
