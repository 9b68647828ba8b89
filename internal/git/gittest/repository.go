// Package gittest runs real Git servers on loopback for tests: git http-backend, sshd and Gitea.
// A test is skipped if a program is not on PATH, or fails if CI is set.
package gittest

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// These prefixes give the content of a file in Files another meaning.
const (
	// Symlink is followed by the target of a symbolic link.
	Symlink = "\x00120000 "
	// Executable is followed by the content of an executable file.
	Executable = "\x00100755 "
	// Submodule is followed by the hash of a commit.
	Submodule = "\x00160000 "
)

// Files maps paths to their content.
type Files map[string]string

// Commit is a line of a branch's history.
type Commit struct{ Hash, Author, Message string }

// Repository is a repository on a test server, as a person with the git command sees it. Its default branch is main.
type Repository struct {
	URL string // It is the address for Skeg.
	Dir string // It is the server's bare repository.

	t       testing.TB
	pushURL string
	mu      sync.Mutex // It guards clone.
	clone   string
}

func newBareRepository(t testing.TB, dir, url string, files Files) *Repository {
	t.Helper()
	run(t, "git", "init", "--quiet", "--bare", "--initial-branch=main", dir)
	return newRepository(t, dir, url, dir, files)
}

func newRepository(t testing.TB, dir, url, pushURL string, files Files) *Repository {
	t.Helper()
	r := &Repository{URL: url, Dir: dir, t: t, pushURL: pushURL, clone: t.TempDir()}
	run(t, "git", "init", "--quiet", "--bare", r.clone)
	if len(files) > 0 {
		r.Commit("main", "Add the first files", files)
	}
	return r
}

// Git runs git in the server's repository and returns its output, without the final newline.
func (r *Repository) Git(args ...string) string {
	r.t.Helper()
	return strings.TrimSuffix(run(r.t, "git", append([]string{"-C", r.Dir, "--git-dir=."}, args...)...), "\n")
}

// Head returns the commit that a branch is at, or "" if it does not exist.
func (r *Repository) Head(branch string) string {
	r.t.Helper()
	for line := range strings.Lines(r.Git("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads")) {
		if hash, ok := strings.CutSuffix(strings.TrimSpace(line), " refs/heads/"+branch); ok {
			return hash
		}
	}
	return ""
}

// Read returns the content of a file in a branch or a commit.
func (r *Repository) Read(revision, path string) string {
	r.t.Helper()
	return run(r.t, "git", "--git-dir", r.Dir, "cat-file", "blob", revision+":"+path)
}

// Log returns the commits of a branch, newest first.
func (r *Repository) Log(branch string) []Commit {
	r.t.Helper()
	var commits []Commit
	output := r.Git("log", "-z", "--date-order", "--format=%H%n%an <%ae>%n%B", branch, "--")
	for record := range strings.SplitSeq(strings.TrimSuffix(output, "\x00"), "\x00") {
		fields := strings.SplitN(record, "\n", 3)
		commits = append(commits, Commit{Hash: fields[0], Author: fields[1], Message: fields[2]})
	}
	return commits
}

// Hook installs a shell script as one of the server's hooks, such as "pre-receive". It also applies to Commit.
func (r *Repository) Hook(name, script string) {
	r.t.Helper()
	path := filepath.Join(r.Dir, "hooks", name)
	writeFile(r.t, path, "#!/bin/sh\n"+script+"\n")
	must(r.t, os.Chmod(path, 0o700)) //nolint:gosec // A hook must be executable.
}

// Commit adds or replaces files as "Person <person@example.com>", pushes, and returns the hash.
// A new branch starts from main. If another push comes first, it starts again.
func (r *Repository) Commit(branch, message string, files Files) string {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		head := r.Head(branch)
		parent := head
		if parent == "" {
			parent = r.Head("main")
		}
		if parent != "" {
			run(r.t, "git", "-C", r.clone, "fetch", "--quiet", r.pushURL, parent)
		}
		load := command(r.t, "git", "-C", r.clone, "fast-import", "--quiet", "--force", "--date-format=now")
		load.Stdin = importStream(parent, message, files)
		output(r.t, load)
		text, err := command(r.t, "git", "-C", r.clone, "push", r.pushURL, "next:refs/heads/"+branch).CombinedOutput()
		if err == nil {
			return strings.TrimSpace(run(r.t, "git", "-C", r.clone, "rev-parse", "next"))
		}
		if r.Head(branch) == head && !bytes.Contains(text, []byte(".lock': File exists")) {
			r.t.Fatalf("git push: %v\n%s", err, text)
		}
	}
}

// importStream describes a commit to git fast-import, which needs no work tree and keeps every byte.
func importStream(parent, message string, files Files) io.Reader {
	var stream bytes.Buffer
	fmt.Fprintf(&stream, "commit refs/heads/next\ncommitter Person <person@example.com> now\ndata %d\n%s\n",
		len(message)+1, message)
	if parent != "" {
		fmt.Fprintf(&stream, "from %s\n", parent)
	}
	for path, content := range files {
		mode := "100644"
		if rest, special := strings.CutPrefix(content, "\x00"); special && strings.Index(rest, " ") == len(mode) {
			mode, content, _ = strings.Cut(rest, " ")
		}
		if mode == "160000" {
			fmt.Fprintf(&stream, "M %s %s %s\n", mode, content, path)
		} else {
			fmt.Fprintf(&stream, "M %s inline %s\ndata %d\n%s\n", mode, path, len(content), content)
		}
	}
	return &stream
}
