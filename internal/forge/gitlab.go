package forge

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"skeg.dev/skeg/internal/git"
)

const gitlabPageSize = 100

// gitlabBackend calls the REST API itself, because GitLab's client would add more than 5 MB to the program.
type gitlabBackend struct {
	http    *http.Client
	project string
}

func newGitLab(httpClient *http.Client, s site) backend {
	return &gitlabBackend{http: httpClient, project: s.api() + "/projects/" + url.PathEscape(s.repository)}
}

type gitlabUser struct {
	Username string `json:"username"`
}

type mergeRequest struct {
	IID             int        `json:"iid"`
	WebURL          string     `json:"web_url"`
	Title           string     `json:"title"`
	Description     string     `json:"description"`
	State           string     `json:"state"`
	SourceBranch    string     `json:"source_branch"`
	TargetBranch    string     `json:"target_branch"`
	SourceProjectID int64      `json:"source_project_id"`
	TargetProjectID int64      `json:"target_project_id"`
	SHA             git.Hash   `json:"sha"`
	MergeCommitSHA  git.Hash   `json:"merge_commit_sha"`
	SquashCommitSHA git.Hash   `json:"squash_commit_sha"`
	MergeUser       gitlabUser `json:"merge_user"`
	ClosedBy        gitlabUser `json:"closed_by"`
}

type mergeRequestChange struct {
	SourceBranch string  `json:"source_branch,omitempty"`
	TargetBranch string  `json:"target_branch,omitempty"`
	Title        string  `json:"title,omitempty"`
	Description  *string `json:"description,omitempty"`
	StateEvent   string  `json:"state_event,omitempty"`
}

type gitlabNote struct {
	Body string `json:"body"`
}

func fromGitLab(m mergeRequest) PullRequest {
	request := PullRequest{
		Number:     m.IID,
		URL:        m.WebURL,
		Title:      m.Title,
		Body:       m.Description,
		Head:       m.SourceBranch,
		Base:       m.TargetBranch,
		HeadCommit: m.SHA,
		State:      StateOpen, // The state "locked" lasts only while a merge is under way.
	}
	switch m.State {
	case "merged":
		request.State, request.ClosedBy = StateMerged, m.MergeUser.Username
		// A fast-forward merge has no commit of its own.
		request.MergeCommit = cmp.Or(m.MergeCommitSHA, m.SquashCommitSHA, m.SHA)
	case "closed":
		request.State, request.ClosedBy = StateClosed, m.ClosedBy.Username
	}
	return request
}

func (g *gitlabBackend) requestURL(number int) string {
	return g.project + "/merge_requests/" + strconv.Itoa(number)
}

func (g *gitlabBackend) get(ctx context.Context, number int) (PullRequest, error) {
	var found mergeRequest
	if err := getJSON(ctx, g.http, g.requestURL(number), &found); err != nil {
		return PullRequest{}, err
	}
	return fromGitLab(found), nil
}

func (g *gitlabBackend) list(ctx context.Context, head, base string) ([]PullRequest, error) {
	query := url.Values{
		"source_branch": {head}, "target_branch": {base}, "state": {"all"},
		"order_by": {"created_at"}, "sort": {"desc"}, "per_page": {strconv.Itoa(gitlabPageSize)},
	}
	var found []mergeRequest
	if err := getJSON(ctx, g.http, g.project+"/merge_requests?"+query.Encode(), &found); err != nil {
		return nil, err
	}
	var requests []PullRequest
	for _, m := range found {
		if m.SourceProjectID == m.TargetProjectID {
			requests = append(requests, fromGitLab(m))
		}
	}
	return requests, nil
}

func (g *gitlabBackend) create(ctx context.Context, head, base, title, body string) (PullRequest, error) {
	change := mergeRequestChange{SourceBranch: head, TargetBranch: base, Title: title, Description: &body}
	var created mergeRequest
	if err := sendJSON(ctx, g.http, http.MethodPost, g.project+"/merge_requests", change, &created); err != nil {
		return PullRequest{}, err
	}
	return fromGitLab(created), nil
}

func (g *gitlabBackend) update(ctx context.Context, number int, title, body string) error {
	change := mergeRequestChange{Title: title, Description: &body}
	return sendJSON(ctx, g.http, http.MethodPut, g.requestURL(number), change, &mergeRequest{})
}

func (g *gitlabBackend) close(ctx context.Context, number int) error {
	change := mergeRequestChange{StateEvent: "close"}
	return sendJSON(ctx, g.http, http.MethodPut, g.requestURL(number), change, &mergeRequest{})
}

func (g *gitlabBackend) comments(ctx context.Context, number, page int) ([]string, bool, error) {
	var notes []gitlabNote
	address := fmt.Sprintf("%s/notes?page=%d&per_page=%d", g.requestURL(number), page, gitlabPageSize)
	if err := getJSON(ctx, g.http, address, &notes); err != nil {
		return nil, false, err
	}
	var bodies []string
	for _, note := range notes {
		bodies = append(bodies, note.Body)
	}
	// GitLab drops the notes that the user may not see from a page, so a short page need not be the last.
	return bodies, len(notes) > 0, nil
}

func (g *gitlabBackend) comment(ctx context.Context, number int, body string) error {
	return sendJSON(ctx, g.http, http.MethodPost, g.requestURL(number)+"/notes", gitlabNote{Body: body}, &gitlabNote{})
}

func (g *gitlabBackend) checkAccess(ctx context.Context) error {
	var project struct {
		Archived    bool   `json:"archived"`
		AccessLevel string `json:"merge_requests_access_level"`
	}
	switch err := getJSON(ctx, g.http, g.project, &project); {
	case err != nil:
		return err
	case project.Archived:
		return errArchived
	case project.AccessLevel == "disabled":
		return errDisabled
	}
	return getJSON(ctx, g.http, g.project+"/merge_requests?per_page=1", &[]mergeRequest{})
}
