package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

const maxDecisionsPerInstant = 200

var errNoAnswer = errors.New("the API server did not answer")

func conflict() error {
	return apierrors.NewConflict(schema.GroupResource{}, "web", errors.New("changed"))
}

// write makes a change at the API server. The daemon may crash, or the connection break, before it or after.
func (p *process) write(what string, change func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dead || p.apiIsDown() || p.chance(4, what+" is lost") {
		return errNoAnswer
	}
	if p.chance(3, "crash before "+what) {
		p.crash()
		return errNoAnswer
	}
	err := change()
	if p.chance(3, "crash after "+what) {
		p.crash()
	}
	if p.dead || p.chance(4, "the answer to "+what+" is lost") {
		p.logf("the answer to %s is lost", what)
		return errNoAnswer
	}
	return err
}

func (p *process) Read(context.Context, kubernetes.Key) (kubernetes.Snapshot, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dead || p.apiIsDown() || p.chance(4, "read") {
		return kubernetes.Snapshot{}, errNoAnswer
	}
	return p.readLive(), nil
}

func (p *process) Patch(_ context.Context, read *kubernetes.Workload, patch kubernetes.Patch) (generation int64, err error) {
	err = p.write("patch", func() error {
		if read.ResourceVersion != strconv.Itoa(p.resourceVersion) {
			return conflict()
		}
		if p.checkPatch(patch); p.writeBack != "" && len(patch.Images) > 0 {
			p.violate("property 16: an image was patched although the workload has write-back")
		}
		p.applyPatch(patch, kubernetes.ManagerDaemon)
		generation = p.generation
		return nil
	})
	return generation, err
}

func (w *world) applyPatch(patch kubernetes.Patch, manager string) {
	for _, c := range w.containers {
		if ref, ok := patch.Images[c.name]; ok {
			w.template.images[c.index], c.writer = ref, manager
			w.logf("PATCH %s:%s %s", c.name, ref.Tag, ref.Digest.Short())
		}
	}
	if patch.RestartFor != "" {
		w.template.restartedFor = patch.RestartFor
		w.logf("PATCH a restart for %s", patch.RestartFor)
	}
	w.specChanged()
}

func (p *process) Evict(_ context.Context, _ string, victim rollout.Pod) error {
	return p.write("evict", func() error {
		found := p.podsWhere(func(other *pod) bool { return other.uid == victim.UID && other.live() })
		if len(found) == 0 {
			return nil
		}
		if !p.allowsEviction(found[0]) {
			p.seen["refusal"] = true
			return &kubernetes.RefusedError{Why: "the disruption budget web needs more healthy pods", ByBudget: true}
		}
		p.logf("EVICT %s", victim.Name)
		p.seen["eviction"] = true
		p.checkEviction(found[0])
		p.terminate(found[0])
		return nil
	})
}

func (p *process) History(*kubernetes.Workload) update.History {
	p.mu.Lock()
	defer p.mu.Unlock()
	// The virtual clock stands still while the controller is busy, so a loop would hang the test.
	if now := time.Now(); !now.Equal(p.busyAt) {
		p.busyAt, p.decisions = now, 0
	} else if p.decisions++; p.decisions == maxDecisionsPerInstant {
		p.violate("the controller decides again and again with no pause")
		p.crash()
	}
	return p.cachedRecords
}

func (p *process) Open(w *kubernetes.Workload) update.History { return p.History(w) }

func (p *process) Save(_ context.Context, u *v1alpha1.ImageUpdate) (saved *v1alpha1.ImageUpdate, err error) {
	err = p.write("save", func() error {
		before := p.records.Get(u.Name)
		if before == nil && u.ResourceVersion != "" {
			p.cachedRecords = p.cachedRecords.Without(u.Name)
			return apierrors.NewNotFound(schema.GroupResource{}, u.Name)
		}
		if before != nil && before.ResourceVersion != u.ResourceVersion {
			return conflict()
		}
		if before == nil {
			u = u.DeepCopy()
			u.UID, u.CreationTimestamp = types.UID(fmt.Sprint(u.Name, "-", p.version)), metav1.Now()
		}
		p.checkRecord(before, u)
		saved = p.store(u)
		return nil
	})
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cachedRecords = p.cachedRecords.With(saved)
	// The watch echoes every write.
	p.later = append(p.later, func() { p.controller.Changed(p.key()) })
	return saved, nil
}

func (p *process) Delete(_ context.Context, u *v1alpha1.ImageUpdate) error {
	return p.write("delete", func() error {
		p.records, p.cachedRecords = p.records.Without(u.Name), p.cachedRecords.Without(u.Name)
		return nil
	})
}

// store passes the record through JSON, which rounds its times as the API server does.
func (w *world) store(u *v1alpha1.ImageUpdate) *v1alpha1.ImageUpdate {
	var stored v1alpha1.ImageUpdate
	encoded, err := json.Marshal(u)
	if err = errors.Join(err, json.Unmarshal(encoded, &stored)); err != nil {
		panic(err)
	}
	w.touch()
	stored.ResourceVersion = strconv.Itoa(w.version)
	w.records = w.records.With(&stored)
	return &stored
}
