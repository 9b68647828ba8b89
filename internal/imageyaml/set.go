package imageyaml

import (
	"errors"
	"fmt"
	"maps"

	"skeg.dev/skeg/image"
)

// edit is a scalar's new text.
type edit struct {
	scalar *scalar
	text   string
}

// Set makes the place hold another version of its image. After an error the Tree is unchanged.
func (t *Tree) Set(p Place, to image.Reference) error {
	if err := t.set(p, to); err != nil {
		return fmt.Errorf("set %s to %q: %w", p.Key, to, err)
	}
	return nil
}

func (t *Tree) set(p Place, to image.Reference) error {
	if p.fields.primary() == nil {
		return errors.New("the place does not come from Find")
	}
	if to.Repository != p.Image.Repository {
		return fmt.Errorf("it holds another repository, %s", p.Image.Repository)
	}
	if _, err := image.Parse(to.String()); err != nil {
		return err
	}
	current := t.place(p.fields, p.Image)
	if p.fields.tag != nil && t.text(p.fields.tag) == "" && p.fields.tag.isEmpty() {
		// Find has filled in the tag that an empty one stands for.
		current.Image.Tag = p.Image.Tag
	}
	if current.holds(to) {
		return nil
	}
	edits, err := p.fields.editsFor(to)
	if err != nil {
		return err
	}
	return t.apply(edits)
}

func (f imageFields) editsFor(to image.Reference) ([]edit, error) {
	if f.whole != nil {
		to.Name, _, _ = splitImage(f.whole.text)
		return []edit{{f.whole, to.String()}}, nil
	}
	tag, digest := to.EffectiveTag(), string(to.Digest)
	switch {
	case tag == "" && f.digest == nil:
		return nil, errors.New("a digest without a tag needs a digest key that is in use")
	case tag == "":
		return []edit{{f.digest, digest}}, nil
	case f.tag == nil:
		return nil, errors.New("it has only a digest: add a key for the tag")
	case f.digest != nil:
		return []edit{{f.tag, tag}, {f.digest, digest}}, nil
	case digest != "":
		return []edit{{f.tag, tag + "@" + digest}}, nil
	}
	return []edit{{f.tag, tag}}, nil
}

func (t *Tree) apply(edits []edit) error {
	all := maps.Clone(t.edits)
	edited := map[string][]byte{}
	for _, e := range edits {
		if t.text(e.scalar) == e.text {
			continue
		}
		edited[e.scalar.position.file] = nil
		all[e.scalar.position] = e
		if e.text == e.scalar.text {
			// Dropping the edit also restores the original quoting.
			delete(all, e.scalar.position)
		}
	}
	for name := range edited {
		data, err := t.rewrite(t.cache.file(name), all)
		if err != nil {
			return err
		}
		edited[name] = data
	}
	t.edits = all
	maps.Copy(t.edited, edited)
	return nil
}

func (t *Tree) rewrite(f *file, edits map[position]edit) ([]byte, error) {
	if err := f.checkEditable(); err != nil {
		return nil, err
	}
	before, err := t.cache.parsed(f.path)
	if err != nil {
		return nil, err
	}
	data, err := splice(f, edits)
	if err != nil {
		return nil, err
	}
	return data, verify(f.path, before, data, edits)
}
