package git

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/crypto/ssh"

	"skeg.dev/skeg/internal/netguard"
)

// Credentials say who Skeg is to a server, and how to recognize the server. The zero value is anonymous.
type Credentials struct {
	username    string
	password    string
	bearerToken string
	identity    ssh.Signer
	knownHosts  knownHosts
	roots       *x509.CertPool
	app         *githubApp
	hash        string
}

// ReadCredentials reads the data of a Secret that has Flux's key names:
//
//   - username and password, or bearerToken, for HTTPS;
//   - identity and known_hosts for SSH, with password as the key's passphrase;
//   - githubAppID, githubAppInstallationID, githubAppPrivateKey and githubAppBaseURL for a GitHub App;
//   - ca.crt or caFile for a private certificate authority.
//
// Beside an identity, bearerToken or the GitHub App is used for the forge's API.
func ReadCredentials(data map[string][]byte) (Credentials, error) {
	if len(data) == 0 {
		return Credentials{}, nil
	}
	c := Credentials{
		username:    cmp.Or(secretText(data["username"]), "git"),
		bearerToken: secretText(data["bearerToken"]),
		hash:        hashSecret(data),
	}
	var err error
	if c.roots, err = readRoots(cmp.Or(secretText(data["ca.crt"]), secretText(data["caFile"]))); err != nil {
		return Credentials{}, err
	}
	if c.app, err = readGitHubApp(data); err != nil {
		return Credentials{}, err
	}
	if secretText(data["identity"]) == "" {
		c.password = secretPassword(data["password"])
	} else {
		if c.identity, err = readIdentity(data); err != nil {
			return Credentials{}, err
		}
		if c.knownHosts, err = parseKnownHosts(secretText(data["known_hosts"])); err != nil {
			return Credentials{}, err
		}
	}
	if !c.hasToken() && c.identity == nil && c.roots == nil {
		return Credentials{}, errors.New(
			`the Secret has none of the keys "password", "bearerToken", "identity", "githubAppID" and "ca.crt"`)
	}
	return c, nil
}

// Hash tells credentials apart. It is empty for anonymous ones.
// Do not store or show it, as it would let a reader test guesses of a password.
func (c Credentials) Hash() string { return c.hash }

// Format keeps the secrets out of every kind of formatted output.
func (Credentials) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte("[credentials]")) }

func (c Credentials) hasToken() bool {
	return c.password != "" || c.bearerToken != "" || c.app != nil
}

func hashSecret(data map[string][]byte) string {
	// The fmt package prints a map in the order of its keys.
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", data))
	return hex.EncodeToString(sum[:])
}

// secretText undoes what editors and shells add to a value that is saved in a file.
func secretText(value []byte) string {
	return strings.TrimSpace(strings.ReplaceAll(secretPassword(value), "\r\n", "\n"))
}

// secretPassword is like secretText, but keeps spaces, which may be part of a password.
func secretPassword(value []byte) string {
	return strings.TrimRight(strings.TrimPrefix(string(value), "\ufeff"), "\r\n")
}

func readRoots(bundle string) (*x509.CertPool, error) {
	if bundle == "" {
		return nil, nil
	}
	roots, ok := netguard.SystemRootsWith([]byte(bundle))
	if !ok {
		return nil, errors.New(`the Secret's "ca.crt" or "caFile" holds no PEM certificate`)
	}
	return roots, nil
}

func readIdentity(data map[string][]byte) (ssh.Signer, error) {
	key := []byte(secretText(data["identity"]))
	signer, err := ssh.ParsePrivateKey(key)
	if _, encrypted := errors.AsType[*ssh.PassphraseMissingError](err); encrypted {
		passphrase := secretPassword(data["password"])
		if passphrase == "" {
			return nil, errors.New(`the Secret's "identity" is encrypted: put its passphrase in "password"`)
		}
		signer, err = ssh.ParsePrivateKeyWithPassphrase(key, []byte(passphrase))
	}
	if err != nil {
		return nil, fmt.Errorf(`read the private key in the Secret's "identity": %w`, err)
	}
	return signer, nil
}
