package imageyaml

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"skeg.dev/skeg/image"
)

const (
	web     = "example.com/shop/web"
	digestA = "sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	digestB = "sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
	chart   = "apiVersion: v2\nname: shop\nversion: 1.0.0\nappVersion: 1.0.0\n"
)

// texts are files by path. In them, «old|new» marks the bytes that an edit must change.
type texts map[string]string

func (f texts) with(more texts) texts {
	all := maps.Clone(f)
	maps.Copy(all, more)
	return all
}

// versions returns the files before and after the marked edits.
func (f texts) versions() (before, after MemoryFiles) {
	before, after = MemoryFiles{}, MemoryFiles{}
	for name, rest := range f {
		for rest != "" {
			var same, marked string
			same, rest, _ = strings.Cut(rest, "«")
			marked, rest, _ = strings.Cut(rest, "»")
			from, to, _ := strings.Cut(marked, "|")
			before[name], after[name] = append(before[name], same+from...), append(after[name], same+to...)
		}
	}
	return before, after
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ref(t testing.TB, text string) image.Reference {
	t.Helper()
	parsed, err := image.Parse(text)
	must(t, err)
	return parsed
}

func deployment(name, image string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata:
  name: %s
spec:
  template:
    spec:
      containers:
      - name: app
        image: %s
`, name, image)
}

func values(tag string) string { return "image:\n  repository: " + web + "\n  tag: " + tag + "\n" }

func helmReleaseText(name, spec string) string {
	return "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: " + name + "}\nspec:\n" + indent(spec, 2)
}

func applicationText(name, source string) string {
	return "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: " + name + ", namespace: argocd}\n" +
		"spec:\n  source:\n" + indent(source, 4)
}

func fluxText(name, spec string) string {
	return "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: " + name + "}\nspec:\n" + indent(spec, 2)
}

func indent(text string, spaces int) string {
	var indented strings.Builder
	for line := range strings.Lines(text) {
		indented.WriteString(strings.Repeat(" ", spaces) + line)
	}
	return indented.String()
}

// testCase updates the container app of the Deployment prod/web from 1.0.0 to 1.1.0, unless it says
// otherwise.
type testCase struct {
	name     string
	files    texts
	query    Query
	key      string
	from, to string
	// wantKey is the place's key, and wantErr a part of the error's type and message.
	wantKey, wantErr string
}

func orDefault(text *string, value string) {
	if *text == "" {
		*text = value
	}
}

func (c testCase) complete(t *testing.T) (Query, image.Reference) {
	t.Helper()
	q := c.query
	orDefault(&q.Kind, "Deployment")
	orDefault(&q.Namespace, "prod")
	orDefault(&q.Name, "web")
	orDefault(&q.Container, "app")
	orDefault(&c.from, web+":1.0.0")
	orDefault(&c.to, web+":1.1.0")
	for _, text := range strings.Fields(c.from) {
		q.Images = append(q.Images, ref(t, text))
	}
	if c.key != "" {
		var err error
		q.Key, err = ParseKey(c.key)
		must(t, err)
	}
	return q, ref(t, c.to)
}

// update returns the files after a Find and a Set.
func update(files MemoryFiles, q Query, to image.Reference) (MemoryFiles, Place, error) {
	tree := NewTree(files)
	p, err := tree.Find(q)
	if err == nil {
		err = tree.Set(p, to)
	}
	edited := maps.Clone(files)
	for _, change := range tree.Changes() {
		edited[change.Path] = change.After
	}
	return edited, p, err
}

func sameFiles(t *testing.T, want, got MemoryFiles) {
	t.Helper()
	asText := cmp.Transformer("string", func(data []byte) string { return string(data) })
	if diff := cmp.Diff(want, got, asText); diff != "" {
		t.Errorf("files (-want +got):\n%s", diff)
	}
}

func (c testCase) run(t *testing.T) {
	q, to := c.complete(t)
	before, after := c.files.versions()
	got, p, err := update(before, q, to)
	sameFiles(t, after, got)
	if c.wantErr != "" {
		for _, part := range strings.Split(c.wantErr, "…") {
			if !strings.Contains(fmt.Sprintf("%T: %[1]v", err), part) {
				t.Fatalf("got %T: %[1]v; want %q", err, part)
			}
		}
		return
	}
	must(t, err)
	if c.wantKey != "" && p.Key.String() != c.wantKey {
		t.Errorf("the key is %s, want %s", p.Key, c.wantKey)
	}

	// Messages offer keys for pasting, so a place's key must lead to the same edit.
	pasted := q
	pasted.Key, err = ParseKey(p.Key.String())
	must(t, err)
	got, _, err = update(before, pasted, to)
	must(t, err)
	sameFiles(t, after, got)

	// After a crash the update is repeated on the edited files, and must change nothing more.
	q.Images = append(q.Images, to)
	got, _, err = update(after, q, to)
	must(t, err)
	sameFiles(t, after, got)
}

func runCases(t *testing.T, cases []testCase) {
	for _, c := range cases {
		t.Run(c.name, c.run)
	}
}
