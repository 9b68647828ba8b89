package docs

import (
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

var valueSet = regexp.MustCompile(`--set(?:-json|-string)? '?([\w.]+)`)

type schema struct {
	Properties map[string]schema `json:"properties"`
	Ref        string            `json:"$ref"`
}

// paths names the values, down to those that are free in form, empty by default, or Kubernetes' own, as resources is.
func (s schema) paths(prefix string, values map[string]any) (allowed, shown []string) {
	for name, property := range s.Properties {
		// The schema lets Keel's keys pass so that the chart can refuse them with advice, and global is Helm's own.
		if property.Ref != "#/definitions/keel" && name != "global" {
			allowed = append(allowed, prefix+name)
		}
	}
	for name, value := range values {
		shown = append(shown, prefix+name)
		if inner, _ := value.(map[string]any); name != "resources" && len(inner) > 0 && len(s.Properties[name].Properties) > 0 {
			moreAllowed, moreShown := s.Properties[name].paths(prefix+name+".", inner)
			allowed, shown = append(allowed, moreAllowed...), append(shown, moreShown...)
		}
	}
	return allowed, shown
}

func chartValues(t *testing.T) (allowed, shown facts) {
	t.Helper()
	var root schema
	var values map[string]any
	must(t, yaml.Unmarshal([]byte(read(t, "../chart/skeg/values.schema.json")), &root))
	must(t, yaml.Unmarshal([]byte(read(t, "../chart/skeg/values.yaml")), &values))
	inSchema, inFile := root.paths("", values)
	return names(inSchema...), names(inFile...)
}

func TestTheValuesFileShowsEveryValueOfTheChart(t *testing.T) {
	allowed, shown := chartValues(t)
	expectSame(t, "values.yaml", shown, allowed)
}

func TestExamplesSetValuesThatTheChartHas(t *testing.T) {
	allowed, _ := chartValues(t)
	for page, text := range pages(t) {
		for _, line := range commandLines(text) {
			for _, value := range captures(valueSet, line) {
				// The keys under upstreams are names that the user chooses.
				if strings.HasPrefix(value, "upstreams.") {
					value = "upstreams"
				}
				if _, ok := allowed[value]; !ok && strings.Contains(line, "chart/skeg") {
					t.Errorf("%s sets %s, which is no value of the chart", page, value)
				}
			}
		}
	}
}
