package forge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"skeg.dev/skeg/internal/git"
	"skeg.dev/skeg/internal/sanitize"
)

// Kind names a forge's software. The empty Kind means that it is to be detected.
type Kind string

// These are the supported forges.
const (
	GitHub Kind = "github"
	GitLab Kind = "gitlab"
	Gitea  Kind = "gitea" // Forgejo has the same API.
)

// ParseKind accepts "", "github", "gitlab", "gitea" and "forgejo".
func ParseKind(text string) (Kind, error) {
	switch kind := Kind(strings.ToLower(strings.TrimSpace(text))); kind {
	case "", GitHub, GitLab, Gitea:
		return kind, nil
	case "forgejo":
		return Gitea, nil
	}
	return "", fmt.Errorf("unknown forge %q: use github, gitlab, gitea or forgejo", text)
}

// site says where a repository is on the web.
type site struct {
	kind       Kind
	base       *url.URL
	repository string // It is the path below base.
}

func locate(u git.URL, kind Kind, baseURL string) (site, error) {
	kind, err := ParseKind(string(kind))
	if err != nil {
		return site{}, err
	}
	s := site{base: webAddress(u), repository: u.Path()}
	if baseURL != "" {
		if s.base, err = git.ParseBaseURL(baseURL); err != nil {
			return site{}, fmt.Errorf("read the forge's address: %w", err)
		}
		s.base.Path, s.base.RawPath = trimAPIPath(s.base.Path), ""
		s.base.Host = strings.Replace(strings.ToLower(s.base.Host), "api.github.com", "github.com", 1)
		if prefix := strings.TrimPrefix(s.base.Path, "/"); !u.IsSSH() {
			s.repository = strings.TrimPrefix(s.repository, prefix+"/")
		}
	}
	if kind == "" {
		kind = kindOfHost(s.base.Hostname())
	}
	return s.as(kind), nil
}

// trimAPIPath lets people give the address of the API, which other tools ask for.
func trimAPIPath(p string) string {
	p = strings.TrimRight(p, "/")
	for _, suffix := range []string{"/api/v1", "/api/v3", "/api/v4"} {
		p = strings.TrimSuffix(p, suffix)
	}
	return p
}

func webAddress(u git.URL) *url.URL {
	if !u.IsSSH() {
		return &url.URL{Scheme: u.Scheme(), Host: u.Host()}
	}
	host := u.Hostname()
	switch {
	case host == "ssh.github.com" || host == "altssh.gitlab.com": // They offer SSH on port 443.
		_, host, _ = strings.Cut(host, ".")
	case strings.Contains(host, ":"):
		host = "[" + host + "]"
	}
	return &url.URL{Scheme: "https", Host: host}
}

func kindOfHost(host string) Kind {
	switch {
	case host == "codeberg.org":
		return Gitea
	case strings.HasSuffix(host, ".ghe.com"):
		return GitHub
	}
	label, _, _ := strings.Cut(host, ".")
	kind, _ := ParseKind(label)
	return kind
}

// as returns the site as one of a kind. Gitea has no nested groups,
// so whatever precedes the owner is the path that it is served under.
func (s site) as(kind Kind) site {
	s.kind = kind
	if prefix := path.Dir(path.Dir(s.repository)); kind == Gitea && prefix != "." && s.base.Path == "" {
		s.base, s.repository = s.base.JoinPath(prefix), strings.TrimPrefix(s.repository, prefix+"/")
	}
	return s
}

// api returns the address of the REST API, without a final slash.
func (s site) api() string {
	switch host := s.base.Host; {
	case s.kind == GitLab:
		return s.base.String() + "/api/v4"
	case s.kind == Gitea:
		return s.base.String() + "/api/v1"
	case host == "github.com" || strings.HasSuffix(host, ".ghe.com"):
		return (&url.URL{Scheme: "https", Host: "api." + host}).String()
	default:
		return s.base.String() + "/api/v3"
	}
}

// probe asks the host for what only one kind of forge serves.
func probe(ctx context.Context, httpClient *http.Client, s site) (site, error) {
	cause := errors.New("it has none of their APIs")
	for _, kind := range []Kind{Gitea, GitLab, GitHub} {
		endpoint := "/version"
		if kind == GitHub {
			endpoint = "/meta"
		}
		var answer struct {
			Version          string `json:"version"`
			InstalledVersion string `json:"installed_version"`
		}
		err := getJSON(ctx, httpClient, s.as(kind).api()+endpoint, &answer)
		if err == nil && answer.Version+answer.InstalledVersion != "" {
			return s.as(kind), nil
		}
		// A forge may answer for a path that it lacks with a redirect or a web page.
		if err != nil && !errors.Is(err, ErrNotFound) && !errors.Is(err, errNotJSON) {
			cause = sanitize.WithoutURL(err)
		}
	}
	return site{}, fmt.Errorf("cannot tell whether %s is GitHub, GitLab or Gitea, so set the annotation "+
		"skeg.dev/git-forge: %w", s.base, cause)
}

// CommitURL returns the web page of a commit, or "" if the kind of forge is neither given nor clear from its name.
func CommitURL(url git.URL, kind Kind, baseURL string, hash git.Hash) string {
	s, err := locate(url, kind, baseURL)
	if err != nil || s.kind == "" || hash == "" {
		return ""
	}
	page := *s.base
	if s.kind == GitLab {
		s.repository += "/-"
	}
	page.Path = path.Join("/", page.Path, s.repository, "commit", string(hash))
	return page.String()
}
