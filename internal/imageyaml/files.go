package imageyaml

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
)

// MaxFileSize is the size of the largest file that is parsed.
const MaxFileSize = 4 << 20

// ErrTooLarge reports a file past MaxFileSize. Files.Read may return it instead of loading the file.
var ErrTooLarge = fmt.Errorf("the file is larger than the limit of %d MiB", MaxFileSize>>20)

// Entry is a file or a directory within a directory.
type Entry struct {
	Name  string
	IsDir bool
}

// Files is a repository's content. Paths are slash-separated and start at its root, which is ".".
// A missing path gives fs.ErrNotExist, and symbolic links resolve only within the root.
type Files interface {
	// List fails for a path that is a file, with an error of any kind.
	List(dir string) ([]Entry, error)
	Read(path string) ([]byte, error)
}

// MemoryFiles holds the content of files by path.
type MemoryFiles map[string][]byte

// List implements Files.
func (m MemoryFiles) List(dir string) ([]Entry, error) {
	prefix := strings.TrimPrefix(dir+"/", "./")
	entries := map[string]Entry{}
	for file := range m {
		if rest, found := strings.CutPrefix(file, prefix); found {
			name, _, isDir := strings.Cut(rest, "/")
			entries[name] = Entry{Name: name, IsDir: isDir}
		}
	}
	if len(entries) == 0 && dir != "." {
		return nil, &fs.PathError{Op: "list", Path: dir, Err: fs.ErrNotExist}
	}
	return slices.SortedFunc(maps.Values(entries), compareEntries), nil
}

// Read implements Files.
func (m MemoryFiles) Read(path string) ([]byte, error) {
	data, found := m[path]
	if !found {
		return nil, &fs.PathError{Op: "read", Path: path, Err: fs.ErrNotExist}
	}
	return data, nil
}

func compareEntries(a, b Entry) int { return strings.Compare(a.Name, b.Name) }

// OpenDir returns the files of a local checkout, without its .git directory.
func OpenDir(root *os.Root) Files { return localFiles{root.FS()} }

type localFiles struct{ root fs.FS }

func (l localFiles) List(dir string) ([]Entry, error) {
	if _, err := l.stat(dir, fs.ModeDir); err != nil {
		return nil, err
	}
	listed, err := fs.ReadDir(l.root, dir)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, entry := range listed {
		// A link to a directory is left out, because it can form a cycle.
		if _, err := l.stat(path.Join(dir, entry.Name()), entry.Type()&fs.ModeDir); err == nil {
			entries = append(entries, Entry{Name: entry.Name(), IsDir: entry.IsDir()})
		}
	}
	return entries, nil
}

func (l localFiles) Read(path string) ([]byte, error) {
	info, err := l.stat(path, 0)
	if err != nil {
		return nil, err
	}
	if info.Size() > MaxFileSize {
		return nil, ErrTooLarge
	}
	return fs.ReadFile(l.root, path)
}

// stat treats a file of another type as missing, because opening a named pipe would block.
func (l localFiles) stat(name string, want fs.FileMode) (fs.FileInfo, error) {
	info, err := fs.Stat(l.root, name)
	if err != nil {
		return nil, err
	}
	if info.Mode().Type() != want || slices.Contains(strings.Split(name, "/"), ".git") {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return info, nil
}

// within reports whether name is dir or lies under it.
func within(dir, name string) bool {
	rest, found := strings.CutPrefix(name, dir)
	return dir == "." || (found && (rest == "" || rest[0] == '/'))
}

// fromRoot cleans a path that starts at the repository's root, with or without a leading slash.
func fromRoot(name string) string { return path.Clean(strings.TrimLeft(name, "/")) }
