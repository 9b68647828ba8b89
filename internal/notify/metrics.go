package notify

import (
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	resultDelivered = "delivered"
	resultRefused   = "refused"
	resultExpired   = "expired"
)

type metrics struct{ results, failures, deferred *prometheus.CounterVec }

func newMetrics(registerer prometheus.Registerer, queues map[string]*queue, skipped []string) (*metrics, error) {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &metrics{
		results:  counter("skeg_notifications_total", "Notices that were delivered or given up.", "receiver", "result"),
		failures: counter("skeg_notification_errors_total", "Attempts to deliver a notice that failed.", "receiver"),
		deferred: counter("skeg_notifications_deferred_total",
			"Times that a notice found the queue full and had to wait in the cluster.", "receiver"),
	}
	if registerer == nil {
		return m, nil
	}
	collectors := []prometheus.Collector{m.results, m.failures, m.deferred}
	for name, q := range queues {
		// A series that starts at zero lets an alert see its first increase.
		for _, result := range []string{resultDelivered, resultRefused, resultExpired} {
			m.results.WithLabelValues(name, result)
		}
		m.failures.WithLabelValues(name)
		m.deferred.WithLabelValues(name)
		collectors = append(collectors, prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "skeg_notifications_queued", Help: "Notices that wait for delivery.",
			ConstLabels: prometheus.Labels{"receiver": name},
		}, func() float64 { return float64(q.length()) }))
	}
	for _, name := range skipped {
		collectors = append(collectors, prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "skeg_notification_receiver_skipped", Help: "1 for a receiver whose URL cannot be used.",
			ConstLabels: prometheus.Labels{"receiver": name},
		}, func() float64 { return 1 }))
	}
	for _, collector := range collectors {
		if err := registerer.Register(collector); err != nil {
			return nil, fmt.Errorf("register notification metrics: %w", err)
		}
	}
	return m, nil
}
