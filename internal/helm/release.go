package helm

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxReleaseSize bounds a release once it is decompressed. Its Secret has at most one megabyte.
const maxReleaseSize = 32 << 20

// The statuses of a revision that Skeg writes.
const (
	statusDeployed   = "deployed"
	statusSuperseded = "superseded"
)

// rawObject keeps the fields that Skeg does not know, so that Helm finds them again.
type rawObject map[string]json.RawMessage

// release is one revision, as Helm 3 and 4 store it in a Secret.
type release struct {
	Name    string                               `json:"name"`
	Version int                                  `json:"version"`
	Info    struct{ Status, Description string } `json:"info"`
	Chart   chart                                `json:"chart"`
	// Config has the values that the user has given.
	Config   json.RawMessage `json:"config"`
	Manifest string          `json:"manifest"`

	secret       *corev1.Secret
	fields, info rawObject
}

func secretName(release string, revision int) string {
	return fmt.Sprintf("sh.helm.release.v1.%s.v%d", release, revision)
}

func decodeRelease(secret *corev1.Secret) (*release, error) {
	r := &release{secret: secret}
	text, err := decompress(secret.Data["release"])
	if err == nil {
		err = cmp.Or(json.Unmarshal(text, r), json.Unmarshal(text, &r.fields))
	}
	if err == nil {
		err = json.Unmarshal(r.fields["info"], &r.info)
	}
	if err != nil {
		return nil, fmt.Errorf("decode Helm's Secret %s/%s: %w", secret.Namespace, secret.Name, err)
	}
	return r, nil
}

func decompress(data []byte) ([]byte, error) {
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(data)))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(reader, maxReleaseSize+1))
	if len(text) > maxReleaseSize {
		return nil, fmt.Errorf("the release is larger than the limit of %d MiB", maxReleaseSize>>20)
	}
	return text, err
}

func set[T any](object rawObject, key string, value T) {
	object[key], _ = json.Marshal(value) // The types that are stored always encode.
}

// next returns the Secret of the revision that follows this one.
func (r *release) next(config json.RawMessage, manifest, description string, now time.Time) (*corev1.Secret, error) {
	fields, info := maps.Clone(r.fields), maps.Clone(r.info)
	set(fields, "version", r.Version+1)
	set(fields, "config", config)
	set(fields, "manifest", manifest)
	set(info, "description", description)
	set(info, "last_deployed", now)
	delete(info, "rollback_revision")
	secret := &corev1.Secret{Type: r.secret.Type, ObjectMeta: metav1.ObjectMeta{
		Namespace: r.secret.Namespace, Name: secretName(r.Name, r.Version+1), Labels: maps.Clone(r.secret.Labels),
	}}
	secret.Labels["version"], secret.Labels["createdAt"] = strconv.Itoa(r.Version+1), strconv.FormatInt(now.Unix(), 10)
	return encode(secret, fields, info, now)
}

// superseded returns this revision's Secret as it is once another has been deployed.
func (r *release) superseded(now time.Time) (*corev1.Secret, error) {
	secret, info := r.secret.DeepCopy(), maps.Clone(r.info)
	set(info, "status", statusSuperseded)
	secret.Labels["status"] = statusSuperseded
	return encode(secret, maps.Clone(r.fields), info, now)
}

func encode(secret *corev1.Secret, fields, info rawObject, now time.Time) (*corev1.Secret, error) {
	set(fields, "info", info)
	var compressed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&compressed, gzip.BestCompression) // It fails only for an unknown level.
	err := cmp.Or(json.NewEncoder(writer).Encode(fields), writer.Close())
	secret.Labels["modifiedAt"] = strconv.FormatInt(now.Unix(), 10)
	secret.Data = map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, compressed.Bytes())}
	return secret, err
}
