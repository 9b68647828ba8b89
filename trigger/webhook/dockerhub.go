package webhook

func dockerHub() sender { return sender{routes: []string{"dockerhub"}, decode: decodeDockerHub} }

// decodeDockerHub leaves callback_url alone: it is obsolete, and a caller must
// not be able to make Skeg send a request.
func decodeDockerHub(doc []byte) ([]event, error) {
	body, err := unmarshal[struct {
		PushData   *struct{ Tag jsonString } `json:"push_data"`
		Repository struct {
			Name jsonString `json:"repo_name"`
		}
	}](doc)
	switch {
	case err != nil:
		return nil, err
	case body.Repository.Name == "":
		return []event{missingField("repository.repo_name")}, nil
	case body.PushData == nil:
		return []event{missingField("push_data.tag")}, nil
	}
	return []event{push(body.Repository.Name, body.PushData.Tag, "")}, nil
}
