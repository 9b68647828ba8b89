package controller

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"skeg.dev/skeg/api/v1alpha1"
)

type metrics struct {
	controller *Controller
	leading    atomic.Bool

	updates   *prometheus.CounterVec
	duration  prometheus.Histogram
	evictions prometheus.Counter
	errors    prometheus.Counter

	leader, workloads, images, invalid, rolling, pending *prometheus.Desc
}

func newMetrics(c *Controller) *metrics {
	factory := promauto.With(c.Registerer)
	counter := func(name, help string) prometheus.CounterOpts { return prometheus.CounterOpts{Name: name, Help: help} }
	m := &metrics{
		controller: c,
		updates:    factory.NewCounterVec(counter("skeg_updates_total", "Updates that have ended, by phase."), []string{"phase"}),
		evictions:  factory.NewCounter(counter("skeg_evictions_total", "Old pods evicted.")),
		errors:     factory.NewCounter(counter("skeg_reconcile_errors_total", "Reconciles and deliveries that failed and were tried again.")),
		duration: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "skeg_rollout_duration_seconds", Help: "Time from the start of a rollout to its success.",
			Buckets: []float64{5, 15, 30, 60, 120, 300, 600, 1800, 3600},
		}),
		leader:    prometheus.NewDesc("skeg_leader", "1 on the replica that applies updates, 0 on a standby.", nil, nil),
		workloads: prometheus.NewDesc("skeg_managed_workloads", "Workloads that have a policy.", nil, nil),
		images:    prometheus.NewDesc("skeg_tracked_images", "Containers and image volumes that have a policy.", nil, nil),
		invalid:   prometheus.NewDesc("skeg_invalid_workloads", "Workloads whose updates a bad setting has stopped.", nil, nil),
		rolling:   prometheus.NewDesc("skeg_rollouts_in_progress", "Updates that are Rolling.", nil, nil),
		pending:   prometheus.NewDesc("skeg_updates_pending", "Updates that are Pending, by what holds them.", []string{"reason"}, nil),
	}
	// A series that starts at one would hide the first failure from increase().
	for _, phase := range []v1alpha1.Phase{
		v1alpha1.PhaseSucceeded, v1alpha1.PhaseFailed, v1alpha1.PhaseTimedOut, v1alpha1.PhaseApplied,
		v1alpha1.PhaseSuperseded, v1alpha1.PhaseRejected, v1alpha1.PhaseExpired,
	} {
		m.updates.WithLabelValues(string(phase))
	}
	if c.Registerer != nil {
		c.Registerer.MustRegister(m)
	}
	return m
}

func (m *metrics) finished(u *v1alpha1.ImageUpdate) {
	m.updates.WithLabelValues(string(u.Status.Phase)).Inc()
	if u.Status.Phase == v1alpha1.PhaseSucceeded {
		m.duration.Observe(u.Status.FinishedAt.Sub(u.Status.Rollout.StartedAt.Time).Seconds())
	}
}

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{m.leader, m.workloads, m.images, m.invalid, m.rolling, m.pending} {
		out <- desc
	}
}

// Collect counts from the caches, so the gauges cannot drift from the truth.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	counts := map[*prometheus.Desc]int{m.leader: 0, m.workloads: 0, m.images: 0, m.invalid: 0, m.rolling: 0}
	pending := map[string]int{}
	if m.leading.Load() {
		counts[m.leader] = 1
	}
	for _, w := range m.controller.Cache.Workloads() {
		counts[m.images] += len(w.Settings.Rules)
		if w.Invalid != nil {
			counts[m.invalid]++
		} else if w.Settings.Managed() {
			counts[m.workloads]++
		}
		for _, u := range m.controller.Records.Open(w) {
			switch u.Status.Phase {
			case v1alpha1.PhaseRolling:
				counts[m.rolling]++
			case v1alpha1.PhasePending:
				pending[u.Status.Reason]++
			default:
			}
		}
	}
	for desc, n := range counts {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(n))
	}
	for reason, n := range pending {
		out <- prometheus.MustNewConstMetric(m.pending, prometheus.GaugeValue, float64(n), reason)
	}
}
