package registry

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/image"
)

// Tags is a repository's set of tags. It is small, immutable and comparable.
type Tags struct {
	joined  string // one allocation, where a slice would cost more than the tags
	sum     uint64
	warning string
}

// cachedTags is what is kept of a listing.
type cachedTags struct {
	Tags
	// singlePageHash is the hash of the registry's answer, if there was just one.
	singlePageHash [sha256.Size]byte
}

// NewTags is for code that stands in for a Client, such as a test's model of a
// registry. Like a listing, it leaves out whatever is no tag.
func NewTags(list ...string) Tags { return newTags(validTags(slices.Clone(list)), "") }

func validTags(list []string) []string {
	return slices.DeleteFunc(list, func(tag string) bool { return !image.ValidTag(tag) })
}

func newTags(list []string, warning string) Tags {
	slices.Sort(list)
	joined := strings.Join(slices.Compact(list), " ")
	sum := sha256.Sum256([]byte(joined + "\n" + warning))
	return Tags{joined: joined, sum: binary.BigEndian.Uint64(sum[:]), warning: warning}
}

// List returns a new slice of the tags, in bytewise order. Clone a tag to keep
// it for long, since it shares memory with the whole set.
func (t Tags) List() []string {
	if t.joined == "" {
		return nil
	}
	return strings.Split(t.joined, " ")
}

// Sum is a fingerprint of the set and its warning, whatever order the registry listed it in.
func (t Tags) Sum() uint64 { return t.sum }

// Warning is empty unless the registry may have cut the list short.
func (t Tags) Warning() string { return t.warning }

// Tags lists a repository. A listing that breaks off is an error, not a shorter list.
func (c *Client) Tags(ctx context.Context, a Access, repo image.Repository, since time.Time) (Tags, error) {
	list, err := withAccess(ctx, c, a, repo, func(s session) (cachedTags, error) { return s.tags(ctx, since) })
	if err != nil {
		return Tags{}, fmt.Errorf("list tags of %q: %w", repo, err)
	}
	return list.Tags, nil
}

func (s session) tags(ctx context.Context, since time.Time) (cachedTags, error) {
	last, _ := s.client.tags.Peek(s.key(""))
	return s.client.tags.Get(ctx, s.key(""), since, func(ctx context.Context) (cachedTags, error) { return s.listTags(ctx, last) })
}
