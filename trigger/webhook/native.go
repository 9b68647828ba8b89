package webhook

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"skeg.dev/skeg/internal/sanitize"
)

func native() sender { return sender{routes: []string{"native"}, decode: decodeNative} }

// maxActorBytes has room for a mail address, and for a name with the number of a CI job.
const maxActorBytes = 128

// decodeNative reads Keel's body, a name that carries its own tag and digest, and an actor.
func decodeNative(doc []byte) ([]event, error) {
	body, err := unmarshal[struct {
		Host, Name, Tag, Digest jsonString
		Actor                   json.RawMessage
	}](doc)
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
	e := push(name, tag, digest)
	if body.Host != "" {
		e = pushAt(body.Host, name, tag, digest)
	}
	e.actor = cleanActor(body.Actor)
	return []event{e}, nil
}

// cleanActor drops an actor that is not text. A push must not be lost over a field that only labels it.
func cleanActor(raw json.RawMessage) string {
	var actor jsonString
	if json.Unmarshal(raw, &actor) != nil {
		return ""
	}
	return sanitize.Cut(strings.TrimSpace(sanitize.Line(string(actor))), maxActorBytes)
}
