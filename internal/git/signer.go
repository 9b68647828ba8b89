package git

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
)

// Signer signs commits.
type Signer interface {
	// Sign returns an armored, detached signature.
	Sign(message io.Reader) ([]byte, error)
}

// ReadSigner reads the data of a Secret that has Flux's key names: git.asc
// and passphrase for a GPG key, or else identity and password for an SSH key.
func ReadSigner(data map[string][]byte) (Signer, error) {
	if armored := secretText(data["git.asc"]); armored != "" {
		entity, err := readGPGKey(armored, secretPassword(data["passphrase"]))
		if err != nil {
			return nil, fmt.Errorf(`read the Secret's "git.asc": %w`, err)
		}
		return gpgSigner{entity}, nil
	}
	if secretText(data["identity"]) == "" {
		return nil, errors.New(`the Secret needs a GPG key in "git.asc" or an SSH key in "identity"`)
	}
	key, err := readIdentity(data)
	if err != nil {
		return nil, err
	}
	return sshSigner{key}, nil
}

func readGPGKey(armored, passphrase string) (*openpgp.Entity, error) {
	entities, err := openpgp.ReadArmoredKeyRing(strings.NewReader(armored))
	if err != nil {
		return nil, err
	}
	if len(entities) != 1 {
		return nil, fmt.Errorf("it holds %d keys instead of one", len(entities))
	}
	key, ok := entities[0].SigningKey(time.Now())
	if !ok {
		return nil, errors.New("the key has expired, is revoked or cannot sign")
	}
	if key.PrivateKey == nil || key.PrivateKey.Dummy() {
		return nil, errors.New("it holds no private key: use gpg --export-secret-keys --armor")
	}
	if key.PrivateKey.Encrypted && key.PrivateKey.Decrypt([]byte(passphrase)) != nil {
		return nil, errors.New(`the key is encrypted, and "passphrase" is missing or wrong`)
	}
	return entities[0], nil
}

type gpgSigner struct{ entity *openpgp.Entity }

func (s gpgSigner) Sign(message io.Reader) ([]byte, error) {
	var signature bytes.Buffer
	err := openpgp.ArmoredDetachSign(&signature, s.entity, message, nil)
	return signature.Bytes(), err
}

type sshSigner struct{ key ssh.Signer }

func (s sshSigner) Sign(message io.Reader) ([]byte, error) {
	signature, err := sshsig.Sign(message, s.key, sshsig.HashSHA512, "git")
	if err != nil {
		return nil, err
	}
	return sshsig.Armor(signature), nil
}
