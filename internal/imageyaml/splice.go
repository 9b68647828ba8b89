package imageyaml

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

var (
	// nodeProperties matches the anchor and tag before a scalar, which the parser counts as its start.
	nodeProperties = regexp.MustCompile(`^(?:[&!][^\s,\]}]*(?:\s+(?:#.*)?)*)*`)
	blockHeader    = regexp.MustCompile(`^[|>].*\s+`)
	// nonString matches the nulls, booleans, numbers and dates of YAML 1.1 and 1.2. Kubernetes and
	// Helm read YAML 1.1, in which "yes" is a boolean and "1:20" a number.
	nonString = regexp.MustCompile(`^(?:|null|Null|NULL|[yYnN]|yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF` +
		`|true|True|TRUE|false|False|FALSE|0x[0-9a-fA-F_]+|0o[0-7_]+|0b[01_]+` +
		`|\d[\d_]*(?::[0-5]?\d)*(?:\.[\d_]*)?(?:[eE][-+]?\d+)?|\d{4}-\d\d?-\d\d?)$`)
)

func (f *file) checkEditable() error {
	if f.encrypted {
		return fmt.Errorf("%s is encrypted with SOPS, and an edit would break its checksum", f.path)
	}
	if !utf8.Valid(f.data) {
		return fmt.Errorf("%s is not UTF-8: save it in that encoding", f.path)
	}
	return nil
}

// replacement is the new text for a range of bytes.
type replacement struct {
	start, end int
	text       string
}

// splice applies those edits that belong to the file to its original bytes.
func splice(f *file, edits map[position]edit) ([]byte, error) {
	lines := lineOffsets(f.data)
	var replacements []replacement
	for at, e := range edits {
		if at.file != f.path {
			continue
		}
		if at.line < 1 || at.line > len(lines) {
			return nil, errors.New("the value is inside a quoted or folded string: write that string as a literal block, with |")
		}
		offset := lines[at.line-1]
		for range at.column - 1 {
			_, size := utf8.DecodeRune(f.data[offset:])
			offset += size
		}
		r, err := replaceScalar(f.data, offset, e)
		if err != nil {
			return nil, err
		}
		replacements = append(replacements, r)
	}
	slices.SortFunc(replacements, func(a, b replacement) int { return cmp.Compare(a.start, b.start) })
	data, done := make([]byte, 0, len(f.data)), 0
	for _, r := range replacements {
		data = append(append(data, f.data[done:r.start]...), r.text...)
		done = r.end
	}
	return append(data, f.data[done:]...), nil
}

// replaceScalar finds the text of the scalar whose node starts at the offset.
func replaceScalar(data []byte, offset int, e edit) (replacement, error) {
	properties := nodeProperties.Find(data[offset:])
	start, text := offset+len(properties), e.text
	switch style := e.scalar.style; {
	case style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		start++
	case style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		start += len(blockHeader.Find(data[start:]))
	default:
		if text == "" || (!bytes.Contains(properties, []byte("!!str")) && needsQuotes(text)) {
			text = `"` + text + `"`
		}
		if e.scalar.source == "" {
			firstLine, _, _ := bytes.Cut(properties, []byte("\n"))
			firstLine, _, _ = bytes.Cut(firstLine, []byte("#"))
			if start = offset + len(bytes.TrimSpace(firstLine)); data[start-1] != ' ' {
				text = " " + text
			}
		}
	}
	if start > len(data) || !bytes.HasPrefix(data[start:], []byte(e.scalar.source)) {
		return replacement{}, errors.New("the value has escapes or line breaks: write it on one line without them")
	}
	return replacement{start, start + len(e.scalar.source), text}, nil
}

func needsQuotes(text string) bool {
	plain := yaml.Node{Kind: yaml.ScalarNode, Value: text}
	return nonString.MatchString(text) || plain.ShortTag() != "!!str"
}

// verify parses the edited file, and checks that it differs from the original by the edits alone.
func verify(name string, before []*yaml.Node, data []byte, edits map[position]edit) error {
	after, err := parseYAML(data, 0)
	if err != nil {
		return fmt.Errorf("parse the edited file: %w", err)
	}
	var equal func(a, b *yaml.Node) bool
	equal = func(a, b *yaml.Node) bool {
		if a.Kind != b.Kind || a.Anchor != b.Anchor {
			return false
		}
		if e, found := edits[position{name, a.Line, a.Column}]; found && a.Kind == yaml.ScalarNode {
			return b.Tag == "!!str" && b.Value == strings.Replace(a.Value, e.scalar.source, e.text, 1)
		}
		return a.Tag == b.Tag && a.Value == b.Value && slices.EqualFunc(a.Content, b.Content, equal)
	}
	if !slices.EqualFunc(before, after, equal) {
		return errors.New("the edited file would not have the intended content: write the value as a quoted string")
	}
	return nil
}
