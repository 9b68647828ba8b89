package registry

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"skeg.dev/skeg/image"
)

// Without the list types a registry answers with one platform's digest, and without the OCI types with 404.
const manifestTypes = string(types.OCIImageIndex + ", " + types.OCIManifestSchema1 + ", " +
	types.DockerManifestList + ", " + types.DockerManifestSchema2)

// parsedManifest is the little that is kept of a manifest: an index has children, an
// image has a config, and an artifact has neither.
type parsedManifest struct {
	children []indexEntry
	config   image.Digest
	// schema1 marks Docker's schema 1, whose digest is not that of its bytes. Current runtimes do not run it.
	schema1 bool
}

type indexEntry struct {
	digest   image.Digest
	platform image.Platform // zero if the index does not say
}

type imageConfig struct {
	platform image.Platform
	created  time.Time
}

// descriptor is more lenient than the library's, which refuses a whole index for one digest it cannot read.
type descriptor struct {
	MediaType    types.MediaType
	ArtifactType types.MediaType
	Digest       string
	Platform     image.Platform
	Annotations  struct {
		ReferenceType string `json:"vnd.docker.reference.type"`
	}
}

// maxDescriptors is far more than an image has. A manifest of nothing but empty entries would otherwise take hundreds of MiB.
const maxDescriptors = 1000

// descriptors is an array, since the JSON decoder skips the elements for which an array has no room.
type descriptors [maxDescriptors]*descriptor

func (d *descriptors) list() []*descriptor {
	return slices.DeleteFunc(d[:], func(entry *descriptor) bool { return entry == nil })
}

func parseManifest(body []byte) (parsedManifest, error) {
	var m struct {
		SchemaVersion     int
		ArtifactType      types.MediaType
		Config            descriptor
		Layers, Manifests descriptors
	}
	if json.Unmarshal(body, &m) != nil || m.SchemaVersion == 0 {
		return parsedManifest{}, errors.New("the answer is no manifest")
	}
	if m.SchemaVersion == 1 || isArtifactType(m.ArtifactType) {
		return parsedManifest{schema1: m.SchemaVersion == 1}, nil
	}
	var doc parsedManifest
	for _, d := range m.Manifests.list() {
		if c, ok := d.runnableChild(); ok {
			doc.children = append(doc.children, c)
		}
	}
	// Cosign's signatures have an image's config type, but no file system.
	layers := m.Layers.list()
	if isImageConfig(m.Config.MediaType) && (len(layers) == 0 || slices.ContainsFunc(layers, (*descriptor).isFileSystem)) {
		digest, err := image.ParseDigest(m.Config.Digest)
		if err != nil {
			return parsedManifest{}, fmt.Errorf("the manifest's config: %w", err)
		}
		doc.config = digest
	}
	return doc, nil
}

func isArtifactType(t types.MediaType) bool { return t != "" && !isImageConfig(t) }

// isImageConfig also takes the type that early Docker clients wrote, as containerd does.
func isImageConfig(t types.MediaType) bool {
	return t == types.OCIConfigJSON || t == types.DockerConfigJSON || t == "application/octet-stream"
}

func (d descriptor) isFileSystem() bool {
	return strings.HasPrefix(string(d.MediaType), "application/vnd.oci.image.layer.") ||
		strings.HasPrefix(string(d.MediaType), "application/vnd.docker.image.rootfs.")
}

func (d descriptor) runnableChild() (indexEntry, bool) {
	digest, err := image.ParseDigest(d.Digest)
	platform := normalizePlatform(d.Platform)
	attached := d.Annotations.ReferenceType != "" || isArtifactType(d.ArtifactType)
	return indexEntry{digest: digest, platform: platform}, err == nil && !attached && (platform == image.Platform{} || isValidPlatform(platform))
}

// parseConfig gives no platform for a blob that is no image config, and no date for one that it cannot read.
func parseConfig(body []byte) imageConfig {
	var c struct {
		image.Platform
		Created json.RawMessage
	}
	if json.Unmarshal(body, &c) != nil {
		return imageConfig{}
	}
	var created time.Time
	if created.UnmarshalJSON(c.Created) != nil {
		created = time.Time{}
	}
	return imageConfig{platform: normalizePlatform(c.Platform), created: created.UTC()}
}

// normalizePlatform spells a platform as nodes do.
func normalizePlatform(p image.Platform) image.Platform {
	p.OS, p.Architecture = strings.ToLower(p.OS), strings.ToLower(p.Architecture)
	switch p.Architecture {
	case "x86_64", "x86-64":
		p.Architecture = "amd64"
	case "aarch64":
		p.Architecture = "arm64"
	}
	return p
}

// isValidPlatform borrows the grammar of tags, which lets in plain words alone.
func isValidPlatform(p image.Platform) bool {
	return image.ValidTag(p.OS) && image.ValidTag(p.Architecture) && p.OS != "unknown" && p.Architecture != "unknown"
}

// digestOf hashes with the algorithm of like, or else with SHA-256.
func digestOf(body []byte, like image.Digest) image.Digest {
	if strings.HasPrefix(string(like), "sha512:") {
		return image.Digest(fmt.Sprintf("sha512:%x", sha512.Sum512(body)))
	}
	return image.Digest(fmt.Sprintf("sha256:%x", sha256.Sum256(body)))
}

func verifyDigest(body []byte, claimed image.Digest) error {
	if actual := digestOf(body, claimed); actual != claimed {
		return fmt.Errorf("the registry served %s as %s", actual.Short(), claimed.Short())
	}
	return nil
}
