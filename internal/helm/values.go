package helm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/imageyaml"
)

// valuesFile is the name under which a release's values are searched, and are named in messages.
const valuesFile = "values.yaml"

// object is JSON of a shape that only the chart or the API server knows.
type object = map[string]any

// decodeObject keeps numbers as they are written. It gives an empty object for null or for no text.
func decodeObject(text []byte) (object, error) {
	var o object
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&o); err != nil && len(text) > 0 {
		return nil, err
	}
	if o == nil {
		o = object{}
	}
	return o, nil
}

// merge lays the user's values over the chart's, as Helm does.
func merge(defaults, given object) object {
	merged := object{}
	maps.Copy(merged, defaults)
	for key, value := range given {
		inner, isObject := value.(object)
		if base, hasObject := defaults[key].(object); isObject && hasObject {
			value = merge(base, inner)
		}
		merged[key] = value
	}
	return merged
}

// values returns the chart's values with the user's on top.
func (r *release) values() (object, error) {
	defaults, err := decodeObject(r.Chart.Values)
	given, givenErr := decodeObject(r.Config)
	return merge(defaults, given), errors.Join(err, givenErr)
}

// valuesTree returns the values as a file in which an image can be found and changed.
func (r *release) valuesTree() (*imageyaml.Tree, error) {
	values, err := r.values()
	if err != nil {
		return nil, err
	}
	text, err := yaml.Marshal(values)
	return imageyaml.NewTree(imageyaml.MemoryFiles{valuesFile: text}), err
}

// findValues returns the values that give a container its image. Keys has paths with commas between, or is empty.
// Taken are the values that are known to be other containers'.
func findValues(tree *imageyaml.Tree, c container, keys string, taken ...imageyaml.Key) ([]imageyaml.Place, error) {
	query := imageyaml.Query{Dir: valuesFile, Kind: string(c.workload.Kind), Name: c.workload.Name, Container: c.Name, Images: []image.Reference{c.Image}, EmptyTag: true}
	var places []imageyaml.Place
	for path := range strings.SplitSeq(keys, ",") {
		if path = strings.TrimPrefix(strings.TrimSpace(path), valuesFile+":"); path != "" {
			key, err := imageyaml.ParseKey(valuesFile + ":" + path)
			if err != nil {
				return nil, err
			}
			query.Key = key
		}
		place, err := tree.Find(query)
		// In Git, a lone candidate may be another environment's. A release has only its own values.
		if ambiguous, ok := errors.AsType[*imageyaml.AmbiguousError](err); ok {
			left := slices.Clone(ambiguous.Candidates)
			if len(left) > 1 {
				left = slices.DeleteFunc(left, func(p imageyaml.Place) bool { return slices.Contains(taken, p.Key) })
			}
			if len(left) == 1 {
				place, err = left[0], nil
			}
		}
		if err != nil {
			return nil, fmt.Errorf("container %s of %s: %w", c.Name, c.workload, err)
		}
		places = append(places, place)
	}
	return places, nil
}

// namedValues returns the values that are clearly those of some of the containers. One such as
// worker.image is named after its workload, which leaves image for the others.
func namedValues(tree *imageyaml.Tree, containers []container) []imageyaml.Key {
	var keys []imageyaml.Key
	for _, c := range containers {
		if places, err := findValues(tree, c, ""); err == nil {
			keys = append(keys, places[0].Key)
		}
	}
	return keys
}

// usesAnotherValue reports whether the container clearly gets its image from another value than the one at this path.
func usesAnotherValue(tree *imageyaml.Tree, m *manifest, c container, path string) bool {
	named, err := findValues(tree, c, path)
	own, ownErr := findValues(tree, c, "", namedValues(tree, m.withImage(c.Image))...)
	return err == nil && ownErr == nil && named[0].Key != own[0].Key
}

// configWith returns the user's values with the edits of the tree.
func (r *release) configWith(tree *imageyaml.Tree) (json.RawMessage, error) {
	config, err := decodeObject(r.Config)
	for _, change := range tree.Changes() {
		before, beforeErr := yamlObject(change.Before)
		after, afterErr := yamlObject(change.After)
		if err = errors.Join(err, beforeErr, afterErr); err == nil {
			config = merge(config, difference(before, after))
		}
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(config)
}

func yamlObject(text []byte) (object, error) {
	converted, err := yaml.YAMLToJSON(text)
	if err != nil {
		return nil, err
	}
	return decodeObject(converted)
}

// difference returns the values that have changed. A list comes whole, since Helm does not merge lists.
func difference(before, after object) object {
	changed := object{}
	for key, value := range after {
		inner, isObject := value.(object)
		switch earlier, wasObject := before[key].(object); {
		case reflect.DeepEqual(before[key], value):
		case isObject && wasObject:
			changed[key] = difference(earlier, inner)
		default:
			changed[key] = value
		}
	}
	return changed
}
