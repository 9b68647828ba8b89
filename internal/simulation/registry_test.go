package simulation

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/registry"
)

type behaviour int

const (
	healthy behaviour = iota
	crashesTwice
	crashes
	// neverReady runs for ever, and as an init container never completes.
	neverReady
	// diesLater gets ready, and exits a while after each start.
	diesLater
	// hangsLater gets ready, and after a while fails its probe for good.
	hangsLater
)

// build is one image, with what has truly happened to it.
type build struct {
	container *container
	tag       string
	behaviour behaviour
	pushedAt  time.Time
	// lifetime is how long a build runs well before it dies or hangs.
	lifetime time.Duration

	// released is true once a gate may let it through for a reason other than its age.
	released            bool
	setByHand, wasReady bool
	// takenAsChosen is true if its tag served it while no pod could show what the owner had chosen.
	takenAsChosen bool
	// promoted is true once a follower has begun an update to it.
	promoted bool
	// readyFor is how long some pod has been ready on it.
	readyFor time.Duration
	// crashSeen is true once a record has reported a crash of a build that dies later.
	crashSeen bool
	// mayBeBlocked is true once a person has refused it, or its rollout has failed while a broken image was about.
	mayBeBlocked bool
	// started is true once Skeg has begun an update to it, and hasVerdict once a notice has reported how that ended.
	started, hasVerdict bool
	// recordLost is true if its record was deleted, and the daemon could not create it again.
	recordLost bool
}

func (b *build) good() bool { return b.behaviour <= crashesTwice }

func (w *world) push(c *container, b behaviour) {
	if b >= diesLater && c.role == policy.RoleInit {
		b = crashes
	}
	name := fmt.Sprintf("%s%02d", c.name, len(c.pushed))
	digest := image.Digest("sha256:" + name + strings.Repeat("0", 64-len(name)))
	switch {
	case c.follows:
		c.newestTag = "latest"
	case c.byPush:
		c.newestTag = fmt.Sprintf("sha-%08x", crc32.ChecksumIEEE([]byte(name)))
	default:
		c.newestTag = fmt.Sprintf("1.%d.0", len(c.pushed))
	}
	lifetime := time.Duration(4+w.rng.IntN(30)) * time.Second
	w.builds[digest] = &build{container: c, tag: c.newestTag, behaviour: b, pushedAt: time.Now(), lifetime: lifetime}
	c.tags[c.newestTag], c.pushed = digest, append(c.pushed, digest)
	w.logf("push %s:%s %s, behaviour %d", c.name, c.newestTag, digest.Short(), b)
}

func (w *world) containerOf(repository image.Repository) *container {
	return w.containers[slices.IndexFunc(w.containers, func(c *container) bool { return c.repository == repository })]
}

// fakeRegistry answers with what it served when the request reached it, a little later.
type fakeRegistry struct{ *world }

func (r fakeRegistry) respond(repo image.Repository, read func() error) error {
	// Each repository has its own delay, since answers that came at the same instant would be handled in any order.
	time.Sleep(7*time.Millisecond + time.Duration(r.containerOf(repo).index)*137*time.Microsecond)
	r.mu.Lock()
	err, delay := read(), 13*time.Millisecond
	if time.Now().Before(r.registryDownUntil) {
		err = errors.New("connection refused")
	}
	if r.chance(5, "slow registry") {
		delay += 2 * time.Second
	}
	r.mu.Unlock()
	time.Sleep(delay)
	return err
}

func (r fakeRegistry) Tags(_ context.Context, _ registry.Access, repo image.Repository, _ time.Time) (tags registry.Tags, err error) {
	err = r.respond(repo, func() error {
		tags = registry.NewTags(slices.Collect(maps.Keys(r.containerOf(repo).tags))...)
		return nil
	})
	return tags, err
}

func (r fakeRegistry) Digest(_ context.Context, _ registry.Access, repo image.Repository, name string, _ time.Time) (digest image.Digest, err error) {
	err = r.respond(repo, func() error {
		digest = r.containerOf(repo).tags[name]
		if b := r.builds[image.Digest(name)]; b != nil && b.container.repository == repo {
			digest = image.Digest(name)
		}
		if digest == "" {
			return registry.ErrNotFound
		}
		return nil
	})
	return digest, err
}

func (fakeRegistry) Manifest(_ context.Context, _ registry.Access, _ image.Repository, digest image.Digest, _ []image.Platform) (image.Manifest, error) {
	// A digest has the number of its push. The virtual clock starts in a year that would not pass for a real build date.
	number, _ := strconv.Atoi(string(digest)[len("sha256:a"):][:2])
	built := time.Date(2024, time.January, 1, number, 0, 0, 0, time.UTC)
	return image.Manifest{Digest: digest, Builds: []image.Build{{Platform: platform(), Manifest: digest, Config: "config-" + digest, Created: built}}}, nil
}

func (r fakeRegistry) Fetch(ctx context.Context, a registry.Access, repo image.Repository, tag string, since time.Time, platforms []image.Platform) (image.Manifest, error) {
	digest, err := r.Digest(ctx, a, repo, tag, since)
	if err != nil {
		return image.Manifest{}, err
	}
	return r.Manifest(ctx, a, repo, digest, platforms)
}
