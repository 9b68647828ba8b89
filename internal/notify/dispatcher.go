package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"

	"skeg.dev/skeg/internal/update"
)

const (
	// maxAge is the age at which an undelivered notice is dropped.
	maxAge = 24 * time.Hour
	// notFoundTimeout is how long a notice is retried while the receiver answers that it is not found. It is long
	// enough for an ingress, or the server behind it, to restart.
	notFoundTimeout = time.Hour
)

// Dispatcher queues notices and delivers them. Each receiver has its own queue, so a slow one delays no other. It is
// safe for concurrent use.
type Dispatcher struct {
	level     update.Level
	origin    origin
	receivers []receiver
	// configured also includes the skipped receivers. Otherwise the name of one in a workload's notify setting would
	// be read as a Slack channel.
	configured []receiver
	queues     map[string]*queue
	log        logrus.FieldLogger
	metrics    *metrics
}

// New checks config without using the network. The registerer may be nil.
func New(config Config, log logrus.FieldLogger, registerer prometheus.Registerer) (*Dispatcher, error) {
	level, err := parseLevel(config.level)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", settingName("notification-level"), err)
	}
	from, err := config.origin()
	if err != nil {
		return nil, err
	}
	receivers, err := config.receivers(log)
	if err != nil {
		return nil, err
	}
	return newDispatcher(level, from, receivers, log, registerer)
}

func newDispatcher(
	level update.Level, from origin, receivers []receiver, log logrus.FieldLogger, registerer prometheus.Registerer,
) (*Dispatcher, error) {
	queues := map[string]*queue{}
	var usable []receiver
	var skipped []string
	for _, to := range receivers {
		if to.unusable != nil {
			log.WithField("receiver", to.name).WithError(to.unusable).Warn("skipped a receiver, which will get no notices")
			skipped = append(skipped, to.name)
			continue
		}
		usable = append(usable, to)
		queues[to.name] = newQueue()
	}
	m, err := newMetrics(registerer, queues, skipped)
	if err != nil {
		return nil, err
	}
	return &Dispatcher{
		level: level, origin: from, receivers: usable, configured: receivers, queues: queues, log: log, metrics: m,
	}, nil
}

// Run delivers notices until ctx ends. It does not call done for the notices that are still queued at that point.
func (d *Dispatcher) Run(ctx context.Context) {
	var workers sync.WaitGroup
	for _, to := range d.receivers {
		for range max(to.parallel, 1) {
			workers.Go(func() {
				q := d.queues[to.name]
				for job := q.take(ctx); job != nil; job = q.take(ctx) {
					d.deliver(ctx, to, job)
				}
			})
		}
	}
	<-ctx.Done()
	workers.Wait()
}

// Receivers returns the names of the receivers that should get n, according to its level and its channels.
func (d *Dispatcher) Receivers(n Notice) []string {
	if rankOf(n.Level) < rankOf(d.level) {
		return nil
	}
	var names []string
	route := parseRoute(n.Channels, d.configured)
	for _, to := range d.receivers {
		if route.reaches(to.name) {
			names = append(names, to.name)
		}
	}
	return names
}

// Send queues n for the named receiver, and never blocks. Once n has been delivered or permanently dropped, done is
// called with no lock held. done may be nil.
//
// If the receiver is unknown or has recently had n, Send calls done before it returns. If n is already queued or the
// queue is full, Send does nothing and done is never called.
func (d *Dispatcher) Send(name string, n Notice, done func()) {
	if done == nil {
		done = func() {}
	}
	n = n.sanitized(time.Now())
	at := slices.IndexFunc(d.receivers, func(to receiver) bool { return to.name == name })
	if at < 0 {
		d.logFor(name, n).Warn("dropped a notice for a receiver that is no longer configured")
		done()
		return
	}
	route := parseRoute(n.Channels, d.configured)
	n.Channels = nil
	switch d.queues[name].add(&delivery{notice: n, channels: route.channelsOf(d.receivers[at]), done: done}) {
	case added:
		if len(route.ignored) > 0 {
			d.logFor(name, n).WithField("entries", cleanLine(strings.Join(route.ignored, ","), maxName)).
				Warn("ignored entries of the notify setting: it takes up to ten channels or configured receivers")
		}
	case alreadyCompleted:
		done()
	case queueFull:
		d.metrics.deferred.WithLabelValues(name).Inc()
	case alreadyQueued:
	}
}

// deliver sends the notice to each channel that does not have it yet. It then completes the job, or queues it for a
// retry if any channel remains.
func (d *Dispatcher) deliver(ctx context.Context, to receiver, job *delivery) {
	q := d.queues[to.name]
	if time.Since(job.notice.Time) > maxAge {
		d.logFor(to.name, job.notice).Error("gave up on a notice that is over a day old")
		d.metrics.results.WithLabelValues(to.name, resultExpired).Inc()
		q.complete(job)
		return
	}
	var remaining []string
	for _, channel := range job.channels {
		if q.isThrottled() || !d.attempt(ctx, to, job, channel) {
			remaining = append(remaining, channel)
		}
	}
	job.channels = remaining
	if len(remaining) > 0 {
		q.retry(job)
		return
	}
	q.complete(job)
}

// attempt sends once and reports whether the channel needs no further try.
func (d *Dispatcher) attempt(ctx context.Context, to receiver, job *delivery, channel string) bool {
	sendCtx, cancel := context.WithTimeout(ctx, cmp.Or(to.timeout, sendTimeout))
	defer cancel()
	q, log := d.queues[to.name], d.logFor(to.name, job.notice)
	err := to.send(sendCtx, job.notice, d.origin, channel)
	if err == nil {
		log.Debug("delivered a notice")
		d.metrics.results.WithLabelValues(to.name, resultDelivered).Inc()
		q.succeeded()
		return true
	}
	if ctx.Err() != nil {
		return false
	}
	log = log.WithField(logrus.ErrorKey, redactError(err, to.secrets))
	d.metrics.failures.WithLabelValues(to.name).Inc()
	var pause throttledError
	errors.As(err, &pause)
	shouldLog := q.failed(pause.wait)
	addressIsGone := job.recordFailure(err, time.Now()) >= notFoundTimeout
	if addressIsGone || errors.As(err, &permanentError{}) {
		log.Error("gave up on a notice that the receiver refused")
		d.metrics.results.WithLabelValues(to.name, resultRefused).Inc()
		return true
	}
	if shouldLog {
		log.Warn("could not deliver a notice; will keep trying")
	}
	return false
}

func (d *Dispatcher) logFor(name string, n Notice) logrus.FieldLogger {
	return d.log.WithFields(logrus.Fields{"receiver": cleanLine(name, maxName), "workload": n.identifier(), "notice": n.ID})
}
