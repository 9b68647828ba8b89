package imageyaml

import (
	"skeg.dev/skeg/image"
)

// imageUse is one image that the files would deploy, with the scalars that decide its version and with
// what is known of its workload. Empty fields are unknown.
type imageUse struct {
	fields imageFields
	// named is the image without a version. It is zero if the files do not name the repository.
	named image.Reference

	kind, namespace, name, container string
	application                      string
	releases                         []string
	component                        string
	valuesFiles                      []string

	// includedBy has the kustomizations, releases or values files that inherit the version,
	// innermost first. Uses of one scalar that differ in it are different environments.
	includedBy []string
	// ambiguity says why the files may deploy something else than this. It is empty if there is no such reason.
	ambiguity string
}

// index has the images that are deployed from one directory or file.
type index struct {
	byRepository map[image.Repository][]*imageUse
	byPosition   map[position][]*imageUse
	// withoutTag has the repositories that Helm values name with no key for the tag.
	withoutTag  map[image.Repository]bool
	helmSources []source
	// releaseFiles has the values files that a known release uses.
	releaseFiles map[string]bool
	// skipped has the files that cannot be read or parsed.
	skipped map[string]*file
	err     error
}

func (c *cache) newBuilder() *builder {
	return &builder{cache: c, index: &index{
		byRepository: map[image.Repository][]*imageUse{},
		byPosition:   map[position][]*imageUse{},
		withoutTag:   map[image.Repository]bool{},
		releaseFiles: map[string]bool{},
		skipped:      map[string]*file{},
	}}
}

func (c *cache) index(dir string) *index {
	if found := c.indexes[dir]; found != nil {
		return found
	}
	b := c.newBuilder()
	groups, valuesFiles := b.scan(dir)
	for _, g := range b.followSources(dir, groups) {
		for _, o := range g.objects {
			b.index.add(b.objectUses(o, g.objects))
		}
	}
	b.index.add(b.valuesFileUses(dir, valuesFiles))
	c.indexes[dir] = b.index
	return b.index
}

// valueFilesIndex has the images of the release that a query describes by its values files.
func (c *cache) valueFilesIndex(q Query) *index {
	b := c.newBuilder()
	values := append(b.defaultValues(q.Dir), b.fileValues(q.ValueFiles)...)
	for _, s := range c.index(q.Dir).helmSources {
		if s.application == "" || q.isApplication(s.application) {
			values = append(values, s.values...)
		}
	}
	b.index.add(releaseUses(imageUse{}, object{}, values))
	return b.index
}

func (b *builder) objectUses(o object, siblings []object) []imageUse {
	var uses []imageUse
	for _, c := range o.containers {
		uses = append(uses, imageUse{
			fields: c.fields, kind: o.kind, namespace: o.namespace, name: o.name, container: c.name,
			application: o.application, includedBy: o.includedBy[c.depth:], ambiguity: o.ambiguity,
		})
	}
	if o.kind == "HelmRelease" {
		uses = append(uses, b.helmReleaseUses(o, siblings)...)
	}
	for _, s := range o.sources {
		if b.isHelmSource(s) {
			uses = append(uses, b.applicationUses(o, s)...)
		}
	}
	return uses
}

func (x *index) add(uses []imageUse) {
	for i := range uses {
		u := &uses[i]
		// A name that does not parse has a variable in it, so it counts as unknown.
		u.named, _ = image.Parse(u.fields.name)
		if u.fields.primary() == nil {
			x.withoutTag[u.named.Repository] = x.withoutTag[u.named.Repository] || u.container == ""
			continue
		}
		x.byRepository[u.named.Repository] = append(x.byRepository[u.named.Repository], u)
		for _, s := range u.fields.scalars() {
			x.byPosition[s.position] = append(x.byPosition[s.position], u)
		}
	}
}
