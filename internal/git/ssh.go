package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"golang.org/x/crypto/ssh"

	"skeg.dev/skeg/internal/netguard"
)

// sshSession runs a service over a connection of its own.
type sshSession struct {
	connection net.Conn
	stopWatch  func() bool
	command    *ssh.Session
	stdin      io.WriteCloser
	stdout     io.Reader
	stderr     serverText
	idle       bool // The server has listed its references and waits for a request.
}

func (r *Remote) startSSH(ctx context.Context, service service) (session, error) {
	address := net.JoinHostPort(r.url.hostname, cmp.Or(r.url.port, defaultPort("ssh")))
	connection, err := netguard.Dialer().DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	// The ssh package takes no context, but all of its calls return once the connection is closed.
	s := &sshSession{connection: connection, stopWatch: context.AfterFunc(ctx, func() { _ = connection.Close() })}
	if err := s.start(address, r.sshConfig, string(service)+" "+quotePath(r.url.path)); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// quotePath quotes a path for the server's shell in the way that Git does, which is all that git-shell accepts.
func quotePath(path string) string {
	if strings.HasPrefix(path, "/~") {
		path = path[1:]
	}
	return "'" + strings.NewReplacer("'", `'\''`, "!", `'\!'`).Replace(path) + "'"
}

func (s *sshSession) start(address string, config *ssh.ClientConfig, command string) error {
	connection, channels, requests, err := ssh.NewClientConn(s.connection, address, config)
	if err != nil {
		// The ssh package has no type for this error.
		if strings.Contains(err.Error(), "unable to authenticate") {
			return fmt.Errorf("%w: the server does not accept the SSH key for user %q", errAccessDenied, config.User)
		}
		return err
	}
	if s.command, err = ssh.NewClient(connection, channels, requests).NewSession(); err != nil {
		return err
	}
	if s.stdin, err = s.command.StdinPipe(); err != nil {
		return err
	}
	if s.stdout, err = s.command.StdoutPipe(); err != nil {
		return err
	}
	s.command.Stderr = &s.stderr
	return s.command.Start(command)
}

func (s *sshSession) references(context.Context) (*packp.AdvRefs, error) {
	references, err := decodeReferences(s.stdout)
	if errors.Is(err, packp.ErrEmptyInput) {
		// A server that refuses a command explains why on standard error, and exits.
		if _, exited := errors.AsType[*ssh.ExitError](s.command.Wait()); exited {
			err = errAccessDenied
		}
	}
	if err != nil {
		return nil, withText(err, s.stderr.String())
	}
	s.idle = true
	return references, nil
}

func (s *sshSession) send(_ context.Context, request []byte) (io.Reader, error) {
	s.idle = false
	// If the server has stopped reading, its answer says more than the error from writing.
	if _, err := s.stdin.Write(request); err != nil && !errors.Is(err, io.EOF) {
		return nil, withText(err, s.stderr.String())
	}
	_ = s.stdin.Close()
	return s.stdout, nil
}

func (s *sshSession) close() {
	if s.idle {
		// Without this, the server logs that the client hung up unexpectedly.
		_, _ = s.stdin.Write(pktline.FlushPkt)
	}
	s.stopWatch()
	_ = s.connection.Close()
}
