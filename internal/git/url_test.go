package git_test

import (
	"strings"
	"testing"

	"skeg.dev/skeg/internal/git"
)

func TestParseURL(t *testing.T) {
	for _, c := range []struct{ text, want, key string }{
		{"https://GitHub.com:443/team/fleet.git/\n", "https://github.com/team/fleet.git", "github.com/team/fleet"},
		{"https://a-token@github.com/team/fleet", "https://github.com/team/fleet", "github.com/team/fleet"},
		{"git@github.com:team/fleet.git", "git@github.com:team/fleet.git", "github.com/team/fleet"},
		{"github.com:team/fleet", "git@github.com:team/fleet", "github.com/team/fleet"},
		{"ssh://git@github.com:22/team/fleet", "ssh://git@github.com/team/fleet", "github.com/team/fleet"},
		{"ssh://example.com:2222/a/b/c.git", "ssh://git@example.com:2222/a/b/c.git", "example.com:2222/a/b/c"},
		{"me@example.com:/srv/fleet.git", "ssh://me@example.com/srv/fleet.git", "example.com/srv/fleet"},
		{"git@[::1]:fleet", "git@[::1]:fleet", "[::1]/fleet"},
		{"http://localhost:3000/fleet", "http://localhost:3000/fleet", "localhost:3000/fleet"},
		{"https://example.com/My%20Team/_git/a", "https://example.com/My%20Team/_git/a", "example.com/My Team/_git/a"},
	} {
		u := must(git.ParseURL(c.text))(t)
		wantEqual(t, u.String(), c.want)
		wantEqual(t, u.Key(), c.key)
		wantEqual(t, must(git.ParseURL(u.String()))(t), u)
	}
}

func TestParseURLRefuses(t *testing.T) {
	const syntax = "must look like"
	for text, want := range map[string]string{
		"":                                      syntax,
		"/srv/fleet":                            syntax,
		"./a:b":                                 syntax,
		`C:\fleet`:                              syntax,
		"file:///srv/fleet":                     syntax,
		"file:/srv/fleet":                       syntax,
		"https:/example.com/fleet":              syntax,
		"git://example.com/fleet":               syntax,
		"ext::sh":                               syntax,
		"example.com/team/fleet":                syntax,
		"https://example.com":                   syntax,
		"https://example.com/a/../b":            syntax,
		"https://example.com/a%0Ab":             syntax,
		"https://example.com:70000/a":           syntax,
		"https://example.com/a?token=hunter2":   syntax,
		"https://bot:hunter2/x@example.com/a":   syntax,
		"git@example.com:--help":                syntax,
		"https://bot:hunter2@example.com/fleet": "password",
		"ssh://bot:hunter2@example.com/fleet":   "password",
		"bot:hunter2@example.com:fleet":         "password",
		"http://example.com/fleet":              "HTTPS",
		"https://169.254.169.254/fleet":         "metadata",
		"git@metadata.google.internal:fleet":    "metadata",
	} {
		t.Run(text, func(t *testing.T) {
			_, err := git.ParseURL(text)
			wantError(t, err, want)
			if err != nil && strings.Contains(err.Error(), "hunter2") {
				t.Errorf("the error shows the password: %v", err)
			}
		})
	}
}

func TestParseAuthor(t *testing.T) {
	got := must(git.ParseAuthor(" skeg[bot] <1+skeg[bot]@users.noreply.github.com>\n"))(t)
	wantEqual(t, got, git.Author{Name: "skeg[bot]", Email: "1+skeg[bot]@users.noreply.github.com"})
	for _, text := range []string{"", "Skeg", "<a@b>", "Skeg <>", "Skeg <a@b", "A\nB <a@b>", "A <a@b> <c@d>"} {
		_, err := git.ParseAuthor(text)
		wantError(t, err, "Name <email>")
	}
}

func TestCheckBranchName(t *testing.T) {
	for _, name := range []string{"main", "skeg/shop/web-1.2", "größe"} {
		wantEqual(t, git.CheckBranchName(name), nil)
	}
	for _, name := range []string{"", "HEAD", "-x", "a b", "a..b", "a/", "a.lock", "a\x00b", "a:b", "refs/heads/main"} {
		wantError(t, git.CheckBranchName(name), "not a valid branch name")
	}
}
