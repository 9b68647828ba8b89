package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
)

// Push describes one commit and the branch that it goes to.
type Push struct {
	// Parent is a snapshot of the same repository. Its head becomes the parent of the commit.
	Parent *Snapshot
	Branch string
	// Expected is where Branch must be. If it is empty, Branch must not exist.
	// If it is not the head of Parent, the commits that only Branch had are lost, as with --force-with-lease.
	Expected Hash
	// Files holds the new content of files that exist. Their modes are kept, and symbolic links are followed.
	Files   map[string][]byte
	Message string
	// Author is also the committer.
	Author Author
	// Signer is nil for a commit without a signature.
	Signer Signer
}

// Push makes a commit and moves the branch to it, provided that the branch is where it is expected.
// After ErrRace and ErrRefused nothing was written. After another error the push may have succeeded.
func (r *Remote) Push(ctx context.Context, p Push) (Hash, error) {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	hash, pack, err := buildCommit(p, time.Now())
	if err == nil {
		err = r.updateBranch(ctx, p.Branch, p.Expected, hash, pack)
	}
	if err != nil {
		return "", r.wrap(ctx, fmt.Sprintf("push to branch %q of", p.Branch), err)
	}
	return Hash(hash.String()), nil
}

// DeleteBranch deletes a branch, or returns ErrRace if it is at another commit.
// A branch that is gone already is no error, as forges delete branches after a merge.
func (r *Remote) DeleteBranch(ctx context.Context, branch string, expected Hash) error {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	err := r.updateBranch(ctx, branch, expected, plumbing.ZeroHash, nil)
	return r.wrap(ctx, fmt.Sprintf("delete branch %q of", branch), err)
}

// CheckWriteAccess returns ErrRefused if the credentials may not push. It
// pushes nothing, so it cannot tell whether a branch is protected.
func (r *Remote) CheckWriteAccess(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	s, _, err := r.connect(ctx, receivePack)
	if err != nil {
		return r.wrap(ctx, "check write access to", asRefusal(err))
	}
	s.close()
	return nil
}

func asRefusal(err error) error {
	if _, ok := errors.AsType[*pktline.ErrorLine](err); ok || errors.Is(err, errAccessDenied) {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return err
}

func (r *Remote) updateBranch(ctx context.Context, branch string, expected Hash, to plumbing.Hash, pack []byte) error {
	if err := CheckBranchName(branch); err != nil {
		return err
	}
	s, references, err := r.connect(ctx, receivePack)
	if err != nil {
		return asRefusal(err)
	}
	defer s.close()
	current := newBranches(references).Heads[branch]
	if current == "" && to.IsZero() {
		return nil
	}
	if current != expected {
		return ErrRace
	}
	name := plumbing.NewBranchReferenceName(branch)
	command := &packp.Command{Name: name, Old: references.References[name.String()], New: to}
	rejection, err := sendCommand(ctx, s, references, command, pack)
	if err != nil || rejection == "" {
		return asRefusal(err)
	}
	// Servers word a lost race differently, and a hook may reject the push first, so check if the branch has moved.
	now, err := r.Branches(ctx)
	moved := err == nil && now.Heads[branch] != expected
	if moved || isContention(rejection) {
		return withText(ErrRace, rejection)
	}
	return withText(ErrRefused, rejection)
}

// sendCommand returns the server's reason if it rejects the command.
func sendCommand(
	ctx context.Context, s session, references *packp.AdvRefs, command *packp.Command, pack []byte,
) (rejection string, err error) {
	request := packp.NewReferenceUpdateRequest()
	request.Commands = []*packp.Command{command}
	request.Capabilities = chooseCapabilities(references, capability.ReportStatus, capability.Sideband64k)
	if !request.Capabilities.Supports(capability.ReportStatus) {
		return "", errors.New("the server does not report the result of a push")
	}
	var body bytes.Buffer
	if err := request.Encode(&body); err != nil {
		return "", err
	}
	stream, err := s.send(ctx, append(body.Bytes(), pack...))
	if err != nil {
		return "", err
	}
	stream = &limitedReader{stream: stream}
	var messages serverText
	if request.Capabilities.Supports(capability.Sideband64k) {
		demuxer := sideband.NewDemuxer(sideband.Sideband64k, stream)
		demuxer.Progress = &messages
		stream = demuxer
	}
	report := packp.NewReportStatus()
	if err := report.Decode(stream); err != nil {
		return "", withText(fmt.Errorf("read the result: %w", err), messages.String())
	}
	// The server reports before it runs its post-receive hook, in which a forge updates its pull requests.
	// Hanging up now could end that hook.
	_, _ = io.Copy(io.Discard, stream)
	if report.UnpackStatus != "ok" || len(report.CommandStatuses) != 1 {
		return "", withText(fmt.Errorf("the server could not store the commit: %s", report.UnpackStatus), messages.String())
	}
	if status := report.CommandStatuses[0]; status.Error() != nil {
		return fmt.Sprintf("(%s) %s", status.Status, &messages), nil
	}
	return "", nil
}

// isContention reports whether a rejection says that another writer got in the way.
func isContention(rejection string) bool {
	// A branch "a" prevents a branch "a/b" for good, which Git also reports as a failure to lock.
	if strings.Contains(rejection, "exists; cannot create") {
		return false
	}
	phrases := []string{
		"cannot lock ref", "failed to lock", "stale info", "incorrect old value", "reference already exists",
		"missing necessary objects", // The parent was removed by a forced push.
	}
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(rejection, phrase) })
}
