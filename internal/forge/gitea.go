package forge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"code.gitea.io/sdk/gitea"

	"skeg.dev/skeg/internal/git"
)

const (
	giteaPageSize = 50
	// Gitea cannot search by head branch and is slow to list, so only the latest closed requests are read.
	giteaClosedPages = 4
)

type giteaBackend struct {
	http        *http.Client
	site        site
	owner, name string
}

func newGitea(httpClient *http.Client, s site) backend {
	owner, name, _ := strings.Cut(s.repository, "/")
	return &giteaBackend{http: httpClient, site: s, owner: owner, name: name}
}

// api returns a new client for each call, because the library keeps the context in the client.
func (g *giteaBackend) api(ctx context.Context) *gitea.Client {
	// With no version to check, the constructor does no I/O and cannot fail.
	api, _ := gitea.NewClient(g.site.base.String(),
		gitea.SetHTTPClient(g.http), gitea.SetContext(ctx), gitea.SetGiteaVersion(""))
	return api
}

func fromGitea(p *gitea.PullRequest) (PullRequest, error) {
	if p == nil || p.Head == nil || p.Base == nil {
		return PullRequest{}, errNotJSON
	}
	request := PullRequest{
		Number: int(p.Index),
		URL:    p.HTMLURL,
		Title:  p.Title,
		Body:   p.Body,
		// Once the branch is deleted, Ref is "refs/pull/N/head" and only Name still names it.
		Head:       p.Head.Name,
		Base:       p.Base.Name,
		HeadCommit: git.Hash(p.Head.Sha),
		State:      StateOpen,
	}
	if p.State == gitea.StateClosed {
		request.State = StateClosed
	}
	if p.HasMerged {
		request.State = StateMerged
		if p.MergedCommitID != nil {
			request.MergeCommit = git.Hash(*p.MergedCommitID)
		}
		if p.MergedBy != nil {
			request.ClosedBy = p.MergedBy.UserName
		}
	}
	return request, nil
}

func (g *giteaBackend) get(ctx context.Context, number int) (PullRequest, error) {
	found, _, err := g.api(ctx).GetPullRequest(g.owner, g.name, int64(number))
	if err != nil {
		return PullRequest{}, err
	}
	request, err := fromGitea(found)
	if err != nil || request.State == StateOpen {
		return request, err
	}
	if request.HeadCommit, err = g.lastCommit(ctx, number); err != nil {
		return PullRequest{}, err
	}
	if request.State == StateClosed {
		if request.ClosedBy, err = g.closedBy(ctx, number); err != nil && !isDenied(err) {
			return PullRequest{}, err
		}
	}
	return request, nil
}

// lastCommit reads the request's own reference, as Gitea reports the present head of the branch even for a closed one.
func (g *giteaBackend) lastCommit(ctx context.Context, number int) (git.Hash, error) {
	references, _, err := g.api(ctx).GetRepoRefs(g.owner, g.name, fmt.Sprintf("pull/%d/head", number))
	if errors.Is(err, ErrNotFound) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	if references[0] == nil || references[0].Object == nil {
		return "", errNotJSON
	}
	return git.Hash(references[0].Object.SHA), nil
}

// closedBy does without the library, which cannot decode the timeline of a request that has had a label.
func (g *giteaBackend) closedBy(ctx context.Context, number int) (string, error) {
	var events []struct {
		Type string `json:"type"`
		User struct {
			Login string `json:"login"`
		} `json:"user"`
	}
	address := fmt.Sprintf("%s/repos/%s/issues/%d/timeline", g.site.api(), g.site.repository, number)
	if err := getJSON(ctx, g.http, address, &events); err != nil {
		return "", err
	}
	for _, event := range slices.Backward(events) {
		if event.Type == "close" {
			return event.User.Login, nil
		}
	}
	return "", nil
}

func (g *giteaBackend) list(ctx context.Context, _, _ string) ([]PullRequest, error) {
	// The open ones come first, so that one that is closed meanwhile is seen twice and not missed.
	found := map[int]PullRequest{}
	if err := g.collect(ctx, found, gitea.StateOpen, maxPages); err != nil {
		return nil, err
	}
	if err := g.collect(ctx, found, gitea.StateClosed, giteaClosedPages); err != nil {
		return nil, err
	}
	return slices.Collect(maps.Values(found)), nil
}

func (g *giteaBackend) collect(ctx context.Context, found map[int]PullRequest, state gitea.StateType, pages int) error {
	for page := 1; page <= pages; page++ {
		listed, response, err := g.api(ctx).ListRepoPullRequests(g.owner, g.name, gitea.ListPullRequestsOptions{
			State: state, Sort: "recentupdate", ListOptions: gitea.ListOptions{Page: page, PageSize: giteaPageSize},
		})
		if err != nil {
			return err
		}
		for _, p := range listed {
			if request, err := fromGitea(p); err == nil && p.Head.RepoID == p.Base.RepoID {
				found[request.Number] = request
			}
		}
		if response.NextPage == 0 {
			break
		}
	}
	return nil
}

func (g *giteaBackend) create(ctx context.Context, head, base, title, body string) (PullRequest, error) {
	created, _, err := g.api(ctx).CreatePullRequest(g.owner, g.name,
		gitea.CreatePullRequestOption{Head: head, Base: base, Title: title, Body: body})
	if err != nil {
		return PullRequest{}, err
	}
	return fromGitea(created)
}

func (g *giteaBackend) update(ctx context.Context, number int, title, body string) error {
	_, _, err := g.api(ctx).EditPullRequest(g.owner, g.name, int64(number),
		gitea.EditPullRequestOption{Title: title, Body: &body})
	return err
}

func (g *giteaBackend) close(ctx context.Context, number int) error {
	_, _, err := g.api(ctx).EditPullRequest(g.owner, g.name, int64(number),
		gitea.EditPullRequestOption{State: new(gitea.StateClosed)})
	return err
}

// comments has a single page, as Gitea sends them all at once.
func (g *giteaBackend) comments(ctx context.Context, number, _ int) ([]string, bool, error) {
	comments, _, err := g.api(ctx).ListIssueComments(g.owner, g.name, int64(number),
		gitea.ListIssueCommentOptions{ListOptions: gitea.ListOptions{Page: -1}})
	if err != nil {
		return nil, false, err
	}
	var bodies []string
	for _, comment := range comments {
		if comment != nil {
			bodies = append(bodies, comment.Body)
		}
	}
	return bodies, false, nil
}

func (g *giteaBackend) comment(ctx context.Context, number int, body string) error {
	_, _, err := g.api(ctx).CreateIssueComment(g.owner, g.name, int64(number), gitea.CreateIssueCommentOption{Body: body})
	return err
}

func (g *giteaBackend) checkAccess(ctx context.Context) error {
	switch repository, _, err := g.api(ctx).GetRepo(g.owner, g.name); {
	case err != nil:
		return err
	case repository.Archived:
		return errArchived
	case !repository.HasPullRequests:
		return errDisabled
	}
	// Comments need the token's scope for issues.
	_, _, err := g.api(ctx).ListRepoIssueComments(g.owner, g.name,
		gitea.ListIssueCommentOptions{ListOptions: gitea.ListOptions{PageSize: 1}})
	return err
}
