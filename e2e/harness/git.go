package harness

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/internal/git/gittest"
)

// CreateSecret creates a Secret in the world's namespace.
func (w *World) CreateSecret(name string, data map[string][]byte) {
	w.t.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}
	_, err := w.Kube.CoreV1().Secrets(w.Namespace).Create(w.t.Context(), secret, metav1.CreateOptions{})
	w.Must(err)
}

// Kustomization returns the files of a kustomization that gives the app this tag.
func (a *App) Kustomization(tag string) gittest.Files {
	dir := "apps/" + a.spec.Name + "/"
	return gittest.Files{
		dir + "kustomization.yaml": fmt.Sprintf("resources: [workload.yaml]\nimages:\n  - name: app\n    newName: %s\n    newTag: %s # Skeg sets this.\n", a.Image, tag),
		dir + "workload.yaml": fmt.Sprintf("apiVersion: apps/v1\nkind: %s\nmetadata: {name: %s}\nspec: {template: {spec: {containers: [{name: app, image: app}]}}}\n",
			a.spec.Kind, a.spec.Name),
	}
}

// Sync stands in for Flux until the test ends. It applies the app's kustomization from branch main again and again, and so undoes any drift.
func (a *App) Sync(repository *gittest.Repository) {
	w, clone := a.w, a.w.t.TempDir()
	ctx, stop := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(time.Second) {
			archive, built := filepath.Join(clone, "main.tar"), filepath.Join(clone, "built.yaml")
			for _, command := range [][]string{
				{"git", "-c", "safe.directory=*", "--git-dir", repository.Dir, "archive", "--output", archive, "main"},
				{"tar", "-xf", archive, "-C", clone},
				{"kustomize", "build", filepath.Join(clone, "apps", a.spec.Name), "--output", built},
				append([]string{"kubectl"}, w.kubectlArgs("apply", "--server-side", "--force-conflicts", "--field-manager=kustomize-controller", "-f", built)...),
			} {
				if r := w.run(ctx, command[0], command[1:]...); r.Code != 0 && ctx.Err() == nil {
					w.t.Errorf("%s: %s", strings.Join(command, " "), r.Output())
					return
				}
			}
		}
	})
	w.t.Cleanup(func() {
		stop()
		running.Wait()
	})
}

// WriteFiles writes files to a new folder, and returns its path.
func (w *World) WriteFiles(files gittest.Files) string {
	w.t.Helper()
	dir := w.t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		w.Must(os.MkdirAll(filepath.Dir(path), 0o700))
		w.Must(os.WriteFile(path, []byte(text), 0o600))
	}
	return dir
}
