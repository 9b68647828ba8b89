package imageyaml

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"skeg.dev/skeg/image"
)

func TestCloneDiffAndUndo(t *testing.T) {
	files, _ := texts{"a.yaml": values("1.0.0") + "cache: {image: redis:7}"}.versions()
	tree := NewTree(files)
	webPlace, err := tree.Find(Query{Images: []image.Reference{ref(t, web+":1.0.0")}})
	must(t, err)
	redisPlace, err := tree.Find(Query{Images: []image.Reference{ref(t, "redis:7")}})
	must(t, err)

	must(t, tree.Set(webPlace, ref(t, web+":1.10")))
	clone := tree.Clone()
	must(t, clone.Set(redisPlace, ref(t, "redis:8")))
	const want = `--- a/a.yaml
+++ b/a.yaml
@@ -1,4 +1,4 @@
 image:
   repository: example.com/shop/web
-  tag: 1.0.0
-cache: {image: redis:7}
\ No newline at end of file
+  tag: "1.10"
+cache: {image: redis:8}
\ No newline at end of file
`
	if got := clone.Diff(); got != want {
		t.Errorf("the diff is:\n%s", got)
	}
	if _, err := tree.Find(Query{Images: []image.Reference{ref(t, web+":1.10")}}); err != nil {
		t.Errorf("Find does not see the edit: %v", err)
	}
	must(t, tree.Set(webPlace, ref(t, web+":1.0.0")))
	if diff := tree.Diff(); diff != "" {
		t.Errorf("after undoing its edit, the tree has:\n%s", diff)
	}
}

func TestSetRejectsBadInput(t *testing.T) {
	tree, running := NewTree(MemoryFiles{"a.yaml": []byte(values("1.0.0"))}), ref(t, web+":1.0.0")
	p, err := tree.Find(Query{Images: []image.Reference{running}})
	must(t, err)
	for _, to := range []image.Reference{running.With("1\nb: 2", ""), running.With("1", "sha256:a"), running.With("", digestA)} {
		if err := tree.Set(p, to); err == nil || len(tree.Changes()) > 0 {
			t.Errorf("Set(%q) = %v, with %d changes", to, err, len(tree.Changes()))
		}
	}
	if err := tree.Set(Place{}, running); err == nil {
		t.Error("Set accepts the zero Place")
	}
}

func TestLimits(t *testing.T) {
	large := strings.Repeat("# padding\n", MaxFileSize/10+1)
	bomb := "a0: &a0 [" + web + "]\n"
	includes := texts{"0/kustomization.yaml": "resources: [a.yaml]\n", "0/a.yaml": deployment("web", web+":1.0.0")}
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
		includes[fmt.Sprintf("%d/kustomization.yaml", i+1)] = fmt.Sprintf("resources: [../%d, ../%[1]d]\n", i)
	}
	deep := strings.Repeat("[", 5000) + web + strings.Repeat("]", 5000)
	runCases(t, []testCase{
		{name: "large file", files: texts{"a.yaml": large}, wantErr: `"a.yaml"…limit of 4 MiB`},
		{name: "large file named by a key", files: texts{"a.yaml": large}, key: "a.yaml:tag", wantErr: "limit of 4 MiB"},
		{name: "large file beside values", files: texts{"a.yaml": large, "b.yaml": values("1.0.0")}, wantErr: "limit of 4 MiB"},
		{name: "large file beside the workload", files: texts{"a.yaml": large, "b.yaml": deployment("web", web+":«1.0.0|1.1.0»")}},
		{name: "alias bomb", files: texts{"a.yaml": bomb}, wantErr: "too many aliases"},
		{name: "alias cycle", files: texts{"a.yaml": "a: &a {<<: *a, image: " + web + "}\n"}, wantErr: "too many aliases"},
		{name: "deep nesting", files: texts{"a.yaml": deep}, wantErr: "nested too deeply"},
		{name: "includes multiply", files: includes, wantErr: "more than 100000 objects"},
	})
}

func writeFiles(t *testing.T, files MemoryFiles) string {
	t.Helper()
	dir, content := t.TempDir(), fstest.MapFS{}
	for name, data := range files {
		content[name] = &fstest.MapFile{Data: data}
	}
	must(t, os.CopyFS(dir, content))
	return dir
}

func TestOpenDir(t *testing.T) {
	manifest := []byte(deployment("web", web+":1.0.0"))
	dir := writeFiles(t, MemoryFiles{
		"outside.yaml": manifest, "repo/.git/a.yaml": manifest, "repo/common/web.yaml": manifest,
		"repo/apps/README.md": nil, "repo/large.yaml": make([]byte, MaxFileSize+1),
	})
	for name, target := range map[string]string{"out.yaml": "../../outside.yaml", "web.yaml": "../common/web.yaml", "loop": "."} {
		must(t, os.Symlink(target, filepath.Join(dir, "repo/apps", name)))
	}
	root, err := os.OpenRoot(filepath.Join(dir, "repo"))
	must(t, err)
	t.Cleanup(func() { must(t, root.Close()) })
	files := OpenDir(root)

	p, err := NewTree(files).Find(Query{Dir: "apps", Images: []image.Reference{ref(t, web+":1.0.0")}})
	if err != nil || p.Key.File != "apps/web.yaml" {
		t.Errorf("found %s, %v", p.Key, err)
	}
	if _, err := files.Read("apps/out.yaml"); err == nil {
		t.Error("a link leads out of the root")
	}
	if _, err := files.Read(".git/a.yaml"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("reading in .git gives %v", err)
	}
	if _, err := files.Read("large.yaml"); !errors.Is(err, ErrTooLarge) {
		t.Errorf("reading a large file gives %v", err)
	}
}

// BenchmarkUpdate100 starts from unparsed files, as a batch of updates does.
func BenchmarkUpdate100(b *testing.B) {
	plain, overlays, oneFile := MemoryFiles{}, MemoryFiles{}, MemoryFiles{}
	for i := range 1000 {
		name := fmt.Sprint("web", i)
		manifest := []byte(deployment(name, web+":1.0.0"))
		plain["apps/"+name+".yaml"] = manifest
		if i < 333 {
			overlays[name+"/base/a.yaml"] = manifest
			overlays[name+"/base/kustomization.yaml"] = []byte("resources: [a.yaml]\n")
			overlays[name+"/prod/kustomization.yaml"] = []byte("resources: [../base]\nimages: [{name: " + web + ", newTag: 1.0.0}]\n")
		}
		if i < 100 {
			oneFile["all.yaml"] = append(append(oneFile["all.yaml"], "---\n"...), manifest...)
		}
	}
	running, to := ref(b, web+":1.0.0"), ref(b, web+":1.1.0")
	for name, files := range map[string]MemoryFiles{"1000 manifests": plain, "333 overlays": overlays, "one file": oneFile} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				tree := NewTree(files)
				for i := range 100 {
					tree = tree.Clone()
					p, err := tree.Find(Query{Name: fmt.Sprint("web", i), Images: []image.Reference{running}})
					must(b, err)
					must(b, tree.Set(p, to))
				}
			}
		})
	}
}
