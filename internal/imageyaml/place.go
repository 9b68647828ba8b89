package imageyaml

import (
	"cmp"
	"strings"

	"skeg.dev/skeg/image"
)

// Place is where the YAML holds an image's version.
type Place struct {
	Key Key
	// Image is what the place held when it was found.
	Image image.Reference

	fields imageFields
}

// Location is where a value is written. Several keys have the same one if they are aliases of one anchor.
type Location struct {
	File         string
	Line, Column int
}

// Location is zero for a zero Place.
func (p Place) Location() Location {
	s := p.fields.primary()
	if s == nil {
		return Location{}
	}
	return Location{s.position.file, s.position.line, s.position.column}
}

// imageFields are the scalars that make up one image. Either whole is set, or at least one of tag
// and digest.
type imageFields struct {
	// name is the repository that the version applies to, which other scalars or files may set. It
	// is empty if no file names it.
	name   string
	whole  *scalar
	tag    *scalar
	digest *scalar
}

// splitFields keeps the digest only if it holds one. Otherwise a pin goes into the tag, which works
// even with a chart that ignores the digest key.
func splitFields(name string, tag, digest *scalar) imageFields {
	fields := imageFields{name: name, tag: tag}
	if digest != nil && isDigest(digest.text) {
		fields.digest = digest
	}
	return fields
}

func wholeFields(s *scalar) imageFields {
	name, _, _ := splitImage(s.text)
	return imageFields{name: name, whole: s}
}

func isDigest(text string) bool {
	_, err := image.ParseDigest(text)
	return err == nil
}

// primary returns the scalar that gives the place its key, or nil if there is none.
func (f imageFields) primary() *scalar { return cmp.Or(f.whole, f.tag, f.digest) }

func (f imageFields) scalars() []*scalar {
	if f.tag != nil && f.digest != nil {
		return []*scalar{f.tag, f.digest}
	}
	return []*scalar{f.primary()}
}

// splitImage does not validate, because kustomize allows placeholders as names, and Argo CD writes
// OLD=NEW:TAG.
func splitImage(text string) (name, tag, digest string) {
	name, tag, digest = image.Split(text)
	if strings.Contains(tag, "=") {
		return name + ":" + tag, "", digest // The colon is in OLD, and NEW has no tag.
	}
	return name, tag, digest
}

// text returns a scalar's text after the edits.
func (t *Tree) text(s *scalar) string {
	if s == nil {
		return ""
	}
	if e, found := t.edits[s.position]; found {
		return e.text
	}
	return s.text
}

// place reads the current version of an image whose repository is that of named.
func (t *Tree) place(f imageFields, named image.Reference) Place {
	tag, digest, _ := strings.Cut(t.text(f.tag), "@")
	if f.whole != nil {
		_, tag, digest = splitImage(t.text(f.whole))
	}
	digest = cmp.Or(t.text(f.digest), digest)
	return Place{Key: f.primary().key, Image: named.With(tag, image.Digest(digest)), fields: f}
}

// SameVersion reports whether two references have the same tag and digest. It does not compare their repositories.
func SameVersion(a, b image.Reference) bool {
	return a.EffectiveTag() == b.EffectiveTag() && a.Digest == b.Digest
}

// holds reports whether the place stands for the given version.
func (p Place) holds(version image.Reference) bool {
	switch {
	case p.Image.Digest != version.Digest:
		return false
	case p.fields.whole != nil:
		return p.Image.EffectiveTag() == version.EffectiveTag()
	case p.fields.digest != nil && version.EffectiveTag() == "":
		// Many charts leave the tag out when a digest is set.
		return true
	}
	return p.Image.Tag == version.EffectiveTag()
}
