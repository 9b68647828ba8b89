package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"skeg.dev/skeg/image"
)

const baselineDigest = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

// fakeBaselineConfigMap is a client for one ConfigMap in memory. It does no I/O, so tests can use it under synctest.
type fakeBaselineConfigMap struct {
	typedcorev1.ConfigMapInterface
	mu     sync.Mutex
	stored *corev1.ConfigMap
	writes int
	err    error
}

func (c *fakeBaselineConfigMap) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = err
}

func (c *fakeBaselineConfigMap) do(write *corev1.ConfigMap, mustExist bool) (*corev1.ConfigMap, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.err != nil:
		return nil, c.err
	case mustExist && c.stored == nil:
		return nil, apierrors.NewNotFound(corev1.Resource("configmaps"), "baselines")
	case write != nil && write.ResourceVersion != "" && write.ResourceVersion != c.stored.ResourceVersion:
		return nil, apierrors.NewConflict(corev1.Resource("configmaps"), "baselines", errors.New("it has changed"))
	case write != nil:
		c.stored, c.writes = write, c.writes+1
		c.stored.ResourceVersion = fmt.Sprint(c.writes)
	}
	return c.stored, nil
}

func (c *fakeBaselineConfigMap) Get(context.Context, string, metav1.GetOptions) (*corev1.ConfigMap, error) {
	return c.do(nil, true)
}

func (c *fakeBaselineConfigMap) Update(_ context.Context, m *corev1.ConfigMap, _ metav1.UpdateOptions) (*corev1.ConfigMap, error) {
	return c.do(m, true)
}

func (c *fakeBaselineConfigMap) Create(_ context.Context, m *corev1.ConfigMap, _ metav1.CreateOptions) (*corev1.ConfigMap, error) {
	return c.do(m, false)
}

func latestRef() image.Reference {
	return image.Reference{Repository: "example.com/web", Tag: "latest"}
}

// loadBaselines loads a store as a new process would, in a cluster where every workload except "deleted" exists.
func loadBaselines(t *testing.T, client typedcorev1.ConfigMapInterface) *Baselines {
	t.Helper()
	log, _ := test.NewNullLogger()
	s := NewBaselines(client, "baselines", log)
	if err := s.Load(t.Context(), func(uid types.UID) bool { return uid != "deleted" }); err != nil {
		t.Fatal(err)
	}
	return s
}

func expectBaseline(t *testing.T, s *Baselines, uid types.UID, want image.Digest) {
	t.Helper()
	if got := s.Get(uid, "app", latestRef()); got != want {
		t.Errorf("the baseline of %s is %q, want %q", uid, got, want)
	}
}

func TestABaselineBelongsToOneContainerAndTag(t *testing.T) {
	s := loadBaselines(t, nil)
	s.Put("web", "app", latestRef(), baselineDigest)

	expectBaseline(t, s, "web", baselineDigest)
	expectBaseline(t, s, "other", "")
	if got := s.Get("web", "app", latestRef().With("", "")); got != baselineDigest {
		t.Errorf("no tag means latest, but gives %q", got)
	}
	elsewhere := image.Reference{Repository: "example.com/api", Tag: "latest"}
	got := s.Get("web", "proxy", latestRef()) + s.Get("web", "app", latestRef().With("main", "")) + s.Get("web", "app", elsewhere)
	if got != "" {
		t.Errorf("another container, tag or repository gives %q", got)
	}
}

func TestTheNextProcessFindsTheBaselinesThatStillMatter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := &fakeBaselineConfigMap{}
		s := loadBaselines(t, client)
		go s.Run(t.Context())
		s.Put("forgotten", "app", latestRef(), baselineDigest)
		s.Forget("forgotten", "app")
		s.Put("deleted", "app", latestRef(), baselineDigest)
		s.Put("web", "app", latestRef(), baselineDigest)
		time.Sleep(time.Hour)

		next := loadBaselines(t, client)
		expectBaseline(t, next, "web", baselineDigest)
		expectBaseline(t, next, "deleted", "")
		expectBaseline(t, next, "forgotten", "")
	})
}

func TestStoppingStoresTheLastBaselinesUnlessANewLeaderHasWritten(t *testing.T) {
	for _, newLeaderWrote := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			client := &fakeBaselineConfigMap{}
			s := loadBaselines(t, client)
			ctx, cancel := context.WithCancel(t.Context())
			go s.Run(ctx)
			s.Put("first", "app", latestRef(), baselineDigest)
			synctest.Wait()
			s.Put("last", "app", latestRef(), baselineDigest)
			newest := types.UID("last")
			if newLeaderWrote {
				newest = "theirs"
				successor := loadBaselines(t, client)
				go successor.Run(t.Context())
				successor.Put(newest, "app", latestRef(), baselineDigest)
				synctest.Wait()
			}

			cancel()
			synctest.Wait()

			expectBaseline(t, loadBaselines(t, client), newest, baselineDigest)
		})
	}
}

func TestTheStoredFormatOpensAndADamagedEntryHarmsNoOther(t *testing.T) {
	const tag = "2d0dd555 "
	s := loadBaselines(t, &fakeBaselineConfigMap{stored: &corev1.ConfigMap{Data: map[string]string{
		"v1.web.app": tag + baselineDigest, "v1.cut.app": tag + baselineDigest[:20], "v1.bare.app": baselineDigest, "nonsense": "",
	}}})

	expectBaseline(t, s, "web", baselineDigest)
	expectBaseline(t, s, "cut", "")
	expectBaseline(t, s, "bare", "")
}

func TestAnEntryOfALaterFormatIsLeftAlone(t *testing.T) {
	client := &fakeBaselineConfigMap{stored: &corev1.ConfigMap{Data: map[string]string{"v2.deleted": "new"}}}
	if err := loadBaselines(t, client).write(t.Context()); err != nil || client.stored.Data["v2.deleted"] != "new" {
		t.Errorf("a write left %v, with error %v", client.stored.Data, err)
	}
}

func TestABurstCostsTwoWritesAndStaysUnderTheSizeLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := &fakeBaselineConfigMap{}
		s := loadBaselines(t, client)
		go s.Run(t.Context())
		for i := range 10000 {
			s.Put(types.UID(fmt.Sprintf("%036d", i)), strings.Repeat("c", 63), latestRef(), baselineDigest)
		}
		time.Sleep(time.Hour)
		synctest.Wait()

		size := 0
		for key, value := range client.stored.Data {
			size += len(key) + len(value)
		}
		if client.writes > 2 || len(client.stored.Data) != maxStoredBaselines || size > 1<<20 {
			t.Errorf("%d writes stored %d baselines in %d bytes", client.writes, len(client.stored.Data), size)
		}
	})
}

func TestAnOutageOnlyDelaysAWriteAndIsNotTakenForAnEmptyStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, errOutage := &fakeBaselineConfigMap{}, errors.New("connection refused")
		s := loadBaselines(t, client)
		client.fail(errOutage)
		go s.Run(t.Context())
		s.Put("web", "app", latestRef(), baselineDigest)
		time.Sleep(time.Minute)
		if err := s.Load(t.Context(), nil); !errors.Is(err, errOutage) {
			t.Errorf("loading during the outage gives %v", err)
		}

		client.fail(nil)
		time.Sleep(time.Minute)

		expectBaseline(t, loadBaselines(t, client), "web", baselineDigest)
	})
}
