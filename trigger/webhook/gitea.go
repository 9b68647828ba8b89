package webhook

import (
	"crypto/sha256"
	"net/url"
)

func gitea() sender {
	return sender{
		routes: []string{"gitea"},
		decode: decodeGitea,
		signatures: []signature{
			{"X-Gitea-Signature", sha256.New},
			{"X-Forgejo-Signature", sha256.New},
			{"X-Hub-Signature-256", sha256.New},
		},
	}
}

func decodeGitea(doc []byte) ([]event, error) {
	body, err := unmarshal[struct {
		Action  jsonString
		Package *struct {
			Type, Name, Version jsonString
			Owner               struct{ Login jsonString }
			Page                jsonString `json:"html_url"`
		}
	}](doc)
	pkg := body.Package
	switch {
	case err != nil:
		return nil, err
	case pkg == nil:
		return []event{{ignoreReason: "not an image push: the event is about no package"}}, nil
	case !body.Action.is("created"):
		return []event{notPush("action", body.Action)}, nil
	case !pkg.Type.is("container"):
		return []event{notPush("package.type", pkg.Type)}, nil
	case pkg.Owner.Login == "":
		return []event{missingField("package.owner.login")}, nil
	case pkg.Name == "":
		return []event{missingField("package.name")}, nil
	}
	// The registry is at the root of the host even if Gitea is under a path.
	var host jsonString
	if page, err := url.Parse(string(pkg.Page)); err == nil {
		host = jsonString(page.Host)
	}
	return []event{pushAt(host, pkg.Owner.Login+"/"+pkg.Name, pkg.Version, "")}, nil
}
