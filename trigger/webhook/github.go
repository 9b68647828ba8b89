package webhook

import (
	"cmp"
	"crypto/sha256"
)

func github() sender {
	return sender{
		routes:     []string{"github"},
		decode:     decodeGitHub,
		signatures: []signature{{"X-Hub-Signature-256", sha256.New}},
	}
}

type githubPackage struct {
	Name, Namespace, Ecosystem jsonString
	Type                       jsonString `json:"package_type"`
	Version                    struct {
		Version  jsonString
		URL      jsonString `json:"package_url"`
		Metadata struct {
			Tag struct{ Name, Digest jsonString }
		} `json:"container_metadata"`
	} `json:"package_version"`
}

// decodeGitHub goes by the top-level key, which repeats X-GitHub-Event and,
// unlike that header, is signed.
func decodeGitHub(doc []byte) ([]event, error) {
	body, err := unmarshal[struct {
		Action          jsonString
		Package         *githubPackage
		RegistryPackage *githubPackage `json:"registry_package"`
		Repository      struct {
			Name jsonString `json:"full_name"`
		}
	}](doc)
	pkg := cmp.Or(body.Package, body.RegistryPackage)
	switch {
	case err != nil:
		return nil, err
	case pkg == nil:
		return []event{{ignoreReason: "not an image push: the event is about no package"}}, nil
	case !body.Action.is("published", "updated", ""):
		return []event{notPush("action", body.Action)}, nil
	case !pkg.Type.is("container", "docker") && !pkg.Ecosystem.is("container", "docker"):
		return []event{notPush("package_type", cmp.Or(pkg.Type, pkg.Ecosystem))}, nil
	}
	name, tag, _ := splitReference(pkg.Version.URL)
	switch {
	case name != "":
	case pkg.Namespace != "" && pkg.Name != "":
		name = "ghcr.io/" + pkg.Namespace + "/" + pkg.Name
	case body.Repository.Name != "":
		name = "ghcr.io/" + body.Repository.Name
	default:
		return []event{missingField("package_version.package_url")}, nil
	}
	// The version is usually a digest, and the push is then ignored as untagged.
	tag = cmp.Or(pkg.Version.Metadata.Tag.Name, tag, pkg.Version.Version)
	return []event{push(name, tag, pkg.Version.Metadata.Tag.Digest)}, nil
}
