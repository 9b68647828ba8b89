package git

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/memory"
)

// commitBuilder collects the objects that a commit adds to its parent. The server has all the others.
type commitBuilder struct {
	parent  *Snapshot
	storage *memory.Storage
}

// buildCommit returns the hash of the new commit and the pack that holds it.
func buildCommit(p Push, now time.Time) (plumbing.Hash, []byte, error) {
	if err := p.check(); err != nil {
		return plumbing.ZeroHash, nil, err
	}
	b := commitBuilder{parent: p.Parent, storage: memory.NewStorage()}
	blobs, err := b.addBlobs(p.Files)
	if err != nil {
		return plumbing.ZeroHash, nil, err
	}
	root, err := b.addTree(p.Parent.root, blobs)
	if err != nil {
		return plumbing.ZeroHash, nil, err
	}
	author := object.Signature{Name: p.Author.Name, Email: p.Author.Email, When: now.UTC()}
	commit := &object.Commit{
		Author:       author,
		Committer:    author,
		Message:      strings.TrimRight(p.Message, "\n") + "\n",
		TreeHash:     root,
		ParentHashes: []plumbing.Hash{plumbing.NewHash(string(p.Parent.Head().Hash))},
	}
	if p.Signer != nil {
		if commit.PGPSignature, err = sign(commit, p.Signer); err != nil {
			return plumbing.ZeroHash, nil, fmt.Errorf("sign the commit: %w", err)
		}
	}
	hash, err := b.add(commit.Encode)
	if err != nil {
		return plumbing.ZeroHash, nil, err
	}
	var pack bytes.Buffer
	_, err = packfile.NewEncoder(&pack, b.storage, false).Encode(slices.Collect(maps.Keys(b.storage.Objects)), 0)
	return hash, pack.Bytes(), err
}

func (p Push) check() error {
	if p.Parent == nil {
		return errors.New("the commit has no parent")
	}
	if strings.TrimSpace(p.Message) == "" || strings.Contains(p.Message, "\x00") {
		return errors.New("the commit message is empty or holds a null byte")
	}
	return p.Author.check()
}

func (b commitBuilder) add(encode func(plumbing.EncodedObject) error) (plumbing.Hash, error) {
	encoded := b.storage.NewEncodedObject()
	if err := encode(encoded); err != nil {
		return plumbing.ZeroHash, err
	}
	return b.storage.SetEncodedObject(encoded)
}

// addBlobs returns the hashes of the files by their paths without symbolic links.
func (b commitBuilder) addBlobs(files map[string][]byte) (map[string]plumbing.Hash, error) {
	blobs := map[string]plumbing.Hash{}
	for name, content := range files {
		resolved, _, err := b.parent.resolveFile("replace", name)
		if err != nil {
			return nil, err
		}
		blob := &plumbing.MemoryObject{}
		blob.SetType(plumbing.BlobObject)
		if _, err := blob.Write(content); err != nil {
			return nil, err
		}
		if other, ok := blobs[resolved]; ok && other != blob.Hash() {
			return nil, fmt.Errorf("two paths lead to %q, with different content", resolved)
		}
		if blobs[resolved], err = b.storage.SetEncodedObject(blob); err != nil {
			return nil, err
		}
	}
	return blobs, nil
}

// addTree copies a tree with some files replaced, whose paths are relative to it.
func (b commitBuilder) addTree(original plumbing.Hash, blobs map[string]plumbing.Hash) (plumbing.Hash, error) {
	subtrees := map[string]map[string]plumbing.Hash{}
	for name, hash := range blobs {
		if dir, rest, nested := strings.Cut(name, "/"); nested {
			if subtrees[dir] == nil {
				subtrees[dir] = map[string]plumbing.Hash{}
			}
			subtrees[dir][rest] = hash
		}
	}
	entries := slices.Clone(b.parent.trees[original].entries)
	for i, entry := range entries {
		if hash, ok := blobs[entry.Name]; ok {
			entries[i].Hash = hash
		} else if below, ok := subtrees[entry.Name]; ok {
			var err error
			if entries[i].Hash, err = b.addTree(entry.Hash, below); err != nil {
				return plumbing.ZeroHash, err
			}
		}
	}
	sort.Sort(object.TreeEntrySorter(entries))
	return b.add((&object.Tree{Entries: entries}).Encode)
}

func sign(commit *object.Commit, signer Signer) (string, error) {
	var encoded plumbing.MemoryObject
	if err := commit.Encode(&encoded); err != nil {
		return "", err
	}
	message, err := encoded.Reader()
	if err != nil {
		return "", err
	}
	signature, err := signer.Sign(message)
	return string(signature), err
}
