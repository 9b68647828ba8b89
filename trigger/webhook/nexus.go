package webhook

import "crypto/sha1" //nolint:gosec // Nexus signs with nothing else, and HMAC does not rely on collision resistance.

func nexus() sender {
	return sender{
		routes:     []string{"nexus"},
		decode:     decodeNexus,
		signatures: []signature{{"X-Nexus-Webhook-Signature", sha1.New}},
	}
}

func decodeNexus(doc []byte) ([]event, error) {
	body, err := unmarshal[struct {
		Action    jsonString
		NodeID    jsonString
		Component *struct{ Format, Name, Version jsonString }
	}](doc)
	switch {
	case err != nil:
		return nil, err
	case body.Action == "" && body.NodeID == "":
		return []event{missingField("action")}, nil
	case body.Component == nil:
		return []event{{ignoreReason: "not an image push: the event is about no component"}}, nil
	case !body.Action.is("CREATED", "UPDATED"):
		return []event{notPush("action", body.Action)}, nil
	case !body.Component.Format.is("docker"):
		return []event{notPush("component.format", body.Component.Format)}, nil
	case body.Component.Name == "":
		return []event{missingField("component.name")}, nil
	}
	return []event{pushAt("", body.Component.Name, body.Component.Version, "")}, nil
}
