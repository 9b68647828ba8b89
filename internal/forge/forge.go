// Package forge manages pull requests on GitHub, GitLab, Gitea and Forgejo.
package forge

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"skeg.dev/skeg/internal/git"
	"skeg.dev/skeg/internal/sanitize"
)

const (
	// These are within the limits of all three forges, which count characters and not bytes.
	maxTitleLength = 255
	maxBodyLength  = 65000

	maxPages = 20
)

// State says what became of a pull request.
type State string

// These are the states of a pull request.
const (
	StateOpen   State = "open"
	StateMerged State = "merged"
	StateClosed State = "closed" // It was closed without being merged.
)

// PullRequest is what GitLab calls a merge request. Its text comes from the forge and is not sanitized.
type PullRequest struct {
	Number      int
	URL         string
	Title, Body string
	Head, Base  string // They are the names of branches.
	// HeadCommit is the last commit of the request, even if its branch has moved since it was closed.
	HeadCommit git.Hash
	// MergeCommit is the commit that brought a merged request into Base.
	MergeCommit git.Hash
	State       State
	// ClosedBy is the login of whoever closed or merged the request, if the forge still knows it.
	ClosedBy string
}

// Forge manages the pull requests of one repository. It is safe for concurrent use.
// Titles and bodies that are too long for a forge are cut.
type Forge interface {
	// Get returns ErrNotFound if there is no such request.
	Get(ctx context.Context, number int) (PullRequest, error)
	// List returns the recent requests from one branch into another, in every state, newest first, and none from forks.
	// HeadCommit and ClosedBy can cost further calls, so they are set only for the newest and the open ones.
	List(ctx context.Context, head, base string) ([]PullRequest, error)
	// Create fails if a request between the branches is open already.
	Create(ctx context.Context, head, base, title, body string) (PullRequest, error)
	Update(ctx context.Context, number int, title, body string) error
	// Close does nothing to a request that is closed or merged already.
	Close(ctx context.Context, number int) error
	// Comment adds a comment unless an earlier call with the same marker did. The marker is not shown.
	Comment(ctx context.Context, number int, marker, text string) error
	// CheckAccess checks that the repository takes pull requests and that the token
	// may read them. No forge says whether a token may create one without its doing so.
	CheckAccess(ctx context.Context) error
}

// backend makes the calls that differ between forges.
type backend interface {
	get(ctx context.Context, number int) (PullRequest, error)
	// list may return requests between other branches too, in any order.
	list(ctx context.Context, head, base string) ([]PullRequest, error)
	create(ctx context.Context, head, base, title, body string) (PullRequest, error)
	update(ctx context.Context, number int, title, body string) error
	close(ctx context.Context, number int) error
	// comments returns one page, counting from 1, and whether another may follow.
	comments(ctx context.Context, number, page int) (bodies []string, more bool, err error)
	comment(ctx context.Context, number int, body string) error
	checkAccess(ctx context.Context) error
}

// client adds what all forges have in common to a backend.
type client struct {
	backend    backend
	repository string
}

// Open returns the forge of a repository. It uses the remote's token and HTTP client, so close the remote last.
//
// An empty kind is detected from the host's name, or else by asking the host, which is the only I/O.
// The base URL is the forge's web address. It is needed only where that does not follow from the remote's URL.
func Open(ctx context.Context, remote *git.Remote, kind Kind, baseURL string) (Forge, error) {
	backend, err := openBackend(ctx, remote, kind, baseURL)
	if err != nil {
		return nil, wrap(err, "open the forge of %s", remote.URL())
	}
	return &client{backend: backend, repository: remote.URL().Key()}, nil
}

func openBackend(ctx context.Context, remote *git.Remote, kind Kind, baseURL string) (backend, error) {
	site, err := locate(remote.URL(), kind, baseURL)
	if err != nil {
		return nil, err
	}
	httpClient := newHTTPClient(remote)
	if site.kind == "" {
		if site, err = probe(ctx, httpClient, site); err != nil {
			return nil, err
		}
	}
	if site.kind != GitLab && strings.Count(site.repository, "/") != 1 {
		return nil, fmt.Errorf(`the repository %q is not of the form "owner/name"`, site.repository)
	}
	switch site.kind {
	case GitHub:
		return newGitHub(httpClient, site), nil
	case GitLab:
		return newGitLab(httpClient, site), nil
	default:
		return newGitea(httpClient, site), nil
	}
}

func (c *client) Get(ctx context.Context, number int) (PullRequest, error) {
	request, err := checked(c.backend.get(ctx, number))
	return request, wrap(err, "get pull request %d of %s", number, c.repository)
}

func (c *client) List(ctx context.Context, head, base string) ([]PullRequest, error) {
	requests, err := c.list(ctx, head, base)
	return requests, wrap(err, "list the pull requests of %s", c.repository)
}

func (c *client) list(ctx context.Context, head, base string) ([]PullRequest, error) {
	requests, err := c.backend.list(ctx, head, base)
	if err != nil {
		return nil, err
	}
	requests = slices.DeleteFunc(requests, func(r PullRequest) bool { return r.Head != head || r.Base != base })
	slices.SortFunc(requests, func(a, b PullRequest) int { return b.Number - a.Number })
	for i, request := range requests {
		switch {
		case request.State == StateOpen:
		case i > 0:
			requests[i].HeadCommit, requests[i].ClosedBy = "", ""
		default:
			if requests[i], err = checked(c.backend.get(ctx, request.Number)); err != nil {
				return nil, err
			}
		}
	}
	return requests, nil
}

func (c *client) Create(ctx context.Context, head, base, title, body string) (PullRequest, error) {
	request, err := checked(c.backend.create(ctx, head, base, cutTitle(title), cutBody(body)))
	return request, wrap(err, "create a pull request from branch %q of %s", head, c.repository)
}

func (c *client) Update(ctx context.Context, number int, title, body string) error {
	err := c.backend.update(ctx, number, cutTitle(title), cutBody(body))
	return wrap(err, "update pull request %d of %s", number, c.repository)
}

func (c *client) Close(ctx context.Context, number int) error {
	request, err := checked(c.backend.get(ctx, number))
	if err == nil && request.State == StateOpen {
		err = c.backend.close(ctx, number)
	}
	return wrap(err, "close pull request %d of %s", number, c.repository)
}

func (c *client) Comment(ctx context.Context, number int, marker, text string) error {
	return wrap(c.comment(ctx, number, marker, text), "comment on pull request %d of %s", number, c.repository)
}

func (c *client) comment(ctx context.Context, number int, marker, text string) error {
	// The marker is hashed so that no text in it can end the HTML comment.
	tag := fmt.Sprintf("<!-- skeg:%.16x -->", sha256.Sum256([]byte(marker)))
	for page := 1; page <= maxPages; page++ {
		bodies, more, err := c.backend.comments(ctx, number, page)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(bodies, func(body string) bool { return strings.HasPrefix(body, tag) }) {
			return nil
		}
		if !more {
			return c.backend.comment(ctx, number, tag+"\n\n"+cutBody(text))
		}
	}
	return errors.New("it has too many comments to tell whether this one is among them")
}

func (c *client) CheckAccess(ctx context.Context) error {
	return wrap(c.backend.checkAccess(ctx), "check access to the pull requests of %s", c.repository)
}

// checked rejects an answer that decoded well but was no pull request, as a proxy may send.
func checked(request PullRequest, err error) (PullRequest, error) {
	if err == nil && request.Number <= 0 {
		return PullRequest{}, errNotJSON
	}
	return request, err
}

func cutTitle(title string) string { return sanitize.Cut(sanitize.Line(title), maxTitleLength) }

// cutBody cuts between lines, as a cut inside the result of Code would let the rest of its text take effect.
func cutBody(body string) string {
	if len(body) <= maxBodyLength {
		return body
	}
	return body[:strings.LastIndexByte(body[:maxBodyLength], '\n')+1] + "…"
}
