package imageyaml

import (
	"fmt"
	"io/fs"
	"path"
	"slices"

	"go.yaml.in/yaml/v3"
)

// cache holds what was read from the unedited files. An edit changes no structure, so nothing here
// is ever invalidated, and clones of a Tree share it.
type cache struct {
	source    Files
	listings  map[string]listing
	files     map[string]*file
	documents map[string][]*yaml.Node
	indexes   map[string]*index
}

type listing struct {
	entries []Entry
	err     error
}

// file is what one YAML file says about images.
type file struct {
	path string
	data []byte
	// err is set if the file cannot be read or parsed. In the first case data is nil.
	err       error
	encrypted bool

	objects       []object
	operations    []operation
	values        []setting
	isValues      bool
	kustomization *kustomization
}

func (c *cache) list(dir string) ([]Entry, error) {
	l, found := c.listings[dir]
	if !found {
		if l.err = fs.ErrNotExist; fs.ValidPath(dir) {
			l.entries, l.err = c.source.List(dir)
		}
		l.entries = slices.SortedFunc(slices.Values(l.entries), compareEntries)
		c.listings[dir] = l
	}
	return l.entries, l.err
}

func (c *cache) isFile(name string) bool {
	entries, _ := c.list(path.Dir(name))
	i, found := slices.BinarySearchFunc(entries, Entry{Name: path.Base(name)}, compareEntries)
	return found && !entries[i].IsDir
}

func (c *cache) file(name string) *file {
	f := c.files[name]
	if f == nil {
		f = &file{path: name}
		if err := c.load(f); err != nil {
			f.err = fmt.Errorf("read %q: %w", name, err)
		}
		c.files[name] = f
	}
	return f
}

func (c *cache) load(f *file) error {
	if !fs.ValidPath(f.path) {
		return fs.ErrNotExist
	}
	data, err := c.source.Read(f.path)
	if err != nil {
		return err
	}
	if len(data) > MaxFileSize {
		return ErrTooLarge
	}
	f.data = data
	documents, err := parseYAML(data, 0)
	for _, root := range rootNodes(f.path, documents) {
		f.addDocument(root)
	}
	return err
}

func (f *file) addDocument(root *node) {
	f.encrypted = f.encrypted || root.get("sops", "mac") != nil
	switch {
	case isKustomizationFile(f.path):
		if root.is(yaml.MappingNode) {
			f.kustomization = readKustomization(root, path.Dir(f.path))
		}
	case isArgoOverrideFile(f.path):
		f.objects = append(f.objects, readArgoOverride(root))
	case root.is(yaml.SequenceNode):
		f.operations = readOperations(root)
	case root.text("kind") != "" && root.text("apiVersion") != "":
		f.objects = append(f.objects, readObjects(root)...)
	case root.is(yaml.MappingNode):
		f.isValues = true
		f.values = append(f.values, readValues(root, nil)...)
	}
}

// parsed returns a file's documents. Only files that are edited or named by a key keep them, since
// parsed YAML takes about ten times the memory of its text.
func (c *cache) parsed(name string) ([]*yaml.Node, error) {
	if documents, found := c.documents[name]; found {
		return documents, nil
	}
	f := c.file(name)
	if f.err != nil {
		return nil, f.err
	}
	documents, err := parseYAML(f.data, 0)
	c.documents[name] = documents
	return documents, err
}
