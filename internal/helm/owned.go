package helm

import (
	"bytes"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// ownedByHelm returns the fields of a live object that Helm has applied, or nil if it has applied none.
// The functions that client-go has for this go by its own types, and would drop the fields of a newer Kubernetes.
func ownedByHelm(live object, entries []metav1.ManagedFieldsEntry) (object, error) {
	own, others := &fieldpath.Set{}, &fieldpath.Set{}
	for _, entry := range entries {
		var fields fieldpath.Set
		if entry.FieldsV1 == nil {
			continue
		} else if err := fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err != nil {
			return nil, err
		}
		if entry.Manager == fieldManager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == "" {
			own = &fields
		} else {
			others = others.Union(&fields)
		}
	}
	if own.Empty() {
		return nil, nil
	}
	return extract(live, own, others).(object), nil
}

// extract returns the part of a live value that is in the set own.
func extract(live any, own, others *fieldpath.Set) any {
	// A field with no children in any set is owned as a whole.
	if own.Empty() && others.Empty() {
		return live
	}
	switch live := live.(type) {
	case object:
		part := object{}
		for name, field := range live {
			if element := (fieldpath.PathElement{FieldName: &name}); slices.ContainsFunc(elementsOf(own), element.Equals) {
				part[name] = extract(field, own.WithPrefix(element), others.WithPrefix(element))
			}
		}
		return part
	case []any:
		part := []any{}
		for _, item := range live {
			elements := elementsOf(own)
			if i := slices.IndexFunc(elements, func(element fieldpath.PathElement) bool { return selects(element, item) }); i >= 0 {
				part = append(part, withKey(extract(item, own.WithPrefix(elements[i]), others.WithPrefix(elements[i])), elements[i]))
			}
		}
		return part
	}
	return live
}

func elementsOf(set *fieldpath.Set) []fieldpath.PathElement {
	return slices.AppendSeq(slices.Collect(set.Members.All()), set.Children.All())
}

// selects reports whether the element names this item of a list.
func selects(element fieldpath.PathElement, item any) bool {
	if element.Value != nil {
		return value.Equals(*element.Value, value.NewValueInterface(item))
	}
	fields, isObject := item.(object)
	return isObject && element.Key != nil && !slices.ContainsFunc(*element.Key, func(key value.Field) bool {
		return !value.Equals(key.Value, value.NewValueInterface(fields[key.Name]))
	})
}

func withKey(item any, element fieldpath.PathElement) any {
	if fields, isObject := item.(object); isObject && element.Key != nil {
		for _, key := range *element.Key {
			fields[key.Name] = key.Value.Unstructured()
		}
	}
	return item
}
