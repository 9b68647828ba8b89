package update

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	// A phase or a reason is a constant named for what it is, or a literal in a Reason field.
	wordInCode = regexp.MustCompile(`\b(?:(?:[Rr]eason|Phase)[A-Z]\w*(?: +[\w.]+)? +=|Reason:) +"(\w+)"`)
	wordOnPage = regexp.MustCompile("(?m)^\\| `(\\w+)` \\|.*\\w.*\\|.*\\w.*\\|$")
)

func wordsIn(t *testing.T, word *regexp.Regexp, patterns ...string) map[string]string {
	t.Helper()
	fileOf := map[string]string{}
	for _, pattern := range patterns {
		files, _ := filepath.Glob(filepath.Join("..", "..", pattern))
		if len(files) == 0 {
			t.Fatalf("no file matches %s", pattern)
		}
		for _, file := range files {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			for _, match := range word.FindAllSubmatch(text, -1) {
				if !strings.HasSuffix(file, "_test.go") {
					fileOf[string(match[1])] = file
				}
			}
		}
	}
	return fileOf
}

func TestTheManualHasARowForEachPhaseAndReasonAndNoOther(t *testing.T) {
	code := wordsIn(t, wordInCode, "api/v1alpha1/*.go", "provider/rollout/*.go", "internal/update/reasons.go", "policy/gate_*.go")
	page := wordsIn(t, wordOnPage, "docs/verdicts.md")
	for word, file := range code {
		if page[word] == "" {
			t.Errorf("docs/verdicts.md has no row for %s, which %s gives", word, file)
		}
	}
	for word := range page {
		if code[word] == "" {
			t.Errorf("docs/verdicts.md has a row for %s, which no code gives", word)
		}
	}
}
