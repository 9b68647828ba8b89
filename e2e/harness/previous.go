package harness

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// PreviousVersion is the latest released version of Skeg, built from git history.
type PreviousVersion struct {
	// Skeg is the path of its binary.
	Skeg string
	// Chart is the folder of its chart.
	Chart string
	// Tag is the tag of its image, in the same repository as SkegImage.
	Tag string
}

// BuildPreviousVersion builds the commit that hack/release names, and pushes its image.
func (w *World) BuildPreviousVersion() PreviousVersion {
	w.t.Helper()
	source := w.previousSource()
	previous := PreviousVersion{
		Skeg:  w.BuildPreviousBinary(),
		Chart: filepath.Join(source, "chart", "skeg"),
		Tag:   "previous-" + rand.Text()[:8],
	}
	w.build(source, "make", "image", "IMAGE="+w.skegRepository()+":"+previous.Tag, "PLATFORMS=", "VERSION=previous")
	return previous
}

// BuildPreviousBinary builds only the binary of that commit, and returns its path.
func (w *World) BuildPreviousBinary() string {
	w.t.Helper()
	path := filepath.Join(w.t.TempDir(), "skeg")
	w.build(w.previousSource(), "go", "build", "-o", path, "./cmd/skeg")
	return path
}

func (w *World) previousSource() string {
	return strings.TrimSpace(w.build(w.Root, filepath.Join(w.Root, "hack", "release-source")))
}

// build runs a build tool in a folder and returns what it printed. Unlike Run, it has
// no time limit and keeps the developer's environment, which names Go's caches.
func (w *World) build(folder, program string, args ...string) string {
	w.t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(w.t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = folder, append(os.Environ(), "CGO_ENABLED=0"), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		w.t.Fatalf("%s: %v: %s", cmd, err, &stderr)
	}
	return string(stdout)
}
