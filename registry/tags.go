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
	// changes has the tags that came or went since the list whose sum is earlierSum. That is zero if they are not known.
	changes    string
	earlierSum uint64
}

// maxChanges is how many changes are noted. After more, it is as cheap to go through the whole list.
const maxChanges = 100

// cachedTags is what is kept of a listing.
type cachedTags struct {
	Tags
	// singlePageHash is the hash of the registry's answer, if there was just one.
	singlePageHash [sha256.Size]byte
}

// NewTags is for code that stands in for a Client, such as a test's model of a
// registry. Like a listing, it leaves out whatever is no tag.
func NewTags(list ...string) Tags {
	return newTags(slices.DeleteFunc(slices.Clone(list), func(tag string) bool { return !image.ValidTag(tag) }), "")
}

func newTags(list []string, warning string) Tags {
	slices.Sort(list)
	joined := strings.Join(slices.Compact(list), " ")
	sum := sha256.Sum256([]byte(joined + "\n" + warning))
	return Tags{joined: joined, sum: binary.BigEndian.Uint64(sum[:]), warning: warning}
}

// ChangesSince returns the tags that have come or gone since the list had this Sum. It is false if they are not known.
func (t Tags) ChangesSince(sum uint64) (changes []string, known bool) {
	if sum == t.sum {
		return nil, true
	}
	return strings.Fields(t.changes), sum != 0 && sum == t.earlierSum
}

// withChangesFrom notes how the tags differ from those of the listing before.
func (t Tags) withChangesFrom(earlier Tags) Tags {
	if t.sum == earlier.sum {
		return earlier
	}
	var changes []string
	for a, b := earlier.joined, t.joined; a != "" || b != ""; {
		before, restA, _ := strings.Cut(a, " ")
		after, restB, _ := strings.Cut(b, " ")
		switch {
		case len(changes) > maxChanges, t.warning != earlier.warning:
			return t
		case before == after:
			a, b = restA, restB
		case after == "" || before != "" && before < after:
			changes, a = append(changes, before), restA
		default:
			changes, b = append(changes, after), restB
		}
	}
	t.changes, t.earlierSum = strings.Clone(strings.Join(changes, " ")), earlier.sum
	return t
}

// List returns a new slice of the tags, in bytewise order. Clone a tag to keep
// it for long, since it shares memory with the whole set.
func (t Tags) List() []string {
	if t.joined == "" {
		return nil
	}
	return strings.Split(t.joined, " ")
}

// Has reports whether the set has the tag.
func (t Tags) Has(tag string) bool {
	isFirstOrLast := t.joined == tag || strings.HasPrefix(t.joined, tag+" ") || strings.HasSuffix(t.joined, " "+tag)
	return image.ValidTag(tag) && (isFirstOrLast || strings.Contains(t.joined, " "+tag+" "))
}

// Len returns the number of tags.
func (t Tags) Len() int { return min(len(t.joined), 1) + strings.Count(t.joined, " ") }

// Size returns about how many bytes of memory the set takes.
func (t Tags) Size() int { return len(t.joined) }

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
	return s.client.tags.Get(ctx, s.key(""), since, func(ctx context.Context) (cachedTags, error) {
		list, err := s.listTags(ctx, last)
		if err == nil && s.client.lists.trackChanges {
			list.Tags = list.withChangesFrom(last.Tags)
		}
		for _, key := range s.client.lists.sizes.add(s.key(""), list.Size()+cachedListOverhead) {
			s.client.tags.Forget(key)
		}
		return list, err
	})
}
