package webhook

import "cmp"

func harbor() sender { return sender{routes: []string{"harbor"}, decode: decodeHarbor} }

type harborData struct {
	Resources []struct {
		Tag, Digest jsonString
		URL         jsonString `json:"resource_url"`
	}
	Repository struct {
		Name jsonString `json:"repo_full_name"`
	}
}

// decodeHarbor reads both the default format and CloudEvents.
func decodeHarbor(doc []byte) ([]event, error) {
	envelope, err := unmarshal[struct{ Type jsonString }](doc)
	switch {
	case err != nil:
		return nil, err
	case envelope.Type == "":
		return []event{missingField("type")}, nil
	case !envelope.Type.is("PUSH_ARTIFACT", "pushImage", "harbor.artifact.pushed"):
		return []event{notPush("type", envelope.Type)}, nil
	}
	body, err := unmarshal[struct {
		EventData *harborData `json:"event_data"`
		Data      *harborData
	}](doc)
	if err != nil {
		return nil, err
	}
	data := cmp.Or(body.EventData, body.Data)
	if data == nil || len(data.Resources) == 0 {
		return []event{missingField("event_data.resources")}, nil
	}
	var events []event
	for _, resource := range data.Resources {
		name, tag, digest := splitReference(resource.URL)
		tag, digest = cmp.Or(tag, resource.Tag), cmp.Or(resource.Digest, digest)
		if name == "" {
			events = append(events, pushAt("", data.Repository.Name, tag, digest))
		} else {
			events = append(events, push(name, tag, digest))
		}
	}
	return events, nil
}
