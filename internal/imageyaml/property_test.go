package imageyaml

import (
	"math/rand/v2"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"skeg.dev/skeg/image"
)

// generator writes one file in random formatting.
type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) endOfLine() string {
	return g.pick("", "", "  ", " # 1.0.0", "\t# größe 😀") + "\n" + g.pick("", "", "\n", "# tag: 1.0.0\n")
}

func (g generator) scalar(prefix, tag string, isString bool) string {
	quote, written := g.pick("", `"`, "'"), tag
	if quote == "" && prefix == "" && !isString {
		written = `"` + tag + `"`
	}
	return g.pick(" ", "   ", "\t") + g.pick("", "", "&v ") + quote + prefix + "«1.0.0|" + written + "»" + quote
}

func (g generator) values(tag string, isString bool) string {
	pad := g.pick(" ", "  ", "      ")
	switch g.IntN(4) {
	case 0:
		return g.pick("image", `"image"`) + ":" + g.scalar(web+":", tag, true) + g.endOfLine()
	case 1:
		return "image: {" + g.pick("", "名前: é😀, ") + "tag:" + g.scalar("", tag, isString) + ", repository: " + web + "}" + g.endOfLine()
	case 2:
		return "image: " + g.pick(">-", "|", "|-") + "\n" + pad + web + ":«1.0.0|" + tag + "»\n"
	}
	return "image:" + g.endOfLine() + pad + "repository: " + web + g.endOfLine() + pad + "tag:" + g.scalar("", tag, isString) + g.endOfLine()
}

func (g generator) file(tag string, isString bool) string {
	text := g.pick("", "note: |\n  tag: 1.0.0\n", "a: &a [é, 1.0.0]\nb: *a\n") + g.values(tag, isString) + g.pick("", "version: 1.0.0\n")
	switch g.IntN(3) {
	case 0:
		text = helmReleaseText("shop", "values:"+g.endOfLine()+indent(text, 1+g.IntN(4)))
	case 1:
		text = applicationText("shop", "helm:\n  values: "+g.pick("|", "|+", "| # x")+"\n"+indent(text, 3+g.IntN(4)))
	}
	text = g.pick("", "---\n", "# Привет\n\n", "%YAML 1.1\n---\n", deployment("cache", "redis:1.0.0")+"---\n") +
		text + g.pick("", "---\n", "...\n", "---\n# empty\n---\nb: 1.0.0\n")
	text = strings.TrimSuffix(text, g.pick("", "\n"))
	return g.pick("", byteOrderMark) + strings.ReplaceAll(text, "\n", g.pick("\n", "\r\n"))
}

func TestOnlyTheValueChangesInAnyFormatting(t *testing.T) {
	const plain, quoted = "1.1.0 v2 latest 1.2-alpine 1e3x 2024-01-02-1 0xg", "1.10 1e3 1e999 7 0755 089 0x1F 1_000 yes N off null true 2024-01-02"
	q := Query{Images: []image.Reference{ref(t, web+":1.0.0")}}
	for seed := range uint64(3000) {
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		tags := g.pick(plain, quoted)
		tag := g.pick(strings.Fields(tags)...)
		before, after := texts{"a.yaml": g.file(tag, tags == plain)}.versions()
		got, _, err := update(before, q, ref(t, web+":"+tag))
		if err != nil || string(got["a.yaml"]) != string(after["a.yaml"]) {
			t.Fatalf("seed %d: %v\nbefore %q\n   got %q\n  want %q", seed, err, before["a.yaml"], got["a.yaml"], after["a.yaml"])
		}
	}
}

// Kubernetes and Helm read YAML with another parser than the one that verifies an edit.
func TestUnquotedTagsAreStringsToKubernetes(t *testing.T) {
	const alphabet = "0011789._-eExobyYnN"
	g := rand.New(rand.NewPCG(1, 0))
	for range 20_000 {
		tag := make([]byte, 1+g.IntN(6))
		for i := range tag {
			tag[i] = alphabet[g.IntN(len(alphabet))]
		}
		if !image.ValidTag(string(tag)) || needsQuotes(string(tag)) {
			continue
		}
		if got, err := yaml.YAMLToJSON(tag); err != nil || string(got) != `"`+string(tag)+`"` {
			t.Errorf("the unquoted tag %s is read as %s, %v", tag, got, err)
		}
	}
}

func FuzzUpdate(f *testing.F) {
	for seed := range uint64(20) {
		before, _ := texts{"a.yaml": generator{rand.New(rand.NewPCG(seed, 0))}.file("1.1.0", true)}.versions()
		f.Add(before["a.yaml"])
	}
	running, to := ref(f, web+":1.0.0"), ref(f, web+":1.1.0")
	f.Fuzz(func(t *testing.T, data []byte) {
		got, _, err := update(MemoryFiles{"a.yaml": data}, Query{Images: []image.Reference{running}, EmptyTag: true}, to)
		if err != nil {
			return
		}
		if _, err := parseYAML(got["a.yaml"], 0); err != nil || string(got["a.yaml"]) == string(data) {
			t.Errorf("the edit gives %q: %v", got["a.yaml"], err)
		}
	})
}
