package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Most of the daemon's resident memory is its own code. A lookup of methods by
// reflection, as in text/template, makes the linker keep every exported method.
func TestNoMethodIsLookedUpByReflection(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-dumpdep -s -w", "-o", os.DevNull, ".").CombinedOutput()
	if err != nil {
		t.Fatalf("link the program: %v\n%s", err, out[max(0, len(out)-2000):])
	}
	neededBy := map[string]string{}
	for line := range strings.Lines(string(out)) {
		from, to, _ := strings.Cut(strings.TrimSpace(line), " -> ")
		neededBy[to] = from
		if !strings.Contains(to, "<ReflectMethod>") {
			continue
		}
		chain := []string{to}
		for ; from != "" && len(chain) < 30; from = neededBy[from] {
			chain = append(chain, from)
		}
		t.Fatalf("a lookup of methods by reflection is in reach, which adds about 12 MiB of mapped code:\n%s",
			strings.Join(chain, "\n  needed by "))
	}
	if neededBy["main.main"] == "" {
		t.Fatal("the linker's list of dependencies does not name main.main: has its format changed?")
	}
}
