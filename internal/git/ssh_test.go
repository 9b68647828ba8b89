package git_test

import (
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"skeg.dev/skeg/internal/git"
	"skeg.dev/skeg/internal/git/gittest"
)

func writeTemp(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	wantEqual(t, os.WriteFile(path, []byte(content), 0o600), nil)
	return path
}

func TestKnownHosts(t *testing.T) {
	t.Parallel()
	server := gittest.NewSSHServer(t)
	url := must(git.ParseURL(server.Create("fleet", oneFile()).URL))(t)
	host, key, stranger := server.Host+" ", server.HostKey("ed25519"), gittest.NewSSHKey(t, "ed25519", "").Public
	hashed := writeTemp(t, host+key)
	must(exec.CommandContext(t.Context(), "ssh-keygen", "-H", "-f", hashed).Output())(t)

	for name, c := range map[string]struct{ lines, wantError string }{
		"only the RSA key":    {host + server.HostKey("rsa"), ""},
		"only the ECDSA key":  {host + server.HostKey("ecdsa"), ""},
		"a hashed name":       {string(must(os.ReadFile(hashed))(t)), ""},
		"other lines":         {"# comment\n\nexample.com ssh-new AAAA\n" + host + stranger + "example.com," + host + key, ""},
		"a wildcard":          {"[127.0.0.?]:* " + key, ""},
		"an authority":        {"@cert-authority " + host + server.HostKey("ca"), ""},
		"another key":         {host + stranger + "example.com " + key, "does not allow"},
		"a revoked key":       {host + key + "@revoked * " + key, "does not allow"},
		"another authority":   {"@cert-authority " + host + stranger, "no authorities"},
		"a revoked certified": {"@cert-authority * " + server.HostKey("ca") + "@revoked * " + key, "revoked"},
		"another port":        {"127.0.0.1 " + key, `no key for "` + server.Host},
		"a negated name":      {"*,!" + host + key, "no key for"},
	} {
		t.Run(name, func(t *testing.T) {
			data := server.Secret()
			data["known_hosts"] = []byte(c.lines)
			remote, err := git.Open(url, must(git.ReadCredentials(data))(t))
			if err == nil {
				_, err = remote.Branches(t.Context())
			}
			if c.wantError == "" {
				wantEqual(t, err, nil)
			} else {
				wantError(t, err, c.wantError)
			}
		})
	}
}

func TestSSHIdentity(t *testing.T) {
	t.Parallel()
	server := gittest.NewSSHServer(t)
	url := server.Create("fleet", oneFile()).URL
	key := gittest.NewSSHKey(t, "rsa", "a passphrase")
	data := server.Secret()
	data["identity"] = []byte(key.Private)
	_, err := git.ReadCredentials(data)
	wantError(t, err, `passphrase in "password"`)

	data["password"] = []byte("a passphrase")
	remote := open(t, url, asSavedOnWindows(data))
	wantIs(t, remote.CheckWriteAccess(t.Context()), git.ErrRefused)
	server.Authorize(key.Public)
	fetch(t, remote)

	// The passphrase must never be sent to a server.
	wantEqual(t, must(remote.Token(t.Context()))(t), "")
	_, err = git.Open(must(git.ParseURL("https://example.com/fleet"))(t), must(git.ReadCredentials(data))(t))
	wantError(t, err, "SSH URL")
	data["bearerToken"] = []byte("example-token")
	wantEqual(t, must(open(t, url, data).Token(t.Context()))(t), "example-token")

	server.Authorize(`command="echo This deploy key is read-only. >&2; exit 1" ` + key.Public)
	err = remote.CheckWriteAccess(t.Context())
	wantIs(t, err, git.ErrRefused)
	wantError(t, err, "This deploy key is read-only.")

	_, err = git.Open(remote.URL(), git.Credentials{})
	wantError(t, err, "known_hosts")
}

func TestSSHHonoursTheContext(t *testing.T) {
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
	defer func() { _ = listener.Close() }()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		if connection, err := listener.Accept(); err == nil {
			// The first byte shows that the client has begun the handshake, to which no answer comes.
			_, _ = connection.Read(make([]byte, 1))
			cancel()
			_, _ = io.Copy(io.Discard, connection)
			_ = connection.Close()
		}
	}()
	key := gittest.NewSSHKey(t, "ed25519", "")
	data := secret{"identity": []byte(key.Private), "known_hosts": []byte("* " + key.Public)}
	_, err := open(t, "ssh://"+listener.Addr().String()+"/fleet", data).Fetch(ctx, "", 1)
	wantIs(t, err, context.Canceled)
	wantEqual(t, strings.Contains(err.Error(), "closed"), false)
}
