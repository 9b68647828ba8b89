package git

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// Hash is the ID of a commit, in hexadecimal. The empty Hash means no commit.
type Hash string

// Commit describes a commit. Its text comes from the repository and is not sanitized.
type Commit struct {
	Hash      Hash
	Message   string
	Author    Author
	Committer Author
}

func newCommit(c *object.Commit) Commit {
	return Commit{
		Hash:      Hash(c.Hash.String()),
		Message:   c.Message,
		Author:    Author{Name: c.Author.Name, Email: c.Author.Email},
		Committer: Author{Name: c.Committer.Name, Email: c.Committer.Email},
	}
}

// Author is a person or a program that makes commits.
type Author struct{ Name, Email string }

// ParseAuthor parses "Name <email>". It follows Git's rule and not that of
// mail, under which the addresses of GitHub's bots would be invalid.
func ParseAuthor(text string) (Author, error) {
	name, rest, _ := strings.Cut(strings.TrimSpace(text), "<")
	email, closed := strings.CutSuffix(rest, ">")
	author := Author{Name: strings.TrimSpace(name), Email: strings.TrimSpace(email)}
	if !closed || author.check() != nil {
		return Author{}, fmt.Errorf(`author %q must look like "Name <email>"`, text)
	}
	return author, nil
}

func (a Author) String() string { return a.Name + " <" + a.Email + ">" }

func (a Author) check() error {
	if a.Name == "" || a.Email == "" {
		return errors.New("the author needs a name and an email address")
	}
	if text := a.Name + a.Email; strings.ContainsAny(text, "<>") || strings.ContainsFunc(text, unicode.IsControl) {
		return fmt.Errorf("author %q holds an angle bracket or a control character", a)
	}
	return nil
}

// CheckBranchName returns an error unless Git allows a branch of that name.
func CheckBranchName(name string) error {
	if name == "HEAD" || plumbing.NewBranchReferenceName(name).Validate() != nil {
		return fmt.Errorf("%q is not a valid branch name", name)
	}
	if strings.HasPrefix(name, "refs/") {
		return fmt.Errorf(`%q is not a valid branch name: leave out "refs/heads/"`, name)
	}
	return nil
}
