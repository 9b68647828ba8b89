package chart

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

var metricName = regexp.MustCompile(`\bskeg_[a-z_]+`)

const monitored = "{prometheusRule: {enabled: true}, grafanaDashboard: {enabled: true}}"

func specOf(t *testing.T, all manifests, kind string) map[string]any {
	t.Helper()
	for _, object := range all {
		if object.GetKind() == kind {
			return object.Object["spec"].(map[string]any)
		}
	}
	t.Fatalf("no %s is rendered", kind)
	return nil
}

// promtool runs in a folder that has the rules as rules.yaml.
func promtool(t *testing.T, rules any, args ...string) {
	t.Helper()
	text, err := yaml.Marshal(rules)
	must(t, err)
	cmd := command(t, "promtool", args...)
	cmd.Dir = t.TempDir()
	must(t, os.CopyFS(cmd.Dir, os.DirFS("testdata")))
	must(t, os.WriteFile(filepath.Join(cmd.Dir, "rules.yaml"), text, 0o600))
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %s", args, output)
	}
}

func TestAlertsFireForTheirOwnRelease(t *testing.T) {
	rules := specOf(t, render(t, monitored), "PrometheusRule")
	promtool(t, rules, "check", "rules", "rules.yaml")
	promtool(t, rules, "test", "rules", "alerts_test.yaml")
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal([]byte(only[corev1.ConfigMap](t, render(t, monitored), "ConfigMap").Data["skeg.json"]), &dashboard))
	var rules []map[string]string
	for _, panel := range dashboard.Panels {
		rules = append(rules, map[string]string{
			"record": "panel_" + strings.Repeat("x", len(rules)), "expr": panel.Targets[0].Expr,
		})
	}
	if len(rules) == 0 {
		t.Fatal("the dashboard has no panels")
	}
	groups := []any{map[string]any{"name": "dashboard", "rules": rules}}
	promtool(t, map[string]any{"groups": groups}, "check", "rules", "rules.yaml")
}

// The test searches the source code, because a running daemon does not export a metric until it has a series.
func TestAlertsAndDashboardUseMetricsThatExist(t *testing.T) {
	var source strings.Builder
	for _, folder := range []string{"../internal", "../registry", "../trigger"} {
		must(t, filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
				source.WriteString(read(t, path))
			}
			return err
		}))
	}
	for _, file := range []string{"skeg/files/alerts.yaml", "skeg/files/dashboard.json"} {
		for _, name := range metricName.FindAllString(read(t, file), -1) {
			if !strings.Contains(source.String(), `"`+strings.TrimSuffix(name, "_bucket")+`"`) {
				t.Errorf("%s uses %s, which nothing declares", file, name)
			}
		}
	}
}
