package gittest

import (
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

const sshdConfig = `HostKey %[1]s/ed25519
HostKey %[1]s/ecdsa
HostKey %[1]s/rsa
HostCertificate %[1]s/ed25519-cert.pub
AuthorizedKeysFile %[1]s/authorized_keys
SetEnv HOME=%[1]s GIT_CONFIG_NOSYSTEM=1
AuthenticationMethods publickey
StrictModes no
UsePAM no
PermitUserRC no
DisableForwarding yes
`

// SSHServer is OpenSSH's server. It lets the user who runs the tests in with a key that exists only for the test.
type SSHServer struct {
	// Host is the server's name in a known_hosts file.
	Host string

	t        testing.TB
	dir      string
	base     string
	identity string
}

// NewSSHServer starts a server, which stops when the test ends.
func NewSSHServer(t testing.TB) *SSHServer {
	t.Helper()
	Program(t, "sshd")
	if os.Geteuid() == 0 {
		// Debian's service creates this directory, without which sshd does not run as root.
		must(t, os.MkdirAll("/run/sshd", 0o750))
	}
	account, err := user.Current()
	must(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	s := &SSHServer{
		Host: "[" + strings.Replace(listener.Addr().String(), ":", "]:", 1),
		t:    t,
		dir:  t.TempDir(),
		base: "ssh://" + account.Username + "@" + listener.Addr().String(),
	}
	for name, kind := range map[string]string{"ed25519": "ed25519", "ecdsa": "ecdsa", "rsa": "rsa", "ca": "ed25519"} {
		generateKey(t, filepath.Join(s.dir, name), kind, "")
	}
	run(t, "ssh-keygen", "-q", "-s", s.dir+"/ca", "-I", "test", "-h", "-n", "127.0.0.1", s.dir+"/ed25519.pub")
	writeFile(t, s.dir+"/sshd_config", fmt.Sprintf(sshdConfig, s.dir))
	key := NewSSHKey(t, "ed25519", "")
	s.identity = key.Private
	s.Authorize(key.Public)

	var running sync.WaitGroup
	running.Go(func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { s.serve(connection.(*net.TCPConn)) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return s
}

// serve hands a connection to sshd as inetd would, so that no other process can take the port first.
func (s *SSHServer) serve(connection *net.TCPConn) {
	socket, err := connection.File()
	_ = connection.Close()
	if err != nil {
		s.t.Error(err)
		return
	}
	sshd := command(s.t, "sshd", "-i", "-f", s.dir+"/sshd_config", "-E", s.dir+"/sshd.log")
	sshd.Stdin, sshd.Stdout = socket, socket
	err = sshd.Start()
	_ = socket.Close()
	if err == nil {
		// The status says only how the client hung up.
		_ = sshd.Wait()
	}
}

// Create adds a repository with a name such as "team/fleet". It is empty if there are no files.
func (s *SSHServer) Create(name string, files Files) *Repository {
	s.t.Helper()
	dir := filepath.Join(s.dir, name+".git")
	return newBareRepository(s.t, dir, s.base+dir, files)
}

// Secret returns the data of a Secret that gives access to the server.
func (s *SSHServer) Secret() map[string][]byte {
	return map[string][]byte{"identity": []byte(s.identity), "known_hosts": []byte(s.Host + " " + s.HostKey("ed25519"))}
}

// HostKey returns the server's public key of the type "ed25519", "ecdsa" or "rsa".
// For "ca" it returns that of the authority behind the server's certificate.
func (s *SSHServer) HostKey(kind string) string {
	s.t.Helper()
	return readFile(s.t, filepath.Join(s.dir, kind+".pub"))
}

// Authorize replaces the server's authorized_keys file.
func (s *SSHServer) Authorize(lines string) {
	s.t.Helper()
	writeFile(s.t, s.dir+"/authorized_keys", lines)
}

// SSHKey holds the two files that ssh-keygen writes.
type SSHKey struct{ Private, Public string }

// NewSSHKey makes a key of the type "ed25519", "ecdsa" or "rsa". The passphrase may be empty.
func NewSSHKey(t testing.TB, kind, passphrase string) SSHKey {
	t.Helper()
	path := filepath.Join(t.TempDir(), "key")
	generateKey(t, path, kind, passphrase)
	return SSHKey{Private: readFile(t, path), Public: readFile(t, path+".pub")}
}

func generateKey(t testing.TB, path, kind, passphrase string) {
	t.Helper()
	args := []string{"-q", "-t", kind, "-N", passphrase, "-C", "a test key", "-f", path}
	if kind == "rsa" {
		// The default size takes seconds.
		args = append(args, "-b", "2048")
	}
	run(t, "ssh-keygen", args...)
}
