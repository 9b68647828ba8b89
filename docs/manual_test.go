// Package docs checks the manual against the code.
package docs

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeSpan  = regexp.MustCompile("`([^`]+)`")
	codeBlock = regexp.MustCompile("(?ms)^```.*?^```$")
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	must(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// pages returns the text of every page, by its path from this folder.
func pages(t *testing.T) map[string]string {
	t.Helper()
	files, err := filepath.Glob("*.md")
	must(t, err)
	all := map[string]string{}
	for _, file := range append(files, "../README.md", "../CONTRIBUTING.md", "../SECURITY.md") {
		all[file] = read(t, file)
	}
	return all
}

// source returns the text of the Go files below the folders, without the tests.
func source(t *testing.T, folders ...string) string {
	t.Helper()
	var text strings.Builder
	for _, folder := range folders {
		must(t, filepath.WalkDir(filepath.Join("..", folder), func(path string, _ fs.DirEntry, err error) error {
			if err == nil && strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
				text.WriteString(read(t, path))
			}
			return err
		}))
	}
	return text.String()
}

// A row has a table's cells by the headings of their columns.
type row map[string]string

// rows returns the rows of those tables of a page that have all these columns.
func rows(t *testing.T, page string, columns ...string) []row {
	t.Helper()
	var found []row
	for block := range strings.SplitSeq(read(t, page), "\n\n") {
		lines := strings.Split(strings.TrimSpace(block), "\n")
		headings := cells(lines[0])
		if len(lines) < 2 || slices.ContainsFunc(columns, func(c string) bool { return !slices.Contains(headings, c) }) {
			continue
		}
		for _, line := range lines[2:] {
			values, r := cells(line), row{}
			if len(values) != len(headings) {
				t.Fatalf("%s: want %d cells in %s", page, len(headings), line)
			}
			for i, heading := range headings {
				r[heading] = values[i]
			}
			found = append(found, r)
		}
	}
	if len(found) == 0 {
		t.Fatalf("%s has no table with the columns %q", page, columns)
	}
	return found
}

func cells(line string) []string {
	values := strings.Split(strings.TrimSuffix(strings.TrimPrefix(line, "|"), "|"), "|")
	for i := range values {
		values[i] = strings.TrimSpace(values[i])
	}
	return values
}

// captures returns the first group of each match.
func captures(pattern *regexp.Regexp, text string) []string {
	var all []string
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	return all
}

func quoted(cell string) []string { return captures(codeSpan, cell) }

func unquote(cell string) string { return strings.ReplaceAll(cell, "`", "") }

// commandLines returns the page's code spans and the lines of its shell examples, with continued lines joined.
func commandLines(page string) []string {
	lines := quoted(codeBlock.ReplaceAllString(page, ""))
	for _, block := range codeBlock.FindAllString(page, -1) {
		if strings.HasPrefix(block, "```sh") || strings.HasPrefix(block, "```console") {
			lines = append(lines, strings.Split(strings.ReplaceAll(block, "\\\n", ""), "\n")...)
		}
	}
	return lines
}

// facts maps a name to what the manual or the code says about it.
type facts map[string]string

func names(all ...string) facts {
	f := facts{}
	for _, name := range all {
		f[name] = ""
	}
	return f
}

// expectSame compares in both directions, so that nothing is missing and nothing is stale.
func expectSame(t *testing.T, page string, documented, inCode facts) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(inCode)) {
		if said, ok := documented[name]; !ok {
			t.Errorf("%s lacks %s %s", page, name, inCode[name])
		} else if said != inCode[name] {
			t.Errorf("%s gives %s %q, and the code %q", page, name, said, inCode[name])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(documented)) {
		if _, ok := inCode[name]; !ok {
			t.Errorf("%s has %s, which the code does not", page, name)
		}
	}
}
