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
	// maxStoredBaselines keeps the ConfigMap under the API server's limit of 1 MiB. Any further baselines are kept
	// only in memory.
	maxStoredBaselines = 5000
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
	// resourceVersion is the ConfigMap's resourceVersion when it was last read or written, or empty.
	resourceVersion string
}

// NewBaselines returns an empty store. If the client is nil, the baselines are kept only in memory.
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
	s.resourceVersion = stored.ResourceVersion
	for key, value := range stored.Data {
		suffix, knownFormat := strings.CutPrefix(key, baselinePrefix)
		if uid, _, _ := strings.Cut(suffix, "."); !knownFormat || exists(types.UID(uid)) {
			s.entries[key] = value
		}
	}
	return nil
}

// Get returns the baseline of a container's tag, or an empty digest.
func (s *Baselines) Get(uid types.UID, container string, ref image.Reference) image.Digest {
	s.mu.Lock()
	defer s.mu.Unlock()
	text, ok := strings.CutPrefix(s.entries[baselineKey(uid, container)], baselineTagHash(ref))
	if digest, err := image.ParseDigest(text); ok && err == nil {
		return digest
	}
	return ""
}

// Put sets a baseline. Run stores it soon after.
func (s *Baselines) Put(uid types.UID, container string, ref image.Reference, digest image.Digest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries[baselineKey(uid, container)] = baselineTagHash(ref) + string(digest)
	s.markDirty()
}

// Forget removes a container's baseline. That causes no write, so it stays in the ConfigMap until the next one.
func (s *Baselines) Forget(uid types.UID, container string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.entries, baselineKey(uid, container))
}

func baselineKey(uid types.UID, container string) string {
	return baselinePrefix + string(uid) + "." + container
}

func baselineTagHash(ref image.Reference) string {
	sum := sha256.Sum256([]byte(string(ref.Repository) + ":" + ref.EffectiveTag()))
	return fmt.Sprintf("%x ", sum[:4])
}

func (s *Baselines) markDirty() { wakeWriter(s.dirty) }

// Run stores changes, at most once a second, until the context ends.
func (s *Baselines) Run(ctx context.Context) {
	if s.client == nil {
		return
	}
	defer s.writeOnShutdown(ctx)
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.dirty:
		}
		delay := time.Second
		if err := s.write(ctx); err != nil {
			s.markDirty()
			delay = 15 * time.Second
			if ctx.Err() == nil {
				s.log.WithError(err).Warn("baselines are not stored yet")
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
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
	s.resourceVersion = stored.ResourceVersion
	return nil
}

// writeOnShutdown stores the last changes, unless a new leader has written meanwhile.
func (s *Baselines) writeOnShutdown(ctx context.Context) {
	if len(s.dirty) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	next, resourceVersion := s.snapshot()
	var err error
	next.ResourceVersion = resourceVersion
	if resourceVersion == "" {
		_, err = s.client.Create(ctx, next, metav1.CreateOptions{})
	} else {
		_, err = s.client.Update(ctx, next, metav1.UpdateOptions{})
	}
	if err != nil {
		s.log.WithError(err).Warn("cannot store the newest baselines before stopping")
	}
}

func (s *Baselines) snapshot() (next *corev1.ConfigMap, resourceVersion string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	data := maps.Clone(s.entries)
	if len(data) > maxStoredBaselines {
		s.log.Warnf("only %d of %d baselines will survive a restart", maxStoredBaselines, len(data))
		maps.DeleteFunc(data, func(string, string) bool { return len(data) > maxStoredBaselines })
	}
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: s.name}, Data: data}, s.resourceVersion
}
