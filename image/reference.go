// Package image names container images: references, repositories, digests and
// platforms. It does no I/O, so every other package can share its types.
package image

import (
	"fmt"
	"strings"

	"github.com/distribution/reference"
)

// Repository is a repository's canonical name, host included, such as
// "docker.io/library/nginx". Two spellings of one repository are equal.
type Repository string

// Host returns the registry's host, with its port if it has one.
func (r Repository) Host() string {
	host, _, _ := strings.Cut(string(r), "/")
	return host
}

// Path returns the repository's name within its registry.
func (r Repository) Path() string {
	_, path, _ := strings.Cut(string(r), "/")
	return path
}

// Reference is an image as a pod spec names it.
type Reference struct {
	// Name is the repository as the user wrote it, such as "nginx".
	Name       string
	Repository Repository
	// Tag is empty if none was written; see EffectiveTag.
	Tag string
	// Digest is set if the reference is pinned.
	Digest Digest
}

// Parse reads a reference by the rules that the kubelet applies.
func Parse(text string) (Reference, error) {
	text = strings.TrimSpace(text)
	rest, pin, pinned := strings.Cut(text, "@")
	named, err := reference.ParseNormalizedNamed(rest)
	if err != nil {
		return Reference{}, fmt.Errorf("parse image %q: %w", text, err)
	}
	// The library's Domain is empty for a host with an underscore, from which a node pulls all the same.
	host, path, _ := strings.Cut(named.Name(), "/")
	ref := Reference{Name: rest, Repository: canonical(host, path)}
	if tagged, ok := named.(reference.Tagged); ok {
		ref.Tag = tagged.Tag()
		ref.Name = strings.TrimSuffix(rest, ":"+ref.Tag)
	}
	if pinned {
		if ref.Digest, err = ParseDigest(pin); err != nil {
			return Reference{}, fmt.Errorf("parse image %q: %w", text, err)
		}
	}
	return ref, nil
}

// Split takes NAME[:TAG][@DIGEST] apart without checking the parts, for text that need not be a valid reference.
func Split(text string) (name, tag, digest string) {
	name, digest, _ = strings.Cut(text, "@")
	// A colon before the last slash belongs to the host's port.
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		return name[:colon], name[colon+1:], digest
	}
	return name, "", digest
}

// canonical folds Docker Hub's other host names, which the kubelet leaves apart.
func canonical(host, path string) Repository {
	host = strings.ToLower(host)
	if host == "registry-1.docker.io" || host == "registry.hub.docker.com" || host == "index.docker.io" {
		host = "docker.io"
	}
	if host == "docker.io" && !strings.Contains(path, "/") {
		path = "library/" + path
	}
	return Repository(host + "/" + path)
}

// EffectiveTag is the tag that the reference stands for: "latest" if it has
// neither tag nor digest, and empty if it has only a digest.
func (r Reference) EffectiveTag() string {
	if r.Tag == "" && r.Digest == "" {
		return "latest"
	}
	return r.Tag
}

// With returns the same name with another tag and pin. An empty pin means none.
func (r Reference) With(tag string, pin Digest) Reference {
	r.Tag, r.Digest = tag, pin
	return r
}

// String spells the reference as it was written.
func (r Reference) String() string {
	text := r.Name
	if r.Tag != "" {
		text += ":" + r.Tag
	}
	if r.Digest != "" {
		text += "@" + string(r.Digest)
	}
	return text
}
