package imageyaml

import (
	"strings"
	"testing"
)

func TestParseKey(t *testing.T) {
	for text, want := range map[string]Key{
		"values.yaml:image.tag":                {File: "values.yaml", Path: "image.tag"},
		" ./a//b.yaml#2: .image ":              {File: "a/b.yaml", Document: 2, Path: "image"},
		"/a.yaml:containers[0].image":          {File: "a.yaml", Path: "containers[0].image"},
		"k.yaml:images[name=host:5000/a.b]":    {File: "k.yaml", Path: "images[name=host:5000/a.b]"},
		`a.yaml:"x.y".z["p.q"][name="a]b"].id`: {File: "a.yaml", Path: `"x.y".z["p.q"][name="a]b"].id`},
		`"a:b#c.yaml"#3:tag`:                   {File: "a:b#c.yaml", Document: 3, Path: "tag"},
	} {
		got, err := ParseKey(text)
		if err != nil || got != want {
			t.Errorf("ParseKey(%q) = %#v, %v; want %#v", text, got, err, want)
		}
		if again, err := ParseKey(got.String()); err != nil || again != want {
			t.Errorf("ParseKey(%q) = %#v, %v; want %#v", got, again, err, want)
		}
	}
}

func TestParseKeyRejects(t *testing.T) {
	for text, want := range map[string]string{
		"":              "want FILE:PATH",
		"image.tag":     "want FILE:PATH",
		":image.tag":    "want FILE:PATH",
		"../a.yaml:tag": "inside the repository",
		"a.yaml#0:tag":  "the first document is #1",
		"a.yaml:":       "empty key",
		"a.yaml:a..b":   "empty key",
		"a.yaml:a[x]":   "want a position",
		"a.yaml:a[-1]":  "want a position",
		"a.yaml:a[b=c":  "no closing bracket",
		"a.yaml:a[0]b":  "want a dot",
		`a.yaml:"a`:     "quoted text",
	} {
		if _, err := ParseKey(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseKey(%q) = %v; want an error with %q", text, err, want)
		}
	}
}

func TestFormatPathInvertsParsePath(t *testing.T) {
	const text = `a."b.c"[3]."d e"[name=f.g][name="h]"].größe`
	steps, err := parsePath(text)
	if got := formatPath(steps); err != nil || got != text {
		t.Errorf("got %s, %v", got, err)
	}
}
