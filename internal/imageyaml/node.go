package imageyaml

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// node is a YAML node together with the path that led to it. Aliases and merge keys are resolved.
// A nil node is a missing value, and its methods return nothing.
type node struct {
	yaml    *yaml.Node
	parent  *node
	step    step
	file    string
	number  int
	aliased bool
}

// rootNodes numbers the documents only if there are several, which keeps keys short.
func rootNodes(file string, documents []*yaml.Node) []*node {
	roots := make([]*node, len(documents))
	for i, document := range documents {
		roots[i] = &node{yaml: document, file: file}
		if len(documents) > 1 {
			roots[i].number = i + 1
		}
	}
	return roots
}

func (n *node) child(value *yaml.Node, s step) *node {
	child := &node{yaml: value, parent: n, step: s, file: n.file, number: n.number, aliased: n.aliased}
	if value.Alias != nil {
		child.yaml, child.aliased = value.Alias, true
	}
	return child
}

func (n *node) is(kind yaml.Kind) bool { return n != nil && n.yaml.Kind == kind }

// get follows mapping keys. Of duplicate keys the last counts, as in Helm.
func (n *node) get(keys ...string) *node {
	for _, key := range keys {
		n = n.field(key)
	}
	return n
}

func (n *node) field(key string) *node {
	if !n.is(yaml.MappingNode) {
		return nil
	}
	for i := len(n.yaml.Content) - 2; i >= 0; i -= 2 {
		if n.yaml.Content[i].Value == key {
			return n.child(n.yaml.Content[i+1], step{key: key})
		}
	}
	for _, merged := range n.merged() {
		if value := merged.field(key); value != nil {
			return value
		}
	}
	return nil
}

// merged returns the mappings that "<<" adds to this one, each at this mapping's path.
func (n *node) merged() []*node {
	var mappings []*node
	for i := 0; i < len(n.yaml.Content); i += 2 {
		if n.yaml.Content[i].Tag != "!!merge" {
			continue
		}
		value := n.child(n.yaml.Content[i+1], step{})
		sources := []*node{value}
		if value.is(yaml.SequenceNode) {
			sources = value.items()
		}
		for _, source := range sources {
			source.parent, source.step = n.parent, n.step
			mappings = append(mappings, source)
		}
	}
	return mappings
}

// fields returns the values of a mapping.
func (n *node) fields() []*node {
	if !n.is(yaml.MappingNode) {
		return nil
	}
	var fields []*node
	seen := map[string]bool{}
	add := func(field *node) {
		if !seen[field.step.key] {
			seen[field.step.key] = true
			fields = append(fields, field)
		}
	}
	for i := len(n.yaml.Content) - 2; i >= 0; i -= 2 {
		if key := n.yaml.Content[i]; key.Tag != "!!merge" {
			add(n.child(n.yaml.Content[i+1], step{key: key.Value}))
		}
	}
	slices.Reverse(fields)
	for _, merged := range n.merged() {
		for _, field := range merged.fields() {
			add(field)
		}
	}
	return fields
}

// items returns the items of a list. An item's path uses its name if that is unique, because a
// name survives reordering.
func (n *node) items() []*node {
	if !n.is(yaml.SequenceNode) {
		return nil
	}
	items := make([]*node, len(n.yaml.Content))
	counts := map[string]int{}
	for i, value := range n.yaml.Content {
		items[i] = n.child(value, step{kind: listIndex, index: i})
		items[i].step.value = items[i].text("name")
		counts[items[i].step.value]++
	}
	for _, item := range items {
		if item.step.value != "" && counts[item.step.value] == 1 {
			item.step.kind, item.step.key = listSelector, "name"
		}
	}
	return items
}

func (n *node) children() []*node { return append(n.fields(), n.items()...) }

// text returns a scalar as it is written, so that 1.10 does not become 1.1. Null is empty.
func (n *node) text(keys ...string) string {
	if n = n.get(keys...); !n.is(yaml.ScalarNode) || n.yaml.Tag == "!!null" {
		return ""
	}
	return strings.TrimSpace(n.yaml.Value)
}

// texts returns the scalars of a list.
func (n *node) texts(keys ...string) []string {
	var texts []string
	for _, item := range n.get(keys...).items() {
		texts = append(texts, item.text())
	}
	return texts
}

func (n *node) steps() []step {
	if n.parent == nil {
		return nil
	}
	return append(n.parent.steps(), n.step)
}

func (n *node) key() Key { return Key{File: n.file, Document: n.number, Path: formatPath(n.steps())} }

// position identifies a scalar by its start in the unedited file. Every alias of an anchor has the
// anchor's position.
type position struct {
	file         string
	line, column int
}

// scalar is what is kept of a node, so that the rest of its document can be freed.
type scalar struct {
	position position
	key      Key
	// text is empty for null, whereas source is "null" or "~" if the file says so.
	text, source string
	style        yaml.Style
	aliased      bool
}

func (n *node) scalar() *scalar {
	if !n.is(yaml.ScalarNode) {
		return nil
	}
	return &scalar{
		position: position{n.file, n.yaml.Line, n.yaml.Column},
		key:      n.key(),
		text:     n.text(),
		source:   strings.TrimSpace(n.yaml.Value),
		style:    n.yaml.Style,
		aliased:  n.aliased,
	}
}

func (s *scalar) isEmpty() bool { return s == nil || s.text == "" }
