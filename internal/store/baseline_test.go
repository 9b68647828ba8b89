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

const digest = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

// configMap models one ConfigMap, so that time can be virtual.
type configMap struct {
	typedcorev1.ConfigMapInterface
	mu     sync.Mutex
	stored *corev1.ConfigMap
	writes int
	err    error
}

func (c *configMap) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = err
}

func (c *configMap) do(write *corev1.ConfigMap, mustExist bool) (*corev1.ConfigMap, error) {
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

func (c *configMap) Get(context.Context, string, metav1.GetOptions) (*corev1.ConfigMap, error) {
	return c.do(nil, true)
}

func (c *configMap) Update(_ context.Context, m *corev1.ConfigMap, _ metav1.UpdateOptions) (*corev1.ConfigMap, error) {
	return c.do(m, true)
}

func (c *configMap) Create(_ context.Context, m *corev1.ConfigMap, _ metav1.CreateOptions) (*corev1.ConfigMap, error) {
	return c.do(m, false)
}

func latest() image.Reference { return image.Reference{Repository: "example.com/web", Tag: "latest"} }

// load is a process's start, in a cluster where every workload but "deleted" exists.
func load(t *testing.T, client typedcorev1.ConfigMapInterface) *Baselines {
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
	if got := s.Get(uid, "app", latest()); got != want {
		t.Errorf("the baseline of %s is %q, want %q", uid, got, want)
	}
}

func TestABaselineBelongsToOneContainerAndTag(t *testing.T) {
	s := load(t, nil)
	s.Put("web", "app", latest(), digest)

	expectBaseline(t, s, "web", digest)
	expectBaseline(t, s, "other", "")
	if got := s.Get("web", "app", latest().With("", "")); got != digest {
		t.Errorf("no tag means latest, but gives %q", got)
	}
	elsewhere := image.Reference{Repository: "example.com/api", Tag: "latest"}
	if got := s.Get("web", "proxy", latest()) + s.Get("web", "app", latest().With("main", "")) + s.Get("web", "app", elsewhere); got != "" {
		t.Errorf("another container, tag or repository gives %q", got)
	}
}

func TestTheNextProcessFindsTheBaselinesThatStillMatter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &configMap{}
		s := load(t, cluster)
		go s.Run(t.Context())
		s.Put("forgotten", "app", latest(), digest)
		s.Forget("forgotten", "app")
		s.Put("deleted", "app", latest(), digest)
		s.Put("web", "app", latest(), digest)
		time.Sleep(time.Hour)

		next := load(t, cluster)
		expectBaseline(t, next, "web", digest)
		expectBaseline(t, next, "deleted", "")
		expectBaseline(t, next, "forgotten", "")
	})
}

func TestStoppingStoresTheLastBaselinesUnlessANewLeaderHasWritten(t *testing.T) {
	for _, overtaken := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			cluster := &configMap{}
			s := load(t, cluster)
			term, end := context.WithCancel(t.Context())
			go s.Run(term)
			s.Put("first", "app", latest(), digest)
			synctest.Wait()
			s.Put("last", "app", latest(), digest)
			newest := types.UID("last")
			if overtaken {
				newest = "theirs"
				successor := load(t, cluster)
				go successor.Run(t.Context())
				successor.Put(newest, "app", latest(), digest)
				synctest.Wait()
			}

			end()
			synctest.Wait()

			expectBaseline(t, load(t, cluster), newest, digest)
		})
	}
}

func TestTheStoredFormatOpensAndADamagedEntryHarmsNoOther(t *testing.T) {
	const tag = "2d0dd555 "
	s := load(t, &configMap{stored: &corev1.ConfigMap{Data: map[string]string{
		"v1.web.app": tag + digest, "v1.cut.app": tag + digest[:20], "v1.bare.app": digest, "nonsense": "",
	}}})

	expectBaseline(t, s, "web", digest)
	expectBaseline(t, s, "cut", "")
	expectBaseline(t, s, "bare", "")
}

func TestAnEntryOfALaterFormatIsLeftAlone(t *testing.T) {
	cluster := &configMap{stored: &corev1.ConfigMap{Data: map[string]string{"v2.deleted": "new"}}}
	if err := load(t, cluster).write(t.Context()); err != nil || cluster.stored.Data["v2.deleted"] != "new" {
		t.Errorf("a write left %v, with error %v", cluster.stored.Data, err)
	}
}

func TestABurstCostsTwoWritesAndStaysUnderTheSizeLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &configMap{}
		s := load(t, cluster)
		go s.Run(t.Context())
		for i := range 10000 {
			s.Put(types.UID(fmt.Sprintf("%036d", i)), strings.Repeat("c", 63), latest(), digest)
		}
		time.Sleep(time.Hour)
		synctest.Wait()

		size := 0
		for key, value := range cluster.stored.Data {
			size += len(key) + len(value)
		}
		if cluster.writes > 2 || len(cluster.stored.Data) != mostStored || size > 1<<20 {
			t.Errorf("%d writes stored %d baselines in %d bytes", cluster.writes, len(cluster.stored.Data), size)
		}
	})
}

func TestAnOutageOnlyDelaysAWriteAndIsNotTakenForAnEmptyStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, away := &configMap{}, errors.New("connection refused")
		s := load(t, cluster)
		cluster.fail(away)
		go s.Run(t.Context())
		s.Put("web", "app", latest(), digest)
		time.Sleep(time.Minute)
		if err := s.Load(t.Context(), nil); !errors.Is(err, away) {
			t.Errorf("loading during the outage gives %v", err)
		}

		cluster.fail(nil)
		time.Sleep(time.Minute)

		expectBaseline(t, load(t, cluster), "web", digest)
	})
}
