package git_test

import (
	"os"
	"os/exec"
	"testing"

	"skeg.dev/skeg/internal/git"
	"skeg.dev/skeg/internal/git/gittest"
)

func pushSigned(t *testing.T, data secret) *gittest.Repository {
	t.Helper()
	repository := gittest.NewServer(t, gittest.Options{}).Create("fleet", oneFile())
	repository.Git("config", "receive.fsckObjects", "true")
	remote := open(t, repository.URL, nil)
	push := change(fetch(t, remote), "app.yaml", "2")
	push.Message = "Update the größe\n\nIt has a body.\n"
	push.Signer = must(git.ReadSigner(asSavedOnWindows(data)))(t)
	must(remote.Push(t.Context(), push))(t)
	wantEqual(t, fetch(t, remote).Head().Message, push.Message)
	return repository
}

func TestSSHSignature(t *testing.T) {
	t.Parallel()
	for kind, passphrase := range map[string]string{"ed25519": "a passphrase", "ecdsa": "", "rsa": ""} {
		key := gittest.NewSSHKey(t, kind, passphrase)
		repository := pushSigned(t, secret{"identity": []byte(key.Private), "password": []byte(passphrase)})
		signers := writeTemp(t, "skeg@example.com "+key.Public)
		repository.Git("-c", "gpg.ssh.allowedSignersFile="+signers, "verify-commit", "main")
	}
}

func TestGPGSignature(t *testing.T) {
	t.Parallel()
	program, home := gittest.Program(t, "gpg"), t.TempDir()
	t.Cleanup(func() {
		// This stops the agent that gpg started for the directory, and no other.
		_ = exec.Command("gpgconf", "--homedir", home, "--kill", "gpg-agent").Run() //nolint:noctx // The test's context has ended.
	})
	gpg := func(args ...string) []byte {
		common := []string{"--homedir", home, "--batch", "--pinentry-mode=loopback", "--passphrase", "a passphrase"}
		return must(exec.CommandContext(t.Context(), program, append(common, args...)...).Output())(t)
	}
	wrapper := writeTemp(t, "#!/bin/sh\nexec gpg --homedir "+home+` "$@"`+"\n")
	wantEqual(t, os.Chmod(wrapper, 0o700), nil) //nolint:gosec // Git runs the file.

	for _, algorithm := range []string{"ed25519", "rsa2048"} {
		user := algorithm + "@example.com"
		gpg("--quick-generate-key", user, algorithm, "sign", "never")
		data := secret{"git.asc": gpg("--armor", "--export-secret-keys", user)}
		_, err := git.ReadSigner(data)
		wantError(t, err, "passphrase")

		data["passphrase"] = []byte("a passphrase")
		pushSigned(t, data).Git("-c", "gpg.program="+wrapper, "verify-commit", "main")

		_, err = git.ReadSigner(secret{"git.asc": gpg("--armor", "--export", user)})
		wantError(t, err, "no private key")
	}
	_, err := git.ReadSigner(nil)
	wantError(t, err, `"git.asc"`)
}
