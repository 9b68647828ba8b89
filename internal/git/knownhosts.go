package git

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // OpenSSH hashes the names in known_hosts with HMAC-SHA1.
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

const (
	markerNone      = ""
	markerAuthority = "cert-authority"
	markerRevoked   = "revoked"
)

// knownHosts holds the lines of a known_hosts file, as sshd(8) describes it.
// The knownhosts package cannot be used: it reads only files, and Skeg has nowhere to write one.
type knownHosts []knownHost

type knownHost struct {
	marker   string
	patterns []string
	key      ssh.PublicKey
}

func parseKnownHosts(text string) (knownHosts, error) {
	var hosts knownHosts
	for line := range strings.Lines(text) {
		// The parser rejects a comment of several words, so the line is cut after the key.
		fields, count := strings.Fields(line), 3
		if strings.HasPrefix(strings.TrimSpace(line), "@") {
			count++
		}
		entry := strings.Join(fields[:min(len(fields), count)], " ")
		// Like OpenSSH, skip a line that cannot be read, as its type of key may be newer than this program.
		if marker, patterns, key, _, _, err := ssh.ParseKnownHosts([]byte(entry)); err == nil {
			hosts = append(hosts, knownHost{marker: marker, patterns: patterns, key: key})
		}
	}
	if len(hosts) == 0 {
		return nil, errors.New(`SSH needs the server's public key in the Secret's "known_hosts": ssh-keyscan prints it`)
	}
	return hosts, nil
}

// clientConfig returns a configuration that accepts only the keys that are known for the URL's host.
func (k knownHosts) clientConfig(u URL) (*ssh.ClientConfig, error) {
	name := u.hostname
	if u.port != "" {
		name = "[" + name + "]:" + u.port
	}
	k = slices.DeleteFunc(slices.Clone(k), func(h knownHost) bool { return !h.matches(name) })
	algorithms := k.algorithms()
	if len(algorithms) == 0 {
		return nil, fmt.Errorf(`the Secret's "known_hosts" has no key for %q`, name)
	}
	checker := &ssh.CertChecker{
		IsHostAuthority: func(key ssh.PublicKey, _ string) bool { return k.trusts(markerAuthority, key) },
		IsRevoked:       func(c *ssh.Certificate) bool { return k.has(markerRevoked, c.Key) || k.has(markerRevoked, c) },
		HostKeyFallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			if k.trusts(markerNone, key) {
				return nil
			}
			return fmt.Errorf(`the Secret's "known_hosts" does not allow the server's key %s`, ssh.FingerprintSHA256(key))
		},
	}
	return &ssh.ClientConfig{HostKeyCallback: checker.CheckHostKey, HostKeyAlgorithms: algorithms}, nil
}

// algorithms returns those that the known keys can verify. Without the list, a server
// that has several keys could present one that is missing from the file.
func (k knownHosts) algorithms() []string {
	var algorithms []string
	for _, h := range k {
		switch {
		case h.marker == markerAuthority:
			algorithms = append(algorithms, ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01,
				ssh.CertAlgoECDSA521v01, ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01)
		case h.marker != markerNone:
		case h.key.Type() == ssh.KeyAlgoRSA:
			algorithms = append(algorithms, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		default:
			algorithms = append(algorithms, h.key.Type())
		}
	}
	return algorithms
}

func (k knownHosts) trusts(marker string, key ssh.PublicKey) bool {
	return k.has(marker, key) && !k.has(markerRevoked, key)
}

func (k knownHosts) has(marker string, key ssh.PublicKey) bool {
	return slices.ContainsFunc(k, func(h knownHost) bool {
		return h.marker == marker && bytes.Equal(h.key.Marshal(), key.Marshal())
	})
}

func (h knownHost) matches(name string) bool {
	matched := false
	for _, pattern := range h.patterns {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if matchHost(pattern, name) {
			if negated {
				return false
			}
			matched = true
		}
	}
	return matched
}

func matchHost(pattern, name string) bool {
	if hashed, ok := strings.CutPrefix(pattern, "|1|"); ok {
		encodedSalt, sum, _ := strings.Cut(hashed, "|")
		salt, err := base64.StdEncoding.DecodeString(encodedSalt)
		mac := hmac.New(sha1.New, salt)
		mac.Write([]byte(name))
		return err == nil && sum == base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	// Brackets enclose a host that has a port. Only "*" and "?" are wildcards.
	pattern = strings.NewReplacer("[", `\[`, "]", `\]`).Replace(strings.ToLower(pattern))
	matched, _ := path.Match(pattern, name)
	return matched
}
