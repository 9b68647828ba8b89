// Package keyring reads Docker config files and matches their keys to repositories as the kubelet does.
package keyring

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"

	"skeg.dev/skeg/image"
)

// DockerHub is the one name that all of Docker Hub's host names fold to.
const DockerHub = "docker.io"

// The decoder's own errors quote their input, which is a secret.
var (
	errNotConfig = errors.New(`not a Docker config: want JSON such as {"auths":{"HOST":{"auth":"…"}}}`)
	errBadEntry  = errors.New(`want "username" and "password", or "auth" with the base64 of USER:PASSWORD`)
)

// Keyring is the entries of one config, in the order in which they are tried.
type Keyring []Entry

// Entry is the login under one key.
type Entry struct {
	Host, Path string
	Login      authn.AuthConfig
	// Err is set if the login cannot be read. Other entries still hold.
	Err error
}

// Parse reads a .dockerconfigjson or the older .dockercfg. Blank input has no entries.
func Parse(data []byte) (Keyring, error) {
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))
	if len(data) == 0 {
		return nil, nil
	}
	var logins map[string]json.RawMessage
	if json.Unmarshal(data, &logins) != nil {
		return nil, errNotConfig
	}
	if auths, ok := logins["auths"]; ok {
		logins = nil
		if json.Unmarshal(auths, &logins) != nil {
			return nil, errNotConfig
		}
	}
	var ring Keyring
	for _, key := range slices.Sorted(maps.Keys(logins)) {
		if entry := parseEntry(key, logins[key]); entry.Err != nil || entry.Login != (authn.AuthConfig{}) {
			ring = append(ring, entry)
		}
	}
	// Reverse lexical order puts longer paths before shorter, and names before globs.
	slices.SortStableFunc(ring, func(a, b Entry) int { return cmp.Compare(b.Host+"/"+b.Path, a.Host+"/"+a.Path) })
	return ring, nil
}

func parseEntry(key string, raw json.RawMessage) Entry {
	var entry Entry
	entry.Host, entry.Path = Split(key)
	if version, rest, _ := strings.Cut(entry.Path, "/"); version == "v1" || version == "v2" {
		entry.Path = rest
	}
	var login authn.AuthConfig
	if json.Unmarshal(raw, &login) != nil {
		entry.Err = errBadEntry
		return entry
	}
	entry.Login = authn.AuthConfig{
		Username:      login.Username,
		Password:      strings.TrimRight(login.Password, "\r\n"), // from `echo USER:PASSWORD | base64`
		IdentityToken: login.IdentityToken,
		RegistryToken: login.RegistryToken,
	}
	return entry
}

// Split reads "[SCHEME://]HOST[/PATH]" as people write it, and returns the canonical host and the path.
func Split(text string) (host, rest string) {
	text = strings.TrimSpace(text)
	if _, bare, ok := strings.Cut(text, "://"); ok {
		text = bare
	}
	host, rest, _ = strings.Cut(text, "/")
	if host = strings.ToLower(host); isDockerHub(host) {
		host = DockerHub
	}
	return host, rest
}

// isDockerHub asks package image, which knows its names. There a name with no dot is an account, but here a host.
func isDockerHub(host string) bool {
	ref, err := image.Parse(host + "/library/app")
	return err == nil && strings.Contains(host, ".") && ref.Repository.Host() == DockerHub
}

// Matches reports whether the entry is for a repository: ports are equal, hosts
// match label by label, and the entry's path is a prefix of the repository's.
func (e Entry) Matches(host, repository string) bool {
	if !strings.HasPrefix(repository, e.Path) {
		return false
	}
	if e.Host == host {
		return true
	}
	pattern, wantPort := splitPort(e.Host)
	hostname, port := splitPort(host)
	// As path segments, a glob covers one label and no more.
	matched, err := path.Match(strings.ReplaceAll(pattern, ".", "/"), strings.ReplaceAll(hostname, ".", "/"))
	return err == nil && matched && port == wantPort
}

func splitPort(host string) (hostname, port string) {
	hostname, port, err := net.SplitHostPort(host)
	if err != nil {
		return host, ""
	}
	return hostname, port
}
