package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	repoPath    = regexp.MustCompile(`^(?:api|chart|cmd|e2e|hack|internal|policy|provider|registry|trigger)/[\w./-]*$`)
	pageInCode  = regexp.MustCompile(`\bdocs/([\w-]+\.md)`)
)

// anchors names a page's headings as GitHub does.
func anchors(page string) []string {
	var all []string
	for _, title := range captures(heading, codeBlock.ReplaceAllString(page, "")) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title), ""), " ", "-"))
	}
	return all
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestLinksAndAnchorsResolve(t *testing.T) {
	for page, text := range pages(t) {
		for _, target := range captures(link, codeBlock.ReplaceAllString(text, "")) {
			path, anchor, _ := strings.Cut(target, "#")
			file := page
			if path != "" {
				file = filepath.Join(filepath.Dir(page), path)
			}
			switch {
			case strings.Contains(target, "://"):
			case !exists(file):
				t.Errorf("%s links to %s, which is no file", page, target)
			case anchor != "" && !slices.Contains(anchors(read(t, file)), anchor):
				t.Errorf("%s links to %s, which is no heading", page, target)
			}
		}
	}
}

func TestTheReadmeLeadsToEveryPage(t *testing.T) {
	linked := captures(link, read(t, "../README.md"))
	for page := range pages(t) {
		if path := filepath.ToSlash(filepath.Join("docs", page)); path != "README.md" && !slices.Contains(linked, path) {
			t.Errorf("README.md has no link to %s", path)
		}
	}
}

func TestPathsThatThePagesNameExist(t *testing.T) {
	for page, text := range pages(t) {
		for _, span := range quoted(codeBlock.ReplaceAllString(text, "")) {
			// The web page's routes are below api/v1/.
			if repoPath.MatchString(span) && span != "api/v1/" && !exists(filepath.Join("..", span)) {
				t.Errorf("%s names %s, which is not in the repository", page, span)
			}
		}
	}
}

func TestPagesThatMessagesNameExist(t *testing.T) {
	for _, page := range captures(pageInCode, source(t, "internal")) {
		if !exists(page) {
			t.Errorf("the code names docs/%s, which is no page", page)
		}
	}
}
