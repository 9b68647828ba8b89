package forge

import (
	"testing"

	"skeg.dev/skeg/internal/git"
)

func TestLocate(t *testing.T) {
	for _, c := range []struct {
		url             string
		kind            Kind
		base, api, page string
	}{
		{"git@github.com:a/b.git", "", "", "https://api.github.com", "https://github.com/a/b/commit/1"},
		{"ssh://ssh.github.com:443/a/b", "", "", "https://api.github.com", "https://github.com/a/b/commit/1"},
		{"https://github.com/a/b", "", "https://api.github.com/", "https://api.github.com", "https://github.com/a/b/commit/1"},
		{"https://x.ghe.com/a/b", "", "", "https://api.x.ghe.com", "https://x.ghe.com/a/b/commit/1"},
		{"https://x.org/a/b", "", "https://%25.ghe.com", "https://api.%25.ghe.com", "https://%25.ghe.com/a/b/commit/1"},
		{"https://github.x.org/a/b", "", "", "https://github.x.org/api/v3", "https://github.x.org/a/b/commit/1"},
		{"https://gitlab.com/a/b/c.git", "", "", "https://gitlab.com/api/v4", "https://gitlab.com/a/b/c/-/commit/1"},
		{"https://x.org/lab/a/b", GitLab, "https://x.org/lab/api/v4", "https://x.org/lab/api/v4", "https://x.org/lab/a/b/-/commit/1"},
		{"https://codeberg.org/a/b", "", "", "https://codeberg.org/api/v1", "https://codeberg.org/a/b/commit/1"},
		{"https://x.org/git/a/b", "forgejo", "", "https://x.org/git/api/v1", "https://x.org/git/a/b/commit/1"},
		{"ssh://x.org:2222/a/b", Gitea, "https://x.org:3000/a/", "https://x.org:3000/a/api/v1", "https://x.org:3000/a/a/b/commit/1"},
		{"https://x.org/a/b", "", "", "", ""},
		{"https://x.org/a/b", Gitea, "http://x.org", "", ""},
		{"https://x.org/a/b", Gitea, "https://bot:hunter2@x.org", "", ""},
		{"https://x.org/a/b", Gitea, "https://169.254.169.254", "", ""},
	} {
		u, err := git.ParseURL(c.url)
		if err != nil {
			t.Fatal(err)
		}
		var api string
		if s, err := locate(u, c.kind, c.base); err == nil && s.kind != "" {
			api = s.api()
		}
		if page := CommitURL(u, c.kind, c.base, "1"); api != c.api || page != c.page {
			t.Errorf("%+v: got API %q and page %q", c, api, page)
		}
	}
}
