// Package tagset stores a set of image tags in about four bytes each, so that thousands fit in an annotation.
package tagset

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// hashBits makes it a chance of one in 200 million that a new tag is taken for one of 5,000 others.
const hashBits = 40

// Set has the hashes of its tags, sorted and without repeats.
type Set []uint64

// Encoded is a Set as text: the differences between its hashes, as varints, in Base64. This format is stored in clusters.
type Encoded string

func hash(tag string) uint64 {
	sum := sha256.Sum256([]byte(tag))
	return binary.BigEndian.Uint64(sum[:]) >> (64 - hashBits)
}

// Has reports whether the tag is in the set.
func (s Set) Has(tag string) bool {
	_, found := slices.BinarySearch(s, hash(tag))
	return found
}

// With returns a copy of the set that has these tags too.
func (s Set) With(tags []string) Set {
	next := append(make(Set, 0, len(s)+len(tags)), s...)
	for _, tag := range tags {
		next = append(next, hash(tag))
	}
	slices.Sort(next)
	return slices.Compact(next)
}

// Encode returns the set as text.
func (s Set) Encode() Encoded {
	var data []byte
	var previous uint64
	for _, h := range s {
		data, previous = binary.AppendUvarint(data, h-previous), h
	}
	return Encoded(base64.RawStdEncoding.EncodeToString(data))
}

// Decode returns the set.
func (e Encoded) Decode() (Set, error) {
	data, err := base64.RawStdEncoding.DecodeString(string(e))
	if err != nil {
		return nil, fmt.Errorf("decode a set of tags: %w", err)
	}
	var s Set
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
