package webhook

import "crypto/sha256"

func artifactory(pullHost string) sender {
	// The header holds the secret itself or, with signing on, a signature.
	const header = "X-JFrog-Event-Auth"
	return sender{
		routes:      []string{"jfrog", "artifactory"},
		decode:      decodeArtifactory,
		signatures:  []signature{{header, sha256.New}},
		tokenHeader: header,
		pullHost:    pullHost,
	}
}

// decodeArtifactory names no host: jpd_origin is the platform's, and images are
// pulled by subdomain, by port or through a virtual repository.
func decodeArtifactory(doc []byte) ([]event, error) {
	body, err := unmarshal[struct {
		Domain    jsonString
		EventType jsonString `json:"event_type"`
		Data      struct {
			Name        jsonString `json:"image_name"`
			Tag, SHA256 jsonString
		}
	}](doc)
	switch {
	case err != nil:
		return nil, err
	case !body.Domain.is("docker", ""):
		return []event{notPush("domain", body.Domain)}, nil
	case !body.EventType.is("pushed", "promoted", ""):
		return []event{notPush("event_type", body.EventType)}, nil
	case body.Data.Name == "":
		return []event{missingField("data.image_name")}, nil
	}
	return []event{pushAt("", body.Data.Name, body.Data.Tag, body.Data.SHA256)}, nil
}
