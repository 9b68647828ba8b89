package webhook

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"
)

// Each sender and outcome may log a burst of lines and then one per interval,
// so junk can neither flood the log nor hide another sender's trouble.
const (
	logBurst            = 5
	logInterval         = time.Minute
	acceptedLogBurst    = 100
	acceptedLogInterval = time.Second
	// outcomeLogOnly is the log's topic for calls that log-only mode let in.
	outcomeLogOnly outcome = "tolerated"
)

// SenderActivity is the latest call to one sender's route.
type SenderActivity struct {
	Sender string
	At     time.Time
	// Outcome is accepted, unmatched, ignored, handshake, unauthorized, invalid or unavailable.
	Outcome string
}

// LastSeen returns the latest call of each sender that has called this
// process, sorted by sender.
func (h *Handler) LastSeen() []SenderActivity {
	h.recorder.mu.Lock()
	defer h.recorder.mu.Unlock()
	return slices.SortedFunc(maps.Values(h.recorder.lastSeen), func(a, b SenderActivity) int {
		return cmp.Compare(a.Sender, b.Sender)
	})
}

type logKey struct {
	sender  string
	outcome outcome
}

type logLimiter struct {
	limiter    *rate.Limiter
	suppressed int
}

// recorder reports calls in metrics, the log and LastSeen. Every label and key
// comes from a fixed set, never from a caller.
type recorder struct {
	log             logrus.FieldLogger
	requests        *prometheus.CounterVec
	events          *prometheus.CounterVec
	unauthenticated *prometheus.CounterVec
	duration        prometheus.Histogram

	mu          sync.Mutex
	lastSeen    map[string]SenderActivity
	logLimiters map[logKey]*logLimiter
}

func newRecorder(log logrus.FieldLogger, registerer prometheus.Registerer, all []sender) (*recorder, error) {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	r := &recorder{
		log:             log,
		requests:        counter("skeg_webhook_requests_total", "Webhook calls, by what became of them.", "sender", "outcome"),
		events:          counter("skeg_webhook_events_total", "Events in webhook calls that were answered with 200.", "sender", "outcome"),
		unauthenticated: counter("skeg_webhook_unauthenticated_total", "Webhook calls that only log-only mode let in.", "sender"),
		duration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "skeg_webhook_request_duration_seconds", Help: "Time taken to answer a webhook call.",
			Buckets: []float64{.005, .025, .1, .25, .5, 1, 5},
		}),
		lastSeen:    map[string]SenderActivity{},
		logLimiters: map[logKey]*logLimiter{},
	}
	// An alert on increase() misses a series' first step unless it starts at zero.
	for _, s := range all {
		r.requests.WithLabelValues(s.name(), string(outcomeUnauthorized))
		r.requests.WithLabelValues(s.name(), string(outcomeUnavailable))
	}
	if registerer == nil {
		return r, nil
	}
	for _, collector := range []prometheus.Collector{r.requests, r.events, r.unauthenticated, r.duration} {
		if err := registerer.Register(collector); err != nil {
			return nil, fmt.Errorf("register webhook metrics: %w", err)
		}
	}
	return r, nil
}

func (r *recorder) record(c *call, result reply, began time.Time) {
	name := c.sender.name()
	r.requests.WithLabelValues(name, string(result.Outcome)).Inc()
	r.duration.Observe(time.Since(began).Seconds())
	for _, e := range result.Events {
		r.events.WithLabelValues(name, string(e.Outcome)).Inc()
	}
	if len(c.sender.routes) > 0 {
		r.mu.Lock()
		r.lastSeen[name] = SenderActivity{Sender: name, At: began, Outcome: string(result.Outcome)}
		r.mu.Unlock()
	}
	if c.logOnly {
		r.unauthenticated.WithLabelValues(name).Inc()
		if log, ok := r.logger(c, outcomeLogOnly); ok {
			log.Warn("webhook has no valid token; it would be refused outside log-only mode")
		}
	}
	if log, ok := r.logger(c, result.Outcome); ok {
		logReply(log, result)
	}
}

// logger returns false if the topic has used up its lines. It never takes
// anything from the URL or the headers, where tokens are.
func (r *recorder) logger(c *call, about outcome) (logrus.FieldLogger, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := logKey{c.sender.name(), about}
	limit := r.logLimiters[key]
	if limit == nil {
		limit = &logLimiter{limiter: rate.NewLimiter(rate.Every(logInterval), logBurst)}
		if about == outcomeAccepted {
			limit.limiter = rate.NewLimiter(rate.Every(acceptedLogInterval), acceptedLogBurst)
		}
		r.logLimiters[key] = limit
	}
	if !limit.limiter.Allow() {
		limit.suppressed++
		return nil, false
	}
	fields := logrus.Fields{"sender": key.sender, "from": c.RemoteAddr}
	if limit.suppressed > 0 {
		fields["suppressed"], limit.suppressed = limit.suppressed, 0
	}
	return r.log.WithFields(fields), true
}

func logReply(log logrus.FieldLogger, result reply) {
	if result.status != 0 {
		log = log.WithFields(logrus.Fields{"status": result.status, logrus.ErrorKey: result.Error})
		if result.cause != nil {
			log = log.WithError(result.cause)
		}
		log.Warn("webhook refused")
		return
	}
	if at := slices.IndexFunc(result.Events, func(e eventReply) bool { return e.Outcome == result.Outcome }); at >= 0 {
		log = log.WithFields(result.Events[at].fields())
	}
	if len(result.Events) > 1 {
		log = log.WithField("events", len(result.Events))
	}
	log.Info("webhook " + string(result.Outcome))
}

func (e eventReply) fields() logrus.Fields {
	fields := logrus.Fields{
		"image": e.Image, "tag": e.Tag, "digest": e.Digest, "workloads": e.Workloads,
		"reason": e.Reason, "nearMiss": string(e.NearMiss),
	}
	maps.DeleteFunc(fields, func(_ string, value any) bool { return value == "" || value == 0 })
	return fields
}
