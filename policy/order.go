package policy

import (
	"cmp"
	"strings"
)

// tokenKind is also a rank: 1.0-rc1 < 1.0 < 1.0.1.
type tokenKind uint8

const (
	tokenPreRelease tokenKind = iota
	tokenEnd
	tokenSeparator
	tokenNumber
	tokenWord
)

// scanner splits a tag into tokens. How it splits never depends on the tag that
// it is compared with, which is what makes the order transitive.
type scanner struct {
	rest        string
	afterNumber bool
}

func (s *scanner) next() (tokenKind, string) {
	if s.rest == "" {
		return tokenEnd, ""
	}
	if s.afterNumber {
		s.afterNumber = false
		if word, rest, ok := cutPreRelease(s.rest); ok {
			s.rest = rest
			return tokenPreRelease, word
		}
	}
	kind, n := tokenSeparator, 1
	switch c := s.rest[0]; {
	case isDigit(c):
		kind, n, s.afterNumber = tokenNumber, prefixLen(s.rest, isDigit), true
	case isLetter(c):
		kind, n = tokenWord, prefixLen(s.rest, isLetter)
	}
	token := s.rest[:n]
	s.rest = s.rest[n:]
	return kind, token
}

// cutPreRelease takes a word such as "-rc" off text that follows a number.
func cutPreRelease(text string) (word, rest string, ok bool) {
	rest = trimSeparator(text)
	attached := len(rest) == len(text)
	n := prefixLen(rest, isLetter)
	word, rest = rest[:n], rest[n:]
	// Python writes 3.14.0a1 and 3.14.0b1.
	if attached && (word == "a" || word == "b") && rest != "" && isDigit(rest[0]) {
		return word, rest, true
	}
	for _, known := range [...]string{"alpha", "beta", "dev", "nightly", "pre", "preview", "rc", "snapshot"} {
		if len(word) == len(known) && strings.EqualFold(word, known) {
			return known, rest, true
		}
	}
	return "", text, false
}

// compareNatural orders text with runs of digits as numbers.
func compareNatural(a, b string) int {
	return compareTokens(scanner{rest: trimV(a)}, scanner{rest: trimV(b)})
}

func compareTokens(a, b scanner) int {
	for {
		kindA, textA := a.next()
		kindB, textB := b.next()
		if kindA != kindB || kindA == tokenEnd {
			return cmp.Compare(kindA, kindB)
		}
		if textA == textB {
			continue
		}
		if kindA != tokenNumber {
			return strings.Compare(textA, textB)
		}
		if order := compareDigits(textA, textB); order != 0 {
			return order
		}
	}
}

// compareDigits orders numbers of any length. The empty one is zero.
func compareDigits(a, b string) int {
	a, b = trimZeros(a), trimZeros(b)
	if len(a) != len(b) {
		return cmp.Compare(len(a), len(b))
	}
	return strings.Compare(a, b)
}

func trimZeros(digits string) string {
	for digits != "" && digits[0] == '0' {
		digits = digits[1:]
	}
	return digits
}

func trimV(tag string) string {
	if len(tag) > 1 && (tag[0] == 'v' || tag[0] == 'V') && isDigit(tag[1]) {
		return tag[1:]
	}
	return tag
}
