package imageyaml

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
)

// Key names one YAML value in a repository. Its text form is FILE[#N]:PATH, as in
// apps/web.yaml#2:spec.template.spec.containers[name=app].image.
type Key struct {
	// File is a slash-separated relative path.
	File string
	// Document counts the file's documents from 1. Zero stands for any document that has the path.
	Document int
	// Path has mapping keys joined by dots. [0] selects a list item by position and [name=web] by
	// a field. A key with dots or brackets is written in double quotes.
	Path string
}

// ParseKey reads the text form of a Key.
func ParseKey(text string) (Key, error) {
	key, err := parseKey(strings.TrimSpace(text))
	if err != nil {
		return Key{}, fmt.Errorf("parse key %q: %w", text, err)
	}
	return key, nil
}

func parseKey(text string) (Key, error) {
	file, rest, err := cutWord(text, "#:")
	if err != nil {
		return Key{}, err
	}
	number, yamlPath, found := strings.Cut(rest, ":")
	if !found || file == "" {
		return Key{}, errors.New("want FILE:PATH, such as values.yaml:image.tag")
	}
	key := Key{File: fromRoot(file), Path: strings.TrimPrefix(strings.TrimSpace(yamlPath), ".")}
	if key.File == "." || !fs.ValidPath(key.File) {
		return Key{}, fmt.Errorf("%q is not a file inside the repository", file)
	}
	if number != "" {
		key.Document, err = strconv.Atoi(strings.TrimPrefix(number, "#"))
		if err != nil || key.Document < 1 {
			return Key{}, fmt.Errorf("%q is not a document number: the first document is #1", number)
		}
	}
	_, err = parsePath(key.Path)
	return key, err
}

// IsZero reports whether the key is unset.
func (k Key) IsZero() bool { return k == Key{} }

// String returns the text that ParseKey reads, or nothing for the zero Key.
func (k Key) String() string {
	if k.IsZero() {
		return ""
	}
	file := quoteWord(k.File, "#:")
	if k.Document > 0 {
		file += "#" + strconv.Itoa(k.Document)
	}
	return file + ":" + k.Path
}

type stepKind int

const (
	mappingKey stepKind = iota
	listIndex
	listSelector
)

// step is one element of a Key's path.
type step struct {
	kind  stepKind
	key   string
	value string
	index int
}

const (
	keyDelimiters      = ".[]"
	selectorDelimiters = "]"
)

func parsePath(text string) ([]step, error) {
	var steps []step
	if !strings.HasPrefix(text, "[") {
		text = "." + text
	}
	for rest := text; rest != ""; {
		var next step
		var err error
		switch rest[0] {
		case '.':
			next.key, rest, err = cutWord(rest[1:], keyDelimiters)
			if err == nil && next.key == "" {
				err = errors.New("the path has an empty key")
			}
		case '[':
			next, rest, err = cutBrackets(rest[1:])
		default:
			err = fmt.Errorf("want a dot or a bracket before %q", rest)
		}
		if err != nil {
			return nil, err
		}
		steps = append(steps, next)
	}
	return steps, nil
}

// cutBrackets reads what follows an opening bracket, up to and including the closing one.
func cutBrackets(text string) (step, string, error) {
	word, rest, err := cutWord(text, "=]")
	if err != nil {
		return step{}, "", err
	}
	next := step{kind: mappingKey, key: word}
	if after, isSelector := strings.CutPrefix(rest, "="); isSelector {
		next.kind = listSelector
		if next.value, rest, err = cutWord(after, selectorDelimiters); err != nil {
			return step{}, "", err
		}
	} else if !strings.HasPrefix(text, `"`) {
		next = step{kind: listIndex}
		if next.index, err = strconv.Atoi(word); err != nil || next.index < 0 {
			return step{}, "", fmt.Errorf("want a position such as [0] or a field such as [name=web], not %q", "["+text)
		}
	}
	rest, closed := strings.CutPrefix(rest, "]")
	if !closed {
		return step{}, "", fmt.Errorf("no closing bracket in %q", "["+text)
	}
	return next, rest, nil
}

// cutWord reads a quoted string, or else the text before the first delimiter.
func cutWord(text, delimiters string) (word, rest string, err error) {
	if strings.HasPrefix(text, `"`) {
		quoted, err := strconv.QuotedPrefix(text)
		if err != nil {
			return "", "", fmt.Errorf("read the quoted text in %s: %w", text, err)
		}
		word, err = strconv.Unquote(quoted)
		return word, text[len(quoted):], err
	}
	if end := strings.IndexAny(text, delimiters); end >= 0 {
		return text[:end], text[end:], nil
	}
	return text, "", nil
}

// quoteWord is the inverse of cutWord.
func quoteWord(word, delimiters string) string {
	quoted := strconv.Quote(word)
	if word == "" || strings.ContainsAny(word, delimiters+" ") || len(quoted) != len(word)+2 {
		return quoted
	}
	return word
}

// formatPath is the inverse of parsePath.
func formatPath(steps []step) string {
	var text strings.Builder
	for _, s := range steps {
		switch s.kind {
		case mappingKey:
			text.WriteString("." + quoteWord(s.key, keyDelimiters))
		case listIndex:
			text.WriteString("[" + strconv.Itoa(s.index) + "]")
		case listSelector:
			text.WriteString("[" + s.key + "=" + quoteWord(s.value, selectorDelimiters) + "]")
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}
