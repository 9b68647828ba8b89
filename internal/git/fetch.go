package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
)

const branchPrefix = "refs/heads/"

// Branches lists the branches of a repository.
type Branches struct {
	Default string // It is empty if the repository has no default branch.
	Heads   map[string]Hash
}

// Branches asks the server for its branches. It fetches no objects.
func (r *Remote) Branches(ctx context.Context) (Branches, error) {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	s, references, err := r.connect(ctx, uploadPack)
	if err != nil {
		return Branches{}, r.wrap(ctx, "list the branches of", err)
	}
	s.close()
	return newBranches(references), nil
}

func newBranches(references *packp.AdvRefs) Branches {
	b := Branches{Heads: map[string]Hash{}}
	for reference, hash := range references.References {
		if name, ok := strings.CutPrefix(reference, branchPrefix); ok {
			b.Heads[name] = Hash(hash.String())
		}
	}
	for _, link := range references.Capabilities.Get(capability.SymRef) {
		if name, ok := strings.CutPrefix(link, "HEAD:"+branchPrefix); ok && b.Heads[name] != "" {
			b.Default = name
		}
	}
	if b.Default != "" || references.Head == nil {
		return b
	}
	// The server does not say where HEAD points, so guess from its commit, as Git does.
	for _, name := range append([]string{"main", "master"}, slices.Sorted(maps.Keys(b.Heads))...) {
		if b.Heads[name] == Hash(references.Head.String()) {
			b.Default = name
			break
		}
	}
	return b
}

// Fetch returns the files at the head of a branch, and its last depth commits, but at least one.
// The empty name means the default branch. The files of all those commits count towards MaxRepositorySize.
func (r *Remote) Fetch(ctx context.Context, branch string, depth int) (*Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	snapshot, err := r.fetch(ctx, branch, max(depth, 1))
	return snapshot, r.wrap(ctx, "fetch", err)
}

func (r *Remote) fetch(ctx context.Context, branch string, depth int) (*Snapshot, error) {
	s, references, err := r.connect(ctx, uploadPack)
	if err != nil {
		return nil, err
	}
	defer s.close()
	branches := newBranches(references)
	if branch = cmp.Or(branch, branches.Default); branch == "" {
		return nil, fmt.Errorf("%w: the repository has no default branch", ErrNoBranch)
	}
	head, ok := references.References[branchPrefix+branch]
	if !ok {
		return nil, fmt.Errorf("%w: %q", ErrNoBranch, branch)
	}
	pack, err := requestPack(ctx, s, references, head, depth)
	if err != nil {
		return nil, err
	}
	objects, err := readPack(ctx, pack)
	if errors.Is(err, ErrTooLarge) {
		return nil, ErrTooLarge
	}
	if err != nil {
		return nil, fmt.Errorf("read the pack: %w", err)
	}
	return newSnapshot(branch, head, objects)
}

func requestPack(
	ctx context.Context, s session, references *packp.AdvRefs, head plumbing.Hash, depth int,
) (io.Reader, error) {
	request := packp.NewUploadPackRequest()
	request.Wants = []plumbing.Hash{head}
	// Azure DevOps rejects a client without multi_ack_detailed. It changes nothing for a client that has no commits.
	request.Capabilities = chooseCapabilities(references, capability.MultiACKDetailed, capability.Sideband64k,
		capability.OFSDelta, capability.Shallow, capability.NoProgress)
	if request.Capabilities.Supports(capability.Shallow) {
		request.Depth = packp.DepthCommits(depth)
	}
	var body bytes.Buffer
	if err := request.UploadRequest.Encode(&body); err != nil {
		return nil, err
	}
	if err := pktline.NewEncoder(&body).EncodeString("done\n"); err != nil {
		return nil, err
	}
	stream, err := s.send(ctx, body.Bytes())
	if err != nil {
		return nil, err
	}
	response := packp.NewUploadPackResponse(request)
	if err := response.Decode(io.NopCloser(&limitedReader{stream: stream})); err != nil {
		return nil, err
	}
	if request.Capabilities.Supports(capability.Sideband64k) {
		return sideband.NewDemuxer(sideband.Sideband64k, response), nil
	}
	return response, nil
}
