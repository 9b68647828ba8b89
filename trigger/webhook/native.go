package webhook

import (
	"cmp"
	"fmt"
)

func native() sender { return sender{routes: []string{"native"}, decode: decodeNative} }

// decodeNative reads Keel's body, and a name that carries its own tag and digest.
func decodeNative(doc []byte) ([]event, error) {
	body, err := unmarshal[struct{ Host, Name, Tag, Digest jsonString }](doc)
	if err != nil {
		return nil, err
	}
	name, tag, digest := splitReference(body.Name)
	switch {
	case name == "":
		return []event{missingField("name")}, nil
	case tag == "" && body.Tag == "":
		return []event{missingField("tag")}, nil
	case tag != "" && body.Tag != "" && tag != body.Tag:
		return nil, fmt.Errorf("the name has tag %.128q but field \"tag\" is %.128q", tag, body.Tag)
	}
	tag, digest = cmp.Or(body.Tag, tag), cmp.Or(body.Digest, digest)
	if body.Host != "" {
		return []event{pushAt(body.Host, name, tag, digest)}, nil
	}
	return []event{push(name, tag, digest)}, nil
}
