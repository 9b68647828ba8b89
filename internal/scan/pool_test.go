package scan

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"skeg.dev/skeg/image"
)

// hang submits five scans for each of many repositories, which fail after a request's timeout.
func hang(p *pool, repositories int, running *atomic.Int32) {
	for i := range 5 * repositories {
		p.submit(image.Repository(fmt.Sprint("registry.test/hangs-", i/5)), false, func(context.Context) bool {
			running.Add(1)
			defer running.Add(-1)
			time.Sleep(30 * time.Second)
			return false
		})
	}
}

func markHanging(p *pool, repository image.Repository) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hanging[repository] = true
}

func waitOfHealthy(p *pool, urgent bool) time.Duration {
	began, done := time.Now(), make(chan struct{})
	p.submit("registry.test/healthy", urgent, func(context.Context) bool {
		close(done)
		return true
	})
	<-done
	return time.Since(began)
}

func TestHangingRepositoriesHardlyDelayAHealthyOneOnTheirHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, running := newPool(t.Context()), new(atomic.Int32)
		hang(p, 200, running)
		if urgent, routine := waitOfHealthy(p, true), waitOfHealthy(p, false); urgent > 0 || routine > 3*time.Second {
			t.Errorf("at first, a webhook waited %s and a poll %s", urgent, routine)
		}
		p.running.Wait()

		hang(p, 200, running)
		if routine := waitOfHealthy(p, false); routine > 0 {
			t.Errorf("once they are known to hang, a poll waited %s", routine)
		}
		time.Sleep(10 * time.Second)
		if got := running.Load(); got != 5*maxActive {
			t.Errorf("%d scans run, want those of %d repositories", got, maxActive)
		}
		if p.running.Wait(); len(p.hosts) > 0 {
			t.Errorf("the pool still has %v", p.hosts)
		}
	})
}

func TestARegistryThatAnswersNothingGetsABoundedNumberOfRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, running := newPool(t.Context()), new(atomic.Int32)
		hang(p, 1000, running)
		time.Sleep(25 * time.Second)
		if got := running.Load(); got != maxActive+5*maxOverdue {
			t.Errorf("%d scans run", got)
		}
		p.running.Wait()
	})
}

func TestAScanThatBecomesUrgentLeavesTheQueueAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, running, done := newPool(t.Context()), new(atomic.Int32), new(atomic.Bool)
		hang(p, 200, running)
		p.submit("registry.test/healthy", false, func(context.Context) bool { return !done.Swap(true) })
		p.makeUrgent("registry.test/unknown")
		if synctest.Wait(); done.Load() {
			t.Fatal("the routine scan did not have to wait")
		}
		p.makeUrgent("registry.test/healthy")
		if synctest.Wait(); !done.Load() {
			t.Error("the scan still waits")
		}
		p.running.Wait()
	})
}

func TestARepositoryThatHungOnceGetsItsTurnBesideSlowAndHangingOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, running := newPool(t.Context()), new(atomic.Int32)
		hang(p, 200, running)
		time.Sleep(10 * time.Second)
		markHanging(p, "registry.test/healthy")
		if routine := waitOfHealthy(p, false); routine > 0 {
			t.Errorf("beside slow repositories, a poll waited %s", routine)
		}
		p.running.Wait()

		hang(p, 200, running)
		markHanging(p, "registry.test/healthy")
		if urgent := waitOfHealthy(p, true); urgent > 0 {
			t.Errorf("beside hanging repositories, a rollback waited %s", urgent)
		}
		p.running.Wait()
	})
}
