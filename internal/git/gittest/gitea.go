package gittest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// These are the two users of a Gitea. The person owns the repositories, and the bot may write to them.
const (
	Person = "person"
	Bot    = "bot"
)

const giteaConfig = `RUN_USER = %[1]s
WORK_PATH = %[2]s
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[3]d
ROOT_URL = http://127.0.0.1:%[3]d/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[repository]
ROOT = %[2]s/repositories
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
ENABLED = false
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
`

// Gitea is a real Gitea server.
type Gitea struct {
	URL string

	t      testing.TB
	dir    string
	user   *syscall.Credential // It is nil for the user who runs the tests.
	tokens map[string]string
}

// NewGitea starts a server, which takes some seconds. It stops when the test ends.
func NewGitea(t testing.TB) *Gitea {
	t.Helper()
	Program(t, "gitea")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	g := &Gitea{URL: "http://" + listener.Addr().String(), t: t, tokens: map[string]string{}}
	g.configure(listener.Addr().(*net.TCPAddr).Port)
	output(t, g.command("migrate"))
	for _, name := range []string{Person, Bot} {
		output(t, g.command("admin", "user", "create", "--username", name, "--email", name+"@example.com",
			"--random-password", "--must-change-password=false"))
	}
	g.tokens[Person] = g.NewToken(Person, "all")
	g.tokens[Bot] = g.NewToken(Bot, "write:repository,write:issue")
	// The port is held until now, so that another test is unlikely to take it.
	must(t, listener.Close())
	g.start()
	return g
}

// configure makes the server's directory. Gitea does not run as root, so under root it runs as nobody.
func (g *Gitea) configure(port int) {
	g.t.Helper()
	account, err := user.Current()
	must(g.t, err)
	// Another user could not enter the directory from TempDir.
	g.dir, err = os.MkdirTemp("", "gitea")
	must(g.t, err)
	g.t.Cleanup(func() { _ = os.RemoveAll(g.dir) })
	if os.Geteuid() == 0 {
		account, err = user.Lookup("nobody")
		must(g.t, err)
		g.user = &syscall.Credential{}
		_, err = fmt.Sscan(account.Uid+" "+account.Gid, &g.user.Uid, &g.user.Gid)
		must(g.t, err)
	}
	writeFile(g.t, g.dir+"/app.ini", fmt.Sprintf(giteaConfig, account.Username, g.dir, port))
	if g.user != nil {
		must(g.t, os.Chown(g.dir, int(g.user.Uid), int(g.user.Gid)))
		must(g.t, os.Chown(g.dir+"/app.ini", int(g.user.Uid), int(g.user.Gid)))
	}
}

func (g *Gitea) command(args ...string) *exec.Cmd {
	g.t.Helper()
	cmd := command(g.t, "gitea", append([]string{"--work-path", g.dir, "--config", g.dir + "/app.ini"}, args...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + g.dir}
	cmd.Dir, cmd.SysProcAttr = g.dir, &syscall.SysProcAttr{Credential: g.user}
	return cmd
}

func (g *Gitea) start() {
	g.t.Helper()
	log, err := os.Create(g.dir + "/gitea.log")
	must(g.t, err)
	defer func() { _ = log.Close() }()
	server := g.command("web")
	server.Stdout, server.Stderr = log, log
	// Gitea ends its own git processes on this signal. They would otherwise write to a directory that is being removed.
	server.Cancel = func() error { return server.Process.Signal(syscall.SIGTERM) }
	server.WaitDelay = 10 * time.Second
	must(g.t, server.Start())
	g.t.Cleanup(func() { _ = server.Wait() })
	g.retry(func() error { return g.call(http.MethodGet, "/version", "", nil) })
}

// retry waits for what Gitea does in the background, such as starting or checking that a pull request can be merged.
func (g *Gitea) retry(attempt func() error) {
	g.t.Helper()
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	deadline := time.Now().Add(2 * time.Minute)
	for err := attempt(); err != nil; err = attempt() {
		if now := <-ticker.C; now.After(deadline) {
			g.t.Fatalf("%v\n%s", err, readFile(g.t, g.dir+"/gitea.log"))
		}
	}
}

// NewToken makes a token for a user, with scopes such as "read:repository,read:issue".
func (g *Gitea) NewToken(username, scopes string) string {
	g.t.Helper()
	return strings.TrimSpace(output(g.t, g.command("admin", "user", "generate-access-token", "--raw",
		"--username", username, "--token-name", scopes, "--scopes", scopes)))
}

// Secret returns the data of a Secret with the bot's token.
func (g *Gitea) Secret() map[string][]byte {
	return map[string][]byte{"username": []byte(Bot), "password": []byte(g.tokens[Bot])}
}

// API sends JSON as the person to a path below /api/v1, and returns the answer.
func (g *Gitea) API(method, path, body string) []byte {
	g.t.Helper()
	var answer bytes.Buffer
	must(g.t, g.call(method, path, body, &answer))
	return answer.Bytes()
}

func (g *Gitea) call(method, path, body string, answer *bytes.Buffer) error {
	request, err := http.NewRequestWithContext(g.t.Context(), method, g.URL+"/api/v1"+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "token "+g.tokens[Person])
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, text)
	}
	if answer != nil {
		answer.Write(text)
	}
	return err
}

// GiteaRepository is a private repository of the person. Its Dir belongs to Gitea, so use Git only to read.
type GiteaRepository struct {
	*Repository

	gitea *Gitea
	path  string
}

// Create adds a repository with a name such as "fleet". It is empty if there are no files.
func (g *Gitea) Create(name string, files Files) *GiteaRepository {
	g.t.Helper()
	fullName := Person + "/" + name
	g.API(http.MethodPost, "/user/repos", fmt.Sprintf(`{"name": %q, "private": true, "default_branch": "main"}`, name))
	g.API(http.MethodPut, "/repos/"+fullName+"/collaborators/"+Bot, `{"permission": "write"}`)
	url := g.URL + "/" + fullName + ".git"
	pushURL := strings.Replace(url, "://", "://"+Person+":"+g.tokens[Person]+"@", 1)
	dir := filepath.Join(g.dir, "repositories", fullName+".git")
	r := &GiteaRepository{Repository: newRepository(g.t, dir, url, pushURL, files), gitea: g, path: "/repos/" + fullName}
	if len(files) > 0 {
		// Gitea takes the repository for empty until it has processed the push.
		g.retry(func() error { return g.call(http.MethodGet, r.path+"/pulls", "", nil) })
	}
	return r
}

// Protect lets nobody push to a branch, so that it changes only by pull requests.
func (r *GiteaRepository) Protect(branch string) {
	r.t.Helper()
	r.gitea.API(http.MethodPost, r.path+"/branch_protections", fmt.Sprintf(`{"rule_name": %q}`, branch))
}

// PullRequest is a pull request as Gitea reports it.
type PullRequest struct {
	Number      int
	URL         string `json:"html_url"`
	Title, Body string
	State       string // It is "open" or "closed".
	Merged      bool
	Head, Base  struct{ Ref, SHA string }
}

// PullRequests returns the newest 50 pull requests in every state, newest first.
func (r *GiteaRepository) PullRequests() []PullRequest {
	r.t.Helper()
	var requests []PullRequest
	must(r.t, json.Unmarshal(r.gitea.API(http.MethodGet, r.path+"/pulls?state=all&limit=50", ""), &requests))
	return requests
}

// Merge merges a pull request as the person, in the style "merge", "squash" or "rebase".
func (r *GiteaRepository) Merge(number int, style string) {
	r.t.Helper()
	r.gitea.retry(func() error {
		return r.gitea.call(http.MethodPost, r.path+"/pulls/"+strconv.Itoa(number)+"/merge", `{"Do": "`+style+`"}`, nil)
	})
}

// Close closes a pull request as the person, without merging it.
func (r *GiteaRepository) Close(number int) {
	r.t.Helper()
	r.gitea.API(http.MethodPatch, r.path+"/pulls/"+strconv.Itoa(number), `{"state": "closed"}`)
}

// Comments returns the comments on a pull request, oldest first.
func (r *GiteaRepository) Comments(number int) []string {
	r.t.Helper()
	var comments []struct{ Body string }
	answer := r.gitea.API(http.MethodGet, r.path+"/issues/"+strconv.Itoa(number)+"/comments", "")
	must(r.t, json.Unmarshal(answer, &comments))
	var bodies []string
	for _, comment := range comments {
		bodies = append(bodies, comment.Body)
	}
	return bodies
}

// AddComment comments on a pull request as the person.
func (r *GiteaRepository) AddComment(number int, body string) {
	r.t.Helper()
	encoded, err := json.Marshal(map[string]string{"body": body})
	must(r.t, err)
	r.gitea.API(http.MethodPost, r.path+"/issues/"+strconv.Itoa(number)+"/comments", string(encoded))
}

// OpenFromFork forks the repository and opens a pull request into main from the fork's copy of a branch.
func (r *GiteaRepository) OpenFromFork(branch string) {
	r.t.Helper()
	owner := "fork-of-" + filepath.Base(r.path)
	r.gitea.API(http.MethodPost, "/orgs", fmt.Sprintf(`{"username": %q}`, owner))
	r.gitea.API(http.MethodPost, r.path+"/forks", fmt.Sprintf(`{"organization": %q}`, owner))
	r.gitea.API(http.MethodPost, r.path+"/pulls",
		fmt.Sprintf(`{"title": "From a fork", "head": %q, "base": "main"}`, owner+":"+branch))
}

// Archive makes the repository read-only.
func (r *GiteaRepository) Archive() {
	r.t.Helper()
	r.gitea.API(http.MethodPatch, r.path, `{"archived": true}`)
}
