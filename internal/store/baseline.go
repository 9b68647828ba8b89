package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"skeg.dev/skeg/image"
)

const (
	// baselinePrefix is the stored format's version. Any change needs a new one, and later releases must read this one.
	baselinePrefix = "v1."
	// mostStored keeps the ConfigMap under the API server's 1 MiB. Further baselines live in memory alone.
	mostStored = 5000
)

// Baselines keeps baselines in one ConfigMap, under the key "v1.UID.CONTAINER". A value
// is a hash of the repository and tag, a space, and the digest.
type Baselines struct {
	client typedcorev1.ConfigMapInterface
	name   string
	log    logrus.FieldLogger
	dirty  chan struct{}

	mu      sync.Mutex
	entries map[string]string
	// version is the ConfigMap's resourceVersion when it was last read or written, or empty.
	version string
}

// NewBaselines returns an empty store. With a nil client it lives in memory alone.
func NewBaselines(client typedcorev1.ConfigMapInterface, name string, log logrus.FieldLogger) *Baselines {
	return &Baselines{client: client, name: name, log: log, dirty: make(chan struct{}, 1), entries: map[string]string{}}
}

// Load reads what earlier processes stored for the workloads that still exist.
// It keeps entries in another format as they are, since a later release may have written them.
func (s *Baselines) Load(ctx context.Context, exists func(types.UID) bool) error {
	if s.client == nil {
		return nil
	}
	stored, err := s.client.Get(ctx, s.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("read ConfigMap %q: %w", s.name, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version = stored.ResourceVersion
	for key, value := range stored.Data {
		rest, ours := strings.CutPrefix(key, baselinePrefix)
		if uid, _, _ := strings.Cut(rest, "."); !ours || exists(types.UID(uid)) {
			s.entries[key] = value
		}
	}
	return nil
}

// Get returns the baseline of a container's tag, or an empty digest.
func (s *Baselines) Get(uid types.UID, container string, ref image.Reference) image.Digest {
	s.mu.Lock()
	defer s.mu.Unlock()
	text, ok := strings.CutPrefix(s.entries[keyOf(uid, container)], tagHash(ref))
	if digest, err := image.ParseDigest(text); ok && err == nil {
		return digest
	}
	return ""
}

// Put sets a baseline. Run stores it soon after.
func (s *Baselines) Put(uid types.UID, container string, ref image.Reference, digest image.Digest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries[keyOf(uid, container)] = tagHash(ref) + string(digest)
	s.touch()
}

// Forget drops a container's baseline. It leaves the ConfigMap with the next write.
func (s *Baselines) Forget(uid types.UID, container string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.entries, keyOf(uid, container))
}

func keyOf(uid types.UID, container string) string {
	return baselinePrefix + string(uid) + "." + container
}

func tagHash(ref image.Reference) string {
	sum := sha256.Sum256([]byte(string(ref.Repository) + ":" + ref.EffectiveTag()))
	return fmt.Sprintf("%x ", sum[:4])
}

func (s *Baselines) touch() {
	select {
	case s.dirty <- struct{}{}:
	default:
	}
}

// Run stores changes, at most once a second, until the context ends.
func (s *Baselines) Run(ctx context.Context) {
	if s.client == nil {
		return
	}
	defer s.writeAtStop(ctx)
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.dirty:
		}
		pause := time.Second
		if err := s.write(ctx); err != nil {
			s.touch()
			if pause = 15 * time.Second; ctx.Err() == nil {
				s.log.WithError(err).Warn("baselines are not stored yet")
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (s *Baselines) write(ctx context.Context) error {
	next, _ := s.snapshot()
	stored, err := s.client.Update(ctx, next, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		stored, err = s.client.Create(ctx, next, metav1.CreateOptions{})
	}
	if err != nil {
		return fmt.Errorf("write ConfigMap %q: %w", s.name, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version = stored.ResourceVersion
	return nil
}

// writeAtStop stores the last changes, unless a new leader has written meanwhile.
func (s *Baselines) writeAtStop(ctx context.Context) {
	if len(s.dirty) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	next, version := s.snapshot()
	var err error
	if next.ResourceVersion = version; version == "" {
		_, err = s.client.Create(ctx, next, metav1.CreateOptions{})
	} else {
		_, err = s.client.Update(ctx, next, metav1.UpdateOptions{})
	}
	if err != nil {
		s.log.WithError(err).Warn("cannot store the newest baselines before stopping")
	}
}

func (s *Baselines) snapshot() (next *corev1.ConfigMap, version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	data := maps.Clone(s.entries)
	if len(data) > mostStored {
		s.log.Warnf("only %d of %d baselines will survive a restart", mostStored, len(data))
		maps.DeleteFunc(data, func(string, string) bool { return len(data) > mostStored })
	}
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: s.name}, Data: data}, s.version
}
