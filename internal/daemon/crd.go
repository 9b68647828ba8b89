package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/client-go/rest"

	"skeg.dev/skeg/internal/kube"
)

const (
	reinstallTimeout = 30 * time.Second
	// maxWatchBackoff is above the longest pause between an informer's retries. After a longer pause, the CRD must have been back.
	maxWatchBackoff = 2 * time.Minute
)

// crdInstaller reinstalls the CRD if it is deleted while the daemon runs.
type crdInstaller struct {
	api    rest.Interface
	dryRun bool
	log    logrus.FieldLogger

	// attempt is held during an attempt, since the informers of all namespaces notice the deletion at once.
	attempt sync.Mutex

	mu sync.Mutex
	// err is why the last attempt failed, and failedAt is when.
	err      error
	failedAt time.Time
}

// reinstall is called after each retry of a watch that finds no CRD. It logs only one line for a run of such calls.
func (i *crdInstaller) reinstall(ctx context.Context) {
	i.attempt.Lock()
	defer i.attempt.Unlock()
	attemptCtx, cancel := context.WithTimeout(ctx, reinstallTimeout)
	defer cancel()
	state, err := kube.CheckCRD(attemptCtx, i.api)
	switch {
	case err != nil:
	case state != kube.CRDMissing:
		return
	case i.dryRun:
		err = errors.New("a dry run does not install it")
	default:
		err = kube.EnsureCRD(attemptCtx, i.api)
	}
	if ctx.Err() == nil {
		i.recordResult(err)
	}
}

func (i *crdInstaller) recordResult(err error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	alreadyLogged := i.err != nil && time.Since(i.failedAt) < maxWatchBackoff
	i.err, i.failedAt = err, time.Now()
	if err == nil {
		i.log.Warn("the ImageUpdate CRD was deleted, and the records with it; it has been reinstalled")
	} else if !alreadyLogged {
		i.log.WithError(err).Error("the ImageUpdate CRD was deleted, and no update can go ahead until it is back")
	}
}

// missingError explains a missing CRD to the readiness check.
func (i *crdInstaller) missingError() error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.err == nil {
		return errors.New("the ImageUpdate CRD was deleted, and is being reinstalled")
	}
	return fmt.Errorf("the ImageUpdate CRD was deleted: %w", i.err)
}

// checkReady fails while the CRD is missing, since no update can be recorded then.
func (d *daemon) checkReady() error {
	if d.records.Missing() {
		return d.crd.missingError()
	}
	return nil
}
