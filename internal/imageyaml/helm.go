package imageyaml

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"skeg.dev/skeg/image"
)

func (b *builder) isChart(dir string) bool { return b.cache.isFile(path.Join(dir, chartFileName)) }

func (b *builder) isHelmSource(s source) bool { return s.isHelm || (s.dir != "" && b.isChart(s.dir)) }

// fileValues returns the settings of values files, and notes that a release uses them.
func (b *builder) fileValues(names []string) []setting {
	var values []setting
	for _, name := range names {
		b.index.releaseFiles[name] = true
		values = append(values, b.read(name).values...)
	}
	return values
}

// defaultValues returns the settings of a directory's values.yaml, after those of its subcharts.
func (b *builder) defaultValues(dir string) []setting {
	var values []setting
	if b.isChart(dir) && strings.Count(dir, "/") < maxNesting {
		entries, _ := b.cache.list(path.Join(dir, "charts"))
		for _, entry := range entries {
			for _, s := range b.defaultValues(path.Join(dir, "charts", entry.Name)) {
				s.parent = concat([]step{{key: entry.Name}}, s.parent...)
				values = append(values, s)
			}
		}
	}
	if name := path.Join(dir, valuesFileName); b.cache.isFile(name) {
		values = append(values, b.read(name).values...)
	}
	return values
}

// chartValues returns the defaults of a chart that a release uses, if the chart is in the repository.
func (b *builder) chartValues(dir string) []setting {
	if dir == "" || !b.isChart(dir) {
		return nil
	}
	b.index.releaseFiles[path.Join(dir, valuesFileName)] = true
	return b.defaultValues(dir)
}

// releaseUses returns the images in a release's merged values. The owner's layers apply on top of
// the inherited settings.
func releaseUses(template imageUse, owner object, inherited []setting) []imageUse {
	layers := concat([]layer{{settings: inherited}}, owner.layers...)
	var uses []imageUse
	images := mergeValues(layers)
	for _, v := range images {
		u := template
		var versionLayer int
		u.fields, versionLayer = v.fields()
		u.component, u.ambiguity = v.component(), cmp.Or(owner.ambiguity, reasonTagShared(u.fields, images))
		u.includedBy = owner.includedBy[layers[versionLayer].depth:]
		if versionLayer == 0 && owner.key.File != "" {
			u.includedBy = concat([]string{owner.key.document()}, owner.includedBy...)
		}
		uses = append(uses, u)
	}
	return uses
}

// reasonTagShared names another image of the same registry that has no tag key. A template probably gives it this tag.
func reasonTagShared(own imageFields, images []*valuesImage) string {
	named, err := image.Parse(own.name)
	if own.tag == nil || err != nil {
		return ""
	}
	for _, v := range images {
		fields, _ := v.fields()
		other, err := image.Parse(fields.name)
		if err == nil && fields.primary() == nil && other.Repository != named.Repository && other.Repository.Host() == named.Repository.Host() {
			return fmt.Sprintf("%s has no tag of its own, so it may get that of %s, which may not exist for it; give it one", other.Name, named.Name)
		}
	}
	return ""
}

func (b *builder) helmReleaseUses(o object, siblings []object) []imageUse {
	r := o.release
	values := b.chartValues(r.chart)
	for _, name := range r.valuesFiles {
		values = append(values, b.fileValues([]string{fromRoot(name)})...)
	}
	for _, name := range r.configMaps {
		values = append(values, configMapValues(siblings, name, o.namespace)...)
	}
	// Flux's default release name starts with the target namespace, if there is one.
	releases := []string{o.name, cmp.Or(r.name, strings.TrimPrefix(r.targetNamespace+"-"+o.name, "-"))}
	template := imageUse{releases: releases, namespace: cmp.Or(r.targetNamespace, o.namespace)}
	return releaseUses(template, o, values)
}

// configMapValues returns the values that were set last for a ConfigMap, because an overlay overrides its base.
func configMapValues(objects []object, name, namespace string) []setting {
	for _, o := range slices.Backward(objects) {
		if o.kind == "ConfigMap" && o.namespace == namespace && slices.Contains(o.names(), name) && len(o.layers) > 0 {
			return o.layers[len(o.layers)-1].settings
		}
	}
	return nil
}

func (b *builder) applicationUses(o object, s source) []imageUse {
	b.index.helmSources = append(b.index.helmSources, s)
	o.layers = []layer{{settings: s.values}}
	template := imageUse{application: s.application, namespace: s.namespace, valuesFiles: s.valueFiles}
	if release := cmp.Or(s.release, s.application); release != "" {
		template.releases = []string{release}
	}
	return releaseUses(template, o, append(b.chartValues(s.dir), b.fileValues(s.valueFiles)...))
}

// valuesFileUses covers the values files that no release in the searched directory names. Each is
// taken as one environment's values on top of the nearest chart's.
func (b *builder) valuesFileUses(dir string, files []*file) []imageUse {
	var charts []string
	for _, f := range files {
		if !b.isChartValues(f.path) {
			continue
		}
		chart := path.Dir(f.path)
		for b.isSubchart(dir, chart) {
			chart = path.Dir(path.Dir(chart))
		}
		if !slices.Contains(charts, chart) {
			charts = append(charts, chart)
		}
	}
	var uses []imageUse
	for _, chart := range charts {
		if !b.index.releaseFiles[path.Join(chart, valuesFileName)] {
			uses = append(uses, releaseUses(imageUse{}, object{}, b.defaultValues(chart))...)
		}
	}
	for _, f := range files {
		switch {
		case b.index.releaseFiles[f.path], b.isChartValues(f.path):
		case len(f.values) > 0 || strings.Contains(f.path, "values"):
			owner := object{key: Key{File: f.path}, layers: []layer{{settings: f.values}}}
			uses = append(uses, releaseUses(imageUse{valuesFiles: []string{f.path}}, owner, b.baseValues(dir, f.path, charts))...)
		}
	}
	return uses
}

func (b *builder) isChartValues(name string) bool {
	return path.Base(name) == valuesFileName && b.isChart(path.Dir(name))
}

func (b *builder) isSubchart(searched, dir string) bool {
	parent := path.Dir(path.Dir(dir))
	return path.Base(path.Dir(dir)) == "charts" && within(searched, parent) && b.isChart(parent)
}

// baseValues returns the values.yaml beside or above a file, or else that of the only chart.
func (b *builder) baseValues(searched, name string, charts []string) []setting {
	for dir := path.Dir(name); ; dir = path.Dir(dir) {
		if base := path.Join(dir, valuesFileName); base != name && b.cache.isFile(base) {
			return b.defaultValues(dir)
		}
		if dir == searched || dir == "." || name == searched {
			break
		}
	}
	if len(charts) == 1 && strings.Contains(name, "values") {
		return b.defaultValues(charts[0])
	}
	return nil
}
