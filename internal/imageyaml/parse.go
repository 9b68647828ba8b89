package imageyaml

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxNesting = 200
	// maxAliasNodes is how many nodes aliases may add to a file.
	maxAliasNodes = 100_000
	// maxEmbedding allows for Helm values in a string within an inline patch.
	maxEmbedding = 2

	byteOrderMark = "\ufeff"
)

// parseYAML returns the root node of each document. Strings that are known to hold YAML are
// replaced by their parsed content, with positions in the outer text.
func parseYAML(data []byte, embedding int) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	p := parser{data: data, embedding: embedding, budget: len(data) + maxAliasNodes}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		root := document.Content[0]
		if embedding < maxEmbedding {
			p.parseEmbedded(root, "")
		}
		if !p.withinLimits(root, 0) {
			return nil, errors.New("the YAML is nested too deeply or has too many aliases")
		}
		documents = append(documents, root)
	}
}

type parser struct {
	data      []byte
	lines     []int
	embedding int
	budget    int
}

// withinLimits follows aliases, so that later walks need no limits of their own.
func (p *parser) withinLimits(n *yaml.Node, depth int) bool {
	if p.budget--; p.budget < 0 || depth > maxNesting {
		return false
	}
	if n.Alias != nil {
		return p.withinLimits(n.Alias, depth+1)
	}
	return !slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return !p.withinLimits(child, depth+1) })
}

func (p *parser) parseEmbedded(n *yaml.Node, parentKey string) {
	for i, child := range n.Content {
		switch {
		case n.Kind == yaml.SequenceNode && parentKey == "patchesStrategicMerge" && isInlinePatch(child.Value):
			p.replaceString(child)
		case n.Kind == yaml.SequenceNode:
			p.parseEmbedded(child, parentKey)
		case i%2 == 0:
		case child.Kind != yaml.ScalarNode:
			p.parseEmbedded(child, n.Content[i-1].Value)
		case holdsYAML(parentKey, n.Content[i-1].Value):
			p.replaceString(child)
		}
	}
}

func holdsYAML(parentKey, key string) bool {
	switch parentKey {
	case "helm":
		return key == "values"
	case "patches", "patchesJson6902":
		return key == "patch"
	case "data":
		return key == valuesFileName
	}
	return false
}

func (p *parser) replaceString(n *yaml.Node) {
	documents, err := parseYAML([]byte(n.Value), p.embedding+1)
	if err != nil || len(documents) != 1 || len(documents[0].Content) == 0 {
		return
	}
	if p.lines == nil {
		p.lines = lineOffsets(p.data)
	}
	root := documents[0]
	if n.Style&yaml.LiteralStyle == 0 || n.Line+root.Line > len(p.lines) {
		// Folding and escapes hide where a value is. A negative line keeps the positions distinct
		// and marks them as not editable.
		shift(root, -n.Line*MaxFileSize, 0)
	} else {
		outer := p.data[p.lines[n.Line+root.Line-1]:]
		inner := n.Value[lineOffsets([]byte(n.Value))[root.Line-1]:]
		indent := len(outer) - len(bytes.TrimLeft(outer, " ")) - (len(inner) - len(strings.TrimLeft(inner, " ")))
		shift(root, n.Line, indent)
	}
	*n = *root
}

func shift(n *yaml.Node, lines, columns int) {
	n.Line += lines
	n.Column += columns
	for _, child := range n.Content {
		shift(child, lines, columns)
	}
}

// lineOffsets returns where each line starts. The parser counts the line breaks of YAML 1.1, and
// gives a byte-order mark no column.
func lineOffsets(data []byte) []int {
	offsets := []int{len(data) - len(bytes.TrimPrefix(data, []byte(byteOrderMark)))}
	for i, r := range string(data) {
		switch r {
		case '\n', '\u0085', '\u2028', '\u2029':
			offsets = append(offsets, i+len(string(r)))
		case '\r':
			if !bytes.HasPrefix(data[i:], []byte("\r\n")) {
				offsets = append(offsets, i+1)
			}
		}
	}
	return offsets
}
