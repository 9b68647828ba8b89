package cli

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
)

var noticeSeries = regexp.MustCompile(`(?m)^skeg_(notifications_total|notification_errors_total|notifications_queued|notification_receiver_skipped)` +
	`\{receiver="([^"]*)"(?:,result="(\w+)")?\} (\S+)$`)

// receiverCounts is what the daemon has counted for one receiver since it started.
type receiverCounts struct {
	delivered, lost, errors, queued float64
	skipped                         bool
}

func (d doctor) checkNotifiers(ctx context.Context, deployment appsv1.Deployment, port string) []finding {
	metrics, err := d.readMetrics(ctx, deployment, port)
	if err != nil {
		return findingf("notifiers", resultUnchecked, "read the daemon's metrics: %v", err)
	}
	return checkNotifierMetrics(metrics)
}

// readMetrics joins the metrics of all replicas, since only the leader sends.
func (d doctor) readMetrics(ctx context.Context, deployment appsv1.Deployment, port string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	pods := d.api.CoreV1().Pods(deployment.Namespace)
	running, err := d.runningPods(ctx, deployment)
	if err != nil {
		return "", err
	}
	var all strings.Builder
	for _, pod := range running {
		text, err := pods.ProxyGet("http", pod.Name, port, "/metrics", nil).DoRaw(ctx)
		if err != nil {
			return "", err
		}
		all.Write(text)
	}
	if all.Len() == 0 {
		return "", errors.New("no pod is running")
	}
	return all.String(), nil
}

func checkNotifierMetrics(metrics string) []finding {
	counts := map[string]receiverCounts{}
	for _, match := range noticeSeries.FindAllStringSubmatch(metrics, -1) {
		metric, receiver, result, number := match[1], match[2], match[3], match[4]
		c := counts[receiver]
		switch value, _ := strconv.ParseFloat(number, 64); {
		case metric == "notification_receiver_skipped":
			c.skipped = true
		case metric == "notifications_queued":
			c.queued += value
		case metric == "notification_errors_total":
			c.errors += value
		case result == "delivered":
			c.delivered += value
		default:
			c.lost += value
		}
		counts[receiver] = c
	}
	if len(counts) == 0 {
		return findingf("notifiers", resultWarning, "none is set up, so a failed update tells nobody")
	}
	var findings []finding
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		findings = append(findings, counts[name].check(name)...)
	}
	return findings
}

func (c receiverCounts) check(name string) []finding {
	const summary = "%s: %.0f delivered, %.0f waiting, %.0f given up, %.0f failed attempts; the daemon's log has the cause"
	isRetrying := c.queued > 0 && c.errors > 0
	switch {
	case c.skipped:
		return findingf("notifiers", resultWarning, "%s is skipped, because its URL cannot be used; the start of the daemon's log has the cause", name)
	case c.delivered == 0 && c.errors+c.lost > 0:
		return findingf("notifiers", resultProblem, summary, name, c.delivered, c.queued, c.lost, c.errors)
	case c.lost > 0 || isRetrying:
		return findingf("notifiers", resultWarning, summary, name, c.delivered, c.queued, c.lost, c.errors)
	case c.delivered == 0:
		return findingf("notifiers", resultUnchecked, "%s is set up, and has had nothing to send yet", name)
	}
	return findingf("notifiers", resultOK, "%s: %.0f delivered", name, c.delivered)
}
