package image

import (
	"fmt"
	"strings"
)

// Digest is a content address, such as "sha256:" and 64 hex digits.
type Digest string

// ParseDigest reads a SHA-256 or SHA-512 digest.
func ParseDigest(text string) (Digest, error) {
	normalized := strings.ToLower(strings.TrimSpace(text))
	algorithm, hex, _ := strings.Cut(normalized, ":")
	sized := algorithm == "sha256" && len(hex) == 64 || algorithm == "sha512" && len(hex) == 128
	if !sized || strings.Trim(hex, "0123456789abcdef") != "" {
		return "", fmt.Errorf("digest %.80q is not sha256: and 64 hex digits", text)
	}
	return Digest(normalized), nil
}

// DigestOfImageID reads a container status's imageID, in the form of any
// runtime. It drops the repository, which may belong to another pull of the
// same image, and returns an empty digest if the ID holds none.
func DigestOfImageID(id string) Digest {
	id = id[strings.LastIndexAny(id, "@/")+1:]
	if !strings.Contains(id, ":") {
		id = "sha256:" + id // CRI-O gives a bare config ID.
	}
	digest, err := ParseDigest(id)
	if err != nil {
		return ""
	}
	return digest
}

// Short returns the algorithm and the first twelve hex digits.
func (d Digest) Short() string {
	return string(d[:min(len(d), len("sha256:")+12)])
}
