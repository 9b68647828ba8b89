package forge

import (
	"context"
	"net/http"
	"strings"

	"github.com/google/go-github/v93/github"

	"skeg.dev/skeg/internal/git"
)

const githubPageSize = 100

type githubBackend struct {
	http        *http.Client
	baseURL     string
	owner, name string
}

func newGitHub(httpClient *http.Client, s site) backend {
	owner, name, _ := strings.Cut(s.repository, "/")
	return &githubBackend{http: httpClient, baseURL: s.api() + "/", owner: owner, name: name}
}

// api returns a new client for each call. As a field, the client would be within
// reach of reflection, and the linker would keep megabytes of its unused methods.
func (g *githubBackend) api() *github.Client {
	// The constructor fails only for a URL that cannot be parsed.
	// The transport reports rate limits, so the library need not predict them.
	api, _ := github.NewClient(
		github.WithHTTPClient(g.http), github.WithURLs(&g.baseURL, nil), github.WithDisableRateLimitCheck())
	return api
}

func fromGitHub(p *github.PullRequest) PullRequest {
	request := PullRequest{
		Number:     p.GetNumber(),
		URL:        p.GetHTMLURL(),
		Title:      p.GetTitle(),
		Body:       p.GetBody(),
		Head:       p.GetHead().GetRef(),
		Base:       p.GetBase().GetRef(),
		HeadCommit: git.Hash(p.GetHead().GetSHA()),
		State:      StateOpen,
	}
	// A list lacks the field "merged". Before a merge, merge_commit_sha names a trial merge.
	if !p.GetMergedAt().IsZero() {
		request.State, request.ClosedBy = StateMerged, p.GetMergedBy().GetLogin()
		request.MergeCommit = git.Hash(p.GetMergeCommitSHA())
	} else if p.GetState() == "closed" {
		request.State = StateClosed
	}
	return request
}

func (g *githubBackend) get(ctx context.Context, number int) (PullRequest, error) {
	found, _, err := g.api().PullRequests.Get(ctx, g.owner, g.name, number)
	if err != nil {
		return PullRequest{}, err
	}
	request := fromGitHub(found)
	if request.State == StateClosed {
		// Only the issue that stands behind a pull request says who closed it.
		issue, _, err := g.api().Issues.Get(ctx, g.owner, g.name, number)
		if err != nil && !isDenied(err) {
			return PullRequest{}, err
		}
		request.ClosedBy = issue.GetClosedBy().GetLogin()
	}
	return request, nil
}

func (g *githubBackend) list(ctx context.Context, head, base string) ([]PullRequest, error) {
	found, _, err := g.api().PullRequests.List(ctx, g.owner, g.name, &github.PullRequestListOptions{
		State: "all", Head: g.owner + ":" + head, Base: base, Sort: "created", Direction: "desc",
		ListOptions: github.ListOptions{PerPage: githubPageSize},
	})
	if err != nil {
		return nil, err
	}
	var requests []PullRequest
	for _, p := range found {
		// An organization can own a fork of its own repository.
		if p.GetHead().GetRepo().GetID() == p.GetBase().GetRepo().GetID() {
			requests = append(requests, fromGitHub(p))
		}
	}
	return requests, nil
}

func (g *githubBackend) create(ctx context.Context, head, base, title, body string) (PullRequest, error) {
	created, _, err := g.api().PullRequests.Create(ctx, g.owner, g.name,
		github.CreatePullRequest{Head: head, Base: base, Title: &title, Body: &body})
	if err != nil {
		return PullRequest{}, err
	}
	return fromGitHub(created), nil
}

func (g *githubBackend) update(ctx context.Context, number int, title, body string) error {
	_, _, err := g.api().PullRequests.Edit(ctx, g.owner, g.name, number, &github.PullRequest{Title: &title, Body: &body})
	return err
}

func (g *githubBackend) close(ctx context.Context, number int) error {
	_, _, err := g.api().PullRequests.Edit(ctx, g.owner, g.name, number, &github.PullRequest{State: new("closed")})
	return err
}

func (g *githubBackend) comments(ctx context.Context, number, page int) ([]string, bool, error) {
	comments, response, err := g.api().Issues.ListComments(ctx, g.owner, g.name, number,
		&github.IssueListCommentsOptions{ListOptions: github.ListOptions{Page: page, PerPage: githubPageSize}})
	if err != nil {
		return nil, false, err
	}
	var bodies []string
	for _, comment := range comments {
		bodies = append(bodies, comment.GetBody())
	}
	return bodies, response.NextPage != 0, nil
}

func (g *githubBackend) comment(ctx context.Context, number int, body string) error {
	_, _, err := g.api().Issues.CreateComment(ctx, g.owner, g.name, number, github.IssueCommentRequest{Body: body})
	return err
}

func (g *githubBackend) checkAccess(ctx context.Context) error {
	repository, _, err := g.api().Repositories.Get(ctx, g.owner, g.name)
	if err != nil {
		return err
	}
	if repository.GetArchived() {
		return errArchived
	}
	_, _, err = g.api().PullRequests.List(ctx, g.owner, g.name,
		&github.PullRequestListOptions{ListOptions: github.ListOptions{PerPage: 1}})
	return err
}
