package git

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

const (
	// A few small trees that refer to each other can describe more paths than a caller could ever walk.
	maxPaths     = 1_000_000
	maxTreeDepth = 256
	// These two are the limits of Linux.
	maxSymlinks      = 40
	maxSymlinkLength = 4096
)

var (
	errOutside   = errors.New("the path leads out of the repository")
	errSymlinks  = errors.New("too many levels of symbolic links")
	errDirectory = errors.New("is a directory")
	errFile      = errors.New("not a directory")
)

// Snapshot holds the files at the head of a branch and its last commits. It never changes.
type Snapshot struct {
	branch string
	log    []Commit
	root   plumbing.Hash
	trees  map[plumbing.Hash]tree
	blobs  map[plumbing.Hash][]byte
}

type tree struct {
	entries []object.TreeEntry // They are sorted by name, which is not quite Git's order.
	paths   int                // It counts everything below the tree.
}

// Entry is a file or a directory. As for fs.WalkDir, a symbolic
// link is never a directory, so a walk cannot go round in a loop.
type Entry struct {
	Name  string
	IsDir bool
}

// newSnapshot keeps only the objects of the head, so that those of older commits can be freed.
func newSnapshot(branch string, head plumbing.Hash, objects objectMap) (*Snapshot, error) {
	commits, err := readHistory(head, objects)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{
		branch: branch,
		root:   commits[0].TreeHash,
		trees:  map[plumbing.Hash]tree{},
		blobs:  map[plumbing.Hash][]byte{},
	}
	for _, commit := range commits {
		s.log = append(s.log, newCommit(commit))
	}
	if err := s.loadTree(s.root, objects, 0); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Snapshot) loadTree(hash plumbing.Hash, objects objectMap, depth int) error {
	if _, ok := s.trees[hash]; ok {
		return nil
	}
	if depth > maxTreeDepth {
		return fmt.Errorf("the repository has more than %d levels of directories", maxTreeDepth)
	}
	var decoded object.Tree
	if err := objects.decode(hash, &decoded); err != nil {
		return err
	}
	t := tree{entries: decoded.Entries, paths: len(decoded.Entries)}
	slices.SortFunc(t.entries, func(a, b object.TreeEntry) int { return strings.Compare(a.Name, b.Name) })
	for _, entry := range t.entries {
		if err := s.loadEntry(entry, objects, depth); err != nil {
			return err
		}
		if t.paths += s.trees[entry.Hash].paths; t.paths > maxPaths {
			return fmt.Errorf("the repository has more than %d files and directories", maxPaths)
		}
	}
	s.trees[hash] = t
	return nil
}

func (s *Snapshot) loadEntry(entry object.TreeEntry, objects objectMap, depth int) error {
	// Git refuses such names too. They would make a walk go round in a loop.
	if entry.Name == "." || entry.Name == ".." || strings.Contains(entry.Name, "/") {
		return fmt.Errorf("the repository has a file with the invalid name %q", entry.Name)
	}
	switch entry.Mode {
	case filemode.Submodule:
		return nil
	case filemode.Dir:
		return s.loadTree(entry.Hash, objects, depth+1)
	}
	blob := objects[entry.Hash]
	if blob.kind != plumbing.BlobObject {
		return fmt.Errorf("the server did not send the file %q", entry.Name)
	}
	s.blobs[entry.Hash] = blob.data
	return nil
}

// Branch returns the name of the branch, also if it was fetched as the default.
func (s *Snapshot) Branch() string { return s.branch }

// Head returns the commit whose files the snapshot holds.
func (s *Snapshot) Head() Commit { return s.log[0] }

// Log returns every fetched commit, newest first. A commit comes before its parents, whatever their times.
func (s *Snapshot) Log() []Commit { return slices.Clone(s.log) }

// List returns the entries of a directory, sorted by name and without submodules. The root is ".".
func (s *Snapshot) List(dir string) ([]Entry, error) {
	_, found, err := s.resolve(dir)
	if err == nil && found.Mode != filemode.Dir {
		err = errFile
	}
	if err != nil {
		return nil, &fs.PathError{Op: "list", Path: dir, Err: err}
	}
	var entries []Entry
	for _, entry := range s.trees[found.Hash].entries {
		if entry.Mode != filemode.Submodule {
			entries = append(entries, Entry{Name: entry.Name, IsDir: entry.Mode == filemode.Dir})
		}
	}
	return entries, nil
}

// Read returns a copy of a file's content. It follows symbolic links, but only inside the repository.
func (s *Snapshot) Read(path string) ([]byte, error) {
	_, hash, err := s.resolveFile("read", path)
	if err != nil {
		return nil, err
	}
	return bytes.Clone(s.blobs[hash]), nil
}

// Resolve returns the path of a file without symbolic links, so that a caller can tell that two paths are one file.
func (s *Snapshot) Resolve(path string) (string, error) {
	resolved, _, err := s.resolveFile("resolve", path)
	return resolved, err
}

func (s *Snapshot) resolveFile(operation, name string) (string, plumbing.Hash, error) {
	resolved, found, err := s.resolve(name)
	if err == nil && found.Mode == filemode.Dir {
		err = errDirectory
	}
	if err != nil {
		return "", plumbing.ZeroHash, &fs.PathError{Op: operation, Path: name, Err: err}
	}
	return resolved, found.Hash, nil
}

// resolve walks a path as a file system would, so ".." after a link leads to the parent of the link's target.
func (s *Snapshot) resolve(name string) (string, object.TreeEntry, error) {
	if path.IsAbs(name) {
		return "", object.TreeEntry{}, errOutside
	}
	walked := []object.TreeEntry{{Name: ".", Mode: filemode.Dir, Hash: s.root}}
	for rest, links := strings.Split(name, "/"), 0; len(rest) > 0; {
		var err error
		if walked, err = s.step(walked, rest[0]); err != nil {
			return "", object.TreeEntry{}, err
		}
		rest = rest[1:]
		last := walked[len(walked)-1]
		if last.Mode != filemode.Symlink {
			continue
		}
		if links++; links > maxSymlinks || len(s.blobs[last.Hash]) > maxSymlinkLength {
			return "", object.TreeEntry{}, errSymlinks
		}
		target := string(s.blobs[last.Hash])
		if path.IsAbs(target) {
			return "", object.TreeEntry{}, errOutside
		}
		walked, rest = walked[:len(walked)-1], append(strings.Split(target, "/"), rest...)
	}
	resolved := ""
	for _, entry := range walked {
		resolved = path.Join(resolved, entry.Name)
	}
	return resolved, walked[len(walked)-1], nil
}

// step takes one element of a path, from the last of the entries that lead down from the root.
func (s *Snapshot) step(walked []object.TreeEntry, name string) ([]object.TreeEntry, error) {
	current := walked[len(walked)-1]
	switch {
	case current.Mode != filemode.Dir:
		return nil, fs.ErrNotExist
	case name == "" || name == ".":
		return walked, nil
	case name == ".." && len(walked) == 1:
		return nil, errOutside
	case name == "..":
		return walked[:len(walked)-1], nil
	}
	entries := s.trees[current.Hash].entries
	i, ok := slices.BinarySearchFunc(entries, name, func(entry object.TreeEntry, name string) int {
		return strings.Compare(entry.Name, name)
	})
	if !ok || entries[i].Mode == filemode.Submodule {
		return nil, fs.ErrNotExist
	}
	return append(walked, entries[i]), nil
}
