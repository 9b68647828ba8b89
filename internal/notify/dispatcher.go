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
)

const (
	// maxAge is when a notice stops being news.
	maxAge = 24 * time.Hour
	// notFoundTimeout is how long a notice is sent to an address that is not
	// found. It outlasts the restart of an ingress or of the server behind it.
	notFoundTimeout = time.Hour
)

// Dispatcher queues notices and delivers them, to each receiver on its own.
// It is safe for concurrent use.
type Dispatcher struct {
	level     Level
	origin    origin
	receivers []receiver
	// configured has the skipped receivers too, or a workload that names one would be taken to name a Slack channel.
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

func newDispatcher(level Level, from origin, receivers []receiver, log logrus.FieldLogger, registerer prometheus.Registerer) (*Dispatcher, error) {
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
	return &Dispatcher{level: level, origin: from, receivers: usable, configured: receivers, queues: queues, log: log, metrics: m}, nil
}

// Run delivers until ctx ends. What is still queued then is not reported done.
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

// Receivers names those that should get n, by its level and its channels.
func (d *Dispatcher) Receivers(n Notice) []string {
	if n.Level.rank() < d.level.rank() {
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

// Send queues n for the named receiver and never blocks. It calls done, which
// may be nil, with no lock held once n is delivered or given up for good: before
// it returns if the receiver is unknown, or has just had n. It ignores n, and
// done, if n is queued already or the queue is full.
func (d *Dispatcher) Send(name string, n Notice, done func()) {
	if done == nil {
		done = func() {}
	}
	n = n.cleaned(time.Now())
	at := slices.IndexFunc(d.receivers, func(to receiver) bool { return to.name == name })
	if at < 0 {
		d.logFor(name, n).Warn("dropped a notice for a receiver that is no longer configured")
		done()
		return
	}
	route := parseRoute(n.Channels, d.configured)
	n.Channels = nil
	switch d.queues[name].add(&delivery{notice: n, channels: route.channelsOf(d.receivers[at]), done: done}) {
	case admitted:
		if len(route.ignored) > 0 {
			d.logFor(name, n).WithField("entries", cleanLine(strings.Join(route.ignored, ","), maxName)).
				Warn("ignored entries of the notify setting: it takes up to ten channels or configured receivers")
		}
	case alreadySettled:
		done()
	case noRoom:
		d.metrics.deferred.WithLabelValues(name).Inc()
	case alreadyQueued:
	}
}

// deliver tries each channel that still lacks the notice, then settles the
// job or puts it back.
func (d *Dispatcher) deliver(ctx context.Context, to receiver, job *delivery) {
	q := d.queues[to.name]
	if time.Since(job.notice.Time) > maxAge {
		d.logFor(to.name, job.notice).Error("gave up on a notice that is over a day old")
		d.metrics.settled.WithLabelValues(to.name, resultExpired).Inc()
		q.settle(job)
		return
	}
	var owed []string
	for _, channel := range job.channels {
		if q.throttled() || !d.attempt(ctx, to, job, channel) {
			owed = append(owed, channel)
		}
	}
	if job.channels = owed; len(owed) > 0 {
		q.retry(job)
		return
	}
	q.settle(job)
}

// attempt sends once and reports whether the channel needs no further try.
func (d *Dispatcher) attempt(ctx context.Context, to receiver, job *delivery, channel string) bool {
	limited, cancel := context.WithTimeout(ctx, cmp.Or(to.timeout, sendTimeout))
	defer cancel()
	q, log := d.queues[to.name], d.logFor(to.name, job.notice)
	err := to.send(limited, job.notice, d.origin, channel)
	if err == nil {
		log.Debug("delivered a notice")
		d.metrics.settled.WithLabelValues(to.name, resultDelivered).Inc()
		q.succeeded()
		return true
	}
	if ctx.Err() != nil {
		return false
	}
	log = log.WithField(logrus.ErrorKey, describe(err, to.secrets))
	d.metrics.failures.WithLabelValues(to.name).Inc()
	var pause throttled
	errors.As(err, &pause)
	news := q.failed(pause.wait)
	addressIsGone := job.recordFailure(err, time.Now()) >= notFoundTimeout
	if addressIsGone || errors.As(err, &refusal{}) {
		log.Error("gave up on a notice that the receiver refused")
		d.metrics.settled.WithLabelValues(to.name, resultRefused).Inc()
		return true
	}
	if news {
		log.Warn("could not deliver a notice; will keep trying")
	}
	return false
}

func (d *Dispatcher) logFor(name string, n Notice) logrus.FieldLogger {
	return d.log.WithFields(logrus.Fields{"receiver": cleanLine(name, maxName), "workload": n.identifier(), "notice": n.ID})
}
