package docs

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus/hooks/test"
	"github.com/spf13/pflag"

	"skeg.dev/skeg/internal/controller"
	"skeg.dev/skeg/internal/notify"
	"skeg.dev/skeg/registry"
	"skeg.dev/skeg/trigger/webhook"
)

var (
	metricName      = regexp.MustCompile(`\b(skeg_[a-z_]+)`)
	metricInSource  = regexp.MustCompile(`"(skeg_[a-z_]+)"`)
	metricDescribed = regexp.MustCompile(`fqName: "(\w+)".*constLabels: \{(.*)\}, variableLabels: \{(.*)\}\}$`)
	labelValue      = regexp.MustCompile(`="[^"]*"`)
)

// webhooks returns a handler that tracks and stores nothing.
func webhooks(t *testing.T, metrics prometheus.Registerer) *webhook.Handler {
	t.Helper()
	log, _ := test.NewNullLogger()
	handler, err := webhook.New(webhook.Options{
		Tracked: struct{ webhook.Tracked }{}, Inbox: struct{ webhook.Inbox }{}, Log: log, Registerer: metrics,
	})
	must(t, err)
	return handler
}

// registered returns the labels of each metric. It asks for descriptions, since a scrape hides a metric with no series.
func registered(t *testing.T) facts {
	t.Helper()
	log, _ := test.NewNullLogger()
	metrics := prometheus.NewRegistry()
	controller.New(controller.Options{Cache: struct{ controller.Cache }{}, Log: log, Registerer: metrics})
	webhooks(t, metrics)
	_, err := registry.New(registry.Options{Registerer: metrics})
	must(t, err)
	var notices notify.Config
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	notices.Flags(flags)
	must(t, flags.Set("webhook-endpoint", "http://127.0.0.1:1"))
	must(t, flags.Set("shoutrrr-urls", "unknown://"))
	_, err = notify.New(notices, log, metrics)
	must(t, err)

	descriptions := make(chan *prometheus.Desc)
	go func() {
		metrics.Describe(descriptions)
		close(descriptions)
	}()
	labels := facts{}
	for description := range descriptions {
		if match := metricDescribed.FindStringSubmatch(description.String()); match != nil {
			labels[match[1]] = sorted(strings.Fields(strings.ReplaceAll(labelValue.ReplaceAllString(match[2], "")+" "+match[3], ",", " ")))
		}
	}
	return labels
}

func sorted(words []string) string { return strings.Join(slices.Sorted(slices.Values(words)), " ") }

func documentedMetrics(t *testing.T) facts {
	t.Helper()
	labels := facts{}
	for _, r := range rows(t, "metrics.md", "Metric", "Labels") {
		labels[unquote(r["Metric"])] = sorted(quoted(r["Labels"]))
	}
	return labels
}

func TestTheMetricsAndTheirLabels(t *testing.T) {
	expectSame(t, "metrics.md", documentedMetrics(t), registered(t))
}

// This also finds the metrics of a part that the test above does not build.
func TestEveryMetricThatIsNamedAnywhereIsInTheReference(t *testing.T) {
	documented := documentedMetrics(t)
	named := map[string][]string{"the code": captures(metricInSource, source(t, "internal", "provider", "registry", "trigger"))}
	for page, text := range pages(t) {
		named[page] = captures(metricName, text)
	}
	for where, metrics := range named {
		for _, metric := range metrics {
			if _, ok := documented[metric]; !ok {
				t.Errorf("%s names %s, which metrics.md lacks", where, metric)
			}
		}
	}
}
