package update

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// tagHashBits makes it a chance of one in 200 million that a new tag is taken for one of 5,000 others.
const tagHashBits = 40

// TagSet has the hashes of its tags, sorted and without repeats. A tag takes about four bytes once it is
// encoded, so that thousands fit in an annotation.
type TagSet []uint64

// EncodedTagSet is a TagSet as text: the differences between its hashes, as varints, in Base64.
// This format is stored in clusters.
type EncodedTagSet string

func hashTag(tag string) uint64 {
	sum := sha256.Sum256([]byte(tag))
	return binary.BigEndian.Uint64(sum[:]) >> (64 - tagHashBits)
}

// Has reports whether the tag is in the set.
func (s TagSet) Has(tag string) bool {
	_, found := slices.BinarySearch(s, hashTag(tag))
	return found
}

// With returns a copy of the set that has these tags too.
func (s TagSet) With(tags []string) TagSet {
	next := append(make(TagSet, 0, len(s)+len(tags)), s...)
	for _, tag := range tags {
		next = append(next, hashTag(tag))
	}
	slices.Sort(next)
	return slices.Compact(next)
}

// Encode returns the set as text.
func (s TagSet) Encode() EncodedTagSet {
	var data []byte
	var previous uint64
	for _, h := range s {
		data, previous = binary.AppendUvarint(data, h-previous), h
	}
	return EncodedTagSet(base64.RawStdEncoding.EncodeToString(data))
}

// Decode returns the set.
func (e EncodedTagSet) Decode() (TagSet, error) {
	data, err := base64.RawStdEncoding.DecodeString(string(e))
	if err != nil {
		return nil, fmt.Errorf("decode a set of tags: %w", err)
	}
	var s TagSet
	var previous uint64
	for len(data) > 0 {
		difference, n := binary.Uvarint(data)
		if n <= 0 {
			return nil, errors.New("decode a set of tags: it is cut short")
		}
		previous, data = previous+difference, data[n:]
		s = append(s, previous)
	}
	return s, nil
}
