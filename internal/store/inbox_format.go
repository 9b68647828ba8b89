package store

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/sanitize"
)

const (
	// keyPrefix is the stored format's version. Fields may be added under it;
	// any other change needs a new prefix, and later releases must read this one.
	keyPrefix = "v1."
	// maxInboxValueBytes keeps a full inbox under a ConfigMap's limit of 1 MiB.
	maxInboxValueBytes = 900
)

type storedHint struct {
	Repository    image.Repository `json:"repository"`
	Tag           string           `json:"tag"`
	Digest        image.Digest     `json:"digest,omitempty"`
	Sender        string           `json:"sender,omitempty"`
	Actor         string           `json:"actor,omitempty"`
	Authenticated bool             `json:"authenticated,omitempty"`
	Received      time.Time        `json:"received"`
	FirstReceived time.Time        `json:"firstReceived,omitzero"`
}

// encodeHint derives the key from a hash of the value, so that replicas can choose keys without coordinating. Readers
// must treat the part after the prefix as opaque.
func encodeHint(hint image.Hint) (key, value string, err error) {
	if err := validateHint(hint); err != nil {
		return "", "", err
	}
	stored := storedHint{
		Repository: hint.Repository, Tag: hint.Tag, Digest: hint.Digest,
		Sender: hint.Sender, Actor: hint.Actor, Authenticated: hint.Authenticated, Received: hint.Received.UTC(),
		FirstReceived: hint.FirstReceived.UTC(),
	}
	data, err := json.Marshal(stored)
	// Shorten or drop the optional fields until the hint fits, so that they never cause a push to be refused.
	for err == nil && len(data) > maxInboxValueBytes && (stored.Actor != "" || !stored.FirstReceived.IsZero()) {
		if stored.Actor == "" {
			stored.FirstReceived = time.Time{}
		}
		stored.Actor = sanitize.Cut(stored.Actor, len(stored.Actor)/2)
		data, err = json.Marshal(stored)
	}
	if err != nil {
		return "", "", fmt.Errorf("encode webhook: %w", err)
	}
	if len(data) > maxInboxValueBytes {
		return "", "", fmt.Errorf("the webhook takes %d bytes, over the limit of %d", len(data), maxInboxValueBytes)
	}
	sum := sha256.Sum256(data)
	return keyPrefix + hex.EncodeToString(sum[:16]), string(data), nil
}

func decodeHint(key, value string) (image.Hint, error) {
	if !strings.HasPrefix(key, keyPrefix) {
		return image.Hint{}, errors.New("this release does not know its format")
	}
	var stored storedHint
	if err := json.Unmarshal([]byte(value), &stored); err != nil {
		return image.Hint{}, fmt.Errorf("decode webhook: %w", err)
	}
	hint := image.Hint{
		Repository: stored.Repository, Tag: stored.Tag, Digest: stored.Digest,
		Sender: stored.Sender, Actor: stored.Actor, Authenticated: stored.Authenticated, Received: stored.Received,
		FirstReceived: stored.FirstReceived,
	}
	return hint, validateHint(hint)
}

func validateHint(hint image.Hint) error {
	name := string(hint.Repository) + ":" + hint.Tag
	if hint.Digest != "" {
		name += "@" + string(hint.Digest)
	}
	ref, err := image.Parse(name)
	if err != nil || ref.Repository != hint.Repository || ref.Tag != hint.Tag || ref.Digest != hint.Digest {
		return fmt.Errorf("%.200q is not a canonical image name with a tag", name)
	}
	if hint.Received.IsZero() {
		return errors.New("the webhook has no time of receipt")
	}
	return nil
}
