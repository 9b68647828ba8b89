package notify

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/smtp"
	"net/textproto"
	"os"
	"slices"
	"strings"
	"time"

	smtpurl "github.com/nicholas-fedor/shoutrrr/pkg/services/email/smtp"
)

// smtpServer sends mail to one SMTP server. It replaces smtp.SendMail, which supports neither a deadline nor TLS on
// port 465.
type smtpServer struct {
	address        string
	user, password string
	tls            *tls.Config
	implicitTLS    bool

	// Only smtp:// URLs set these.
	noStartTLS, requireStartTLS bool
	clientHost                  string // In place of the host's name.
	dialTimeout                 time.Duration
	auth                        smtp.Auth // In place of user and password.
}

func (s smtpServer) send(ctx context.Context, from, to string, email []byte) error {
	raw, err := (&net.Dialer{Timeout: s.dialTimeout}).DialContext(ctx, "tcp", s.address)
	if err != nil {
		return err
	}
	defer func() { _ = raw.Close() }()
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	conn := raw
	if s.implicitTLS {
		conn = tls.Client(raw, s.tls)
	}
	client, err := s.open(conn)
	if err == nil {
		err = submit(client, from, to, email)
	}
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	_ = client.Quit() // The server has already accepted the email.
	return nil
}

func (s smtpServer) open(conn net.Conn) (*smtp.Client, error) {
	client, err := smtp.NewClient(conn, s.tls.ServerName)
	if err != nil {
		return nil, fmt.Errorf("read the greeting: %w", err)
	}
	if err := client.Hello(s.helloName()); err != nil {
		return nil, fmt.Errorf("greet the server: %w", err)
	}
	if err := s.startTLS(client); err != nil {
		return nil, fmt.Errorf("start TLS: %w", err)
	}
	if err := s.logIn(client); err != nil {
		return nil, fmt.Errorf("log in: %w", err)
	}
	return client, nil
}

// helloName is the name to greet with. Some relays, Google's among them, refuse localhost.
func (s smtpServer) helloName() string {
	hostname, _ := os.Hostname() // It is empty after an error.
	return cmp.Or(s.clientHost, hostname, "localhost")
}

func (s smtpServer) startTLS(client *smtp.Client) error {
	switch offered, _ := client.Extension("STARTTLS"); {
	case s.implicitTLS || s.noStartTLS:
		return nil
	case offered:
		return client.StartTLS(s.tls)
	case s.requireStartTLS:
		return errors.New("the server does not offer it")
	}
	return nil
}

func (s smtpServer) logIn(client *smtp.Client) error {
	if s.auth != nil {
		return client.Auth(s.auth)
	}
	if s.user == "" {
		return nil
	}
	if _, encrypted := client.TLSConnectionState(); !encrypted {
		return errors.New("the server offers no STARTTLS, and a password is sent only over TLS")
	}
	if _, mechanisms := client.Extension("AUTH"); !slices.Contains(strings.Fields(mechanisms), "PLAIN") {
		// Exchange offers LOGIN but not PLAIN.
		return client.Auth(smtpurl.LoginAuth(s.user, s.password, s.tls.ServerName))
	}
	return client.Auth(smtp.PlainAuth("", s.user, s.password, s.tls.ServerName))
}

func submit(client *smtp.Client, from, to string, email []byte) error {
	if err := client.Mail(from); err != nil {
		return fmt.Errorf("name the sender: %w", err)
	}
	if err := client.Rcpt(to); err != nil {
		return permanentIfCode(fmt.Errorf("name the recipient %q: %w", to, err), 501, 550, 551, 553)
	}
	data, err := client.Data()
	if err == nil {
		_, err = data.Write(email)
	}
	if err == nil {
		err = data.Close()
	}
	if err != nil {
		return permanentIfCode(fmt.Errorf("send the message: %w", err), 550, 552, 554)
	}
	return nil
}

// permanentIfCode wraps err in a permanentError if it is an SMTP reply with one of these codes.
func permanentIfCode(err error, codes ...int) error {
	if reply := (*textproto.Error)(nil); errors.As(err, &reply) && slices.Contains(codes, reply.Code) {
		return permanentError{err}
	}
	return err
}
