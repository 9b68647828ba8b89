package policy

import (
	"errors"
	"regexp"
	"strings"
)

// KeyRef names a public key in the workload's namespace.
type KeyRef struct {
	// Kind is "Secret" or "ConfigMap", or empty if no key is set.
	Kind string
	// An empty Key means cosign.pub, or the object's only key.
	Name, Key string
}

// String spells the reference as a setting; it is empty if no key is set.
func (k KeyRef) String() string {
	return strings.TrimRight(strings.ToLower(k.Kind)+"/"+k.Name+"/"+k.Key, "/")
}

var objectName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)

const maxNameLength = 253

func parseSecretName(text string) (string, error) {
	name := strings.ToLower(text)
	if len(name) > maxNameLength || !objectName.MatchString(name) {
		return "", errors.New("want the name of one Secret in the workload's namespace")
	}
	return name, nil
}

func parseKeyRef(text string) (KeyRef, error) {
	parts := strings.Split(strings.ReplaceAll(text, ":", "/"), "/")
	// "verify: true" is a misunderstanding, not a Secret's name.
	if _, err := parseBool(text); len(parts) == 1 && err != nil {
		parts = []string{"secret", text}
	}
	count := len(parts)
	parts = append(parts, "", "")
	kind := map[string]string{"secret": "Secret", "configmap": "ConfigMap"}[strings.ToLower(trimInvisible(parts[0]))]
	name, err := parseSecretName(trimInvisible(parts[1]))
	key := trimInvisible(parts[2])
	if kind == "" || err != nil || count > 3 || prefixLen(key, isTagByte) != len(key) {
		return KeyRef{}, errors.New("want secret/NAME[/KEY] or configmap/NAME[/KEY], in the workload's namespace")
	}
	return KeyRef{Kind: kind, Name: name, Key: key}, nil
}
