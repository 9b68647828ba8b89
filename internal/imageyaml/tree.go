package imageyaml

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"go.yaml.in/yaml/v3"
)

// Tree is a repository's files with edits kept in memory on top of them. The files must not change
// while it is in use. A Tree and its clones are not safe for concurrent use.
type Tree struct {
	cache  *cache
	edits  map[position]edit
	edited map[string][]byte
}

// NewTree returns a Tree without edits. It reads files only when they are needed.
func NewTree(files Files) *Tree {
	return &Tree{
		cache: &cache{
			source:    files,
			listings:  map[string]listing{},
			files:     map[string]*file{},
			documents: map[string][]*yaml.Node{},
			indexes:   map[string]*index{},
		},
		edits:  map[position]edit{},
		edited: map[string][]byte{},
	}
}

// Clone returns a Tree with the same edits, whose later edits are its own. A Place is valid in both.
func (t *Tree) Clone() *Tree {
	return &Tree{cache: t.cache, edits: maps.Clone(t.edits), edited: maps.Clone(t.edited)}
}

// Change is a file before and after the edits.
type Change struct {
	// Path is the path that was read, so it may lead through a symbolic link.
	Path          string
	Before, After []byte
}

// Changes returns the files that differ, sorted by path.
func (t *Tree) Changes() []Change {
	var changes []Change
	for _, name := range slices.Sorted(maps.Keys(t.edited)) {
		if before, after := t.cache.file(name).data, t.edited[name]; !bytes.Equal(before, after) {
			changes = append(changes, Change{Path: name, Before: before, After: after})
		}
	}
	return changes
}

// Diff returns the changes as a unified diff.
func (t *Tree) Diff() string {
	var diff strings.Builder
	for _, change := range t.Changes() {
		// Writing to a strings.Builder cannot fail.
		_ = difflib.WriteUnifiedDiff(&diff, difflib.UnifiedDiff{
			FromFile: "a/" + change.Path, A: diffLines(change.Before),
			ToFile: "b/" + change.Path, B: diffLines(change.After),
			Context: 3,
		})
	}
	return diff.String()
}

func diffLines(data []byte) []string {
	lines := slices.Collect(strings.Lines(string(data)))
	if !bytes.HasSuffix(data, []byte("\n")) {
		lines[len(lines)-1] += "\n\\ No newline at end of file\n"
	}
	return lines
}
