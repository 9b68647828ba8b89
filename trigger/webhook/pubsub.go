package webhook

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"
)

func pubSub() sender { return sender{routes: []string{"pubsub"}, decode: decodePubSub} }

// decodePubSub reads Artifact Registry's message, in Pub/Sub's envelope or unwrapped.
func decodePubSub(doc []byte) ([]event, error) {
	doc, err := unwrapPubSub(doc)
	if err != nil {
		return nil, err
	}
	// Tag and Digest are whole references.
	body, err := unmarshal[struct{ Action, Tag, Digest jsonString }](doc)
	switch {
	case err != nil:
		return nil, err
	case body.Action == "":
		return []event{missingField("action")}, nil
	case !body.Action.is("INSERT"):
		return []event{notPush("action", body.Action)}, nil
	}
	tagged, tag, _ := splitReference(body.Tag)
	pinned, _, digest := splitReference(body.Digest)
	return []event{push(cmp.Or(tagged, pinned), tag, digest)}, nil
}

func unwrapPubSub(doc []byte) ([]byte, error) {
	envelope, err := unmarshal[struct{ Message *struct{ Data jsonString } }](doc)
	if err != nil || envelope.Message == nil {
		return doc, err
	}
	// Protobuf's JSON allows either alphabet, with or without padding.
	encoded := strings.NewReplacer("-", "+", "_", "/", "=", "").Replace(string(envelope.Message.Data))
	data, err := base64.RawStdEncoding.DecodeString(encoded)
	if err == nil {
		data, err = extractJSON(data)
	}
	if err != nil {
		return nil, fmt.Errorf("decode field \"message.data\": %w", err)
	}
	return data, nil
}
