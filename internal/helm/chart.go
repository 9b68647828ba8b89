package helm

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"skeg.dev/skeg/internal/imageyaml"
)

// chart is what Helm stores of a release's chart. Subcharts are left out, so it cannot be rendered again. The
// functions here use what there is to tell whether the next helm upgrade would render what Skeg has stored.
type chart struct {
	Values    json.RawMessage
	Templates []templateFile
}

type templateFile struct {
	Name string
	Data []byte
}

// mayUse is false if the container's template cannot get its image from the value at this path.
func (ch chart) mayUse(c container, path string) bool {
	if rest, inSubchart := strings.CutPrefix(c.template, "charts/"); inSubchart {
		subchart, _, _ := strings.Cut(rest, "/")
		return strings.HasPrefix(path, subchart+".") || strings.HasPrefix(path, "global.")
	}
	for _, template := range ch.Templates {
		// A template that has no other image than the written-out one takes none from the values.
		if template.Name == c.template && bytes.Contains(template.Data, []byte(c.Image.String())) {
			return bytes.Count(template.Data, []byte("image:")) > bytes.Count(template.Data, []byte(c.Image.String()))
		}
	}
	return true
}

// checkPin refuses a digest in a tag that the chart also puts into a label, since the next helm upgrade would fail on that.
func (ch chart) checkPin(own move, key imageyaml.Key) error {
	if own.to.Digest == "" || own.Image.Digest != "" {
		return nil
	}
	for _, template := range ch.Templates {
		for line := range strings.Lines(string(template.Data)) {
			label, value, _ := strings.Cut(line, ":")
			// A pipe through more than default and quote may well cut the digest off.
			isRaw := strings.Count(value, "|") == strings.Count(value, "| default")+strings.Count(value, "| quote")
			if strings.HasSuffix(label, "version") && strings.Contains(value, ".Values."+key.Path) && isRaw {
				return fmt.Errorf("the update needs a pin, but %s puts %s into the label %s, which cannot hold a digest",
					template.Name, key.Path, strings.TrimSpace(label))
			}
		}
	}
	return nil
}

// checkOtherRepositories refuses a tag that another repository seems to get from the same value. It may not exist there.
func (ch chart) checkOtherRepositories(values *imageyaml.Tree, m *manifest, own move, key imageyaml.Key) error {
	for _, c := range m.containers {
		if c.Image.Repository == own.Image.Repository || c.Image.Tag != own.Image.Tag || !ch.mayUse(c, key.Path) {
			continue
		}
		// Where both tags are empty, both come from the chart's appVersion.
		other, ownIsEmpty := values.TagOf(valuesFile, c.Image.Repository), values.TagOf(valuesFile, own.Image.Repository) == imageyaml.TagEmpty
		if other == imageyaml.TagMissing || other == imageyaml.TagEmpty && !ownIsEmpty {
			return fmt.Errorf("container %s of %s has the same tag and no value for it, so it may use %s too, and %s may not exist; give it a tag of its own",
				c.Name, c.workload, key.Path, c.Image.With(own.to.Tag, ""))
		}
	}
	return nil
}
