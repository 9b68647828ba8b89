package webhook

func quay() sender { return sender{routes: []string{"quay"}, decode: decodeQuay} }

// decodeQuay knows a push by its updated_tags, since Quay sends no event type.
func decodeQuay(doc []byte) ([]event, error) {
	body, err := unmarshal[struct {
		Repository  jsonString
		DockerURL   jsonString   `json:"docker_url"`
		UpdatedTags []jsonString `json:"updated_tags"`
	}](doc)
	switch {
	case err != nil:
		return nil, err
	case len(body.UpdatedTags) == 0 && (body.DockerURL != "" || body.Repository != ""):
		return []event{{ignoreReason: "not an image push: there are no updated_tags"}}, nil
	case body.DockerURL == "":
		return []event{missingField("docker_url")}, nil
	}
	var events []event
	for _, tag := range body.UpdatedTags {
		events = append(events, push(body.DockerURL, tag, ""))
	}
	return events, nil
}
