package notify

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/http/httptest"
	"net/mail"
	"strings"
	"testing"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
)

// loginSession is an SMTP session that wants a login and keeps what it is sent.
type loginSession struct {
	mechanism string
	emails    chan string
	loggedIn  bool
}

func (m *loginSession) AuthMechanisms() []string { return []string{m.mechanism} }
func (*loginSession) Reset()                     {}
func (*loginSession) Logout() error              { return nil }

func (m *loginSession) Auth(mechanism string) (sasl.Server, error) {
	login := func(_, user, password string) error {
		if m.loggedIn = mechanism == m.mechanism && user == "skeg" && password == secret; !m.loggedIn {
			return smtp.ErrAuthFailed
		}
		return nil
	}
	if mechanism == sasl.Login {
		return &loginServer{login: login}, nil
	}
	return sasl.NewPlainServer(login), nil
}

func (m *loginSession) Mail(string, *smtp.MailOptions) error {
	if !m.loggedIn {
		return smtp.ErrAuthRequired
	}
	return nil
}

func (*loginSession) Rcpt(to string, _ *smtp.RcptOptions) error {
	if to != "ops@example.com" {
		return &smtp.SMTPError{Code: 550, Message: "no such user"}
	}
	return nil
}

func (m *loginSession) Data(r io.Reader) error {
	email, err := io.ReadAll(r)
	m.emails <- string(email)
	return err
}

type loginServer struct {
	login     func(identity, user, password string) error
	responses []string
}

func (s *loginServer) Next(response []byte) ([]byte, bool, error) {
	if s.responses = append(s.responses, string(response)); len(s.responses) < 3 {
		return []byte([]string{"Username:", "Password:"}[len(s.responses)-1]), false, nil
	}
	return nil, true, s.login("", s.responses[1], s.responses[2])
}

// startSMTP starts a server whose security is "starttls", "tls" or "none". It also accepts an unencrypted login, so
// that a test can detect a client that sends one.
func startSMTP(t *testing.T, security string, backend smtp.BackendFunc) (address string, certificate *x509.Certificate) {
	certified := httptest.NewTLSServer(nil) // For its loopback certificate.
	certified.Close()
	server := smtp.NewServer(backend)
	server.ErrorLog, server.AllowInsecureAuth = discardLogger(), true
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	if security != "none" {
		server.TLSConfig = &tls.Config{Certificates: certified.TLS.Certificates, MinVersion: tls.VersionTLS12}
	}
	if security == "tls" {
		listener = tls.NewListener(listener, server.TLSConfig)
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String(), certified.Certificate()
}

// newMailServer starts a server that requires a login, and returns a mailer that trusts its certificate.
func newMailServer(t *testing.T, mechanism, security string) (*mailer, chan string) {
	emails := make(chan string, 10)
	address, certificate := startSMTP(t, security, func(*smtp.Conn) (smtp.Session, error) {
		return &loginSession{mechanism: mechanism, emails: emails}, nil
	})
	host, port, _ := net.SplitHostPort(address)
	m, err := newMailer(&mailNotifier{
		server: host, port: port, user: "skeg", password: secret + "\n",
		from: "Skeg <skeg@example.com>", to: "gone@example.com, ops@example.com",
	})
	check(t, err)
	m.server.implicitTLS, m.server.tls.RootCAs = security == "tls", x509.NewCertPool()
	m.server.tls.RootCAs.AddCert(certificate)
	return m, emails
}

func readEmail(t *testing.T, emails chan string) (header mail.Header, subject, body string) {
	t.Helper()
	if len(emails) != 1 {
		t.Fatalf("%d letters, want one", len(emails))
	}
	email, err := mail.ReadMessage(strings.NewReader(<-emails))
	check(t, err)
	subject, err = new(mime.WordDecoder).DecodeHeader(email.Header.Get("Subject"))
	check(t, err)
	text, err := io.ReadAll(quotedprintable.NewReader(email.Body))
	check(t, err)
	return email.Header, subject, string(text)
}

func TestMailArrivesThoughOneRecipientIsGone(t *testing.T) {
	for _, c := range [][2]string{{sasl.Plain, "starttls"}, {sasl.Login, "starttls"}, {sasl.Plain, "tls"}} {
		m, emails := newMailServer(t, c[0], c[1])
		sendAndWait(t, []receiver{m.receiver()}, successNotice())
		header, subject, body := readEmail(t, emails)
		equal(t, []string{subject, header.Get("Message-ID")}, []string{
			"Updated: shop/web on prod", "<web-4f2a/Succeeded@example.com>",
		})
		contains(t, body, "app: 1.4.0 → 1.5.0\r\nDeployment, 3/3 pods ready, took 42s\r\n")
	}
}

func TestNoticeTextCannotInjectAMailHeader(t *testing.T) {
	m, emails := newMailServer(t, sasl.Plain, "starttls")
	n := hostileNotice(30)
	n.ID, n.Headline, n.LogTail = "a>\r\nBcc: x@evil.example", "é =?utf-8?q?=0D=0A?=\r\n"+n.Headline, "\r\n.\r\nQUIT\r\nthe end"
	sendAndWait(t, []receiver{m.receiver()}, n)
	header, subject, body := readEmail(t, emails)
	equal(t, []int{
		len(header), len(header["Bcc"]), strings.Count(subject, "\n"), strings.Count(header.Get("Message-ID"), "@"),
	}, []int{9, 0, 0, 1})
	contains(t, body, "the end")
}

func TestMailIsRetriedAfterAnUnsafeOrFailedLogin(t *testing.T) {
	unencrypted, _ := newMailServer(t, sasl.Plain, "none")
	untrusted, _ := newMailServer(t, sasl.Plain, "starttls")
	untrusted.server.tls.RootCAs = x509.NewCertPool()
	mistyped, _ := newMailServer(t, sasl.Plain, "starttls")
	mistyped.server.password = "wrong"
	for want, m := range map[string]*mailer{"only over TLS": unencrypted, "unknown authority": untrusted, "535": mistyped} {
		err := sendOnce(t, []receiver{m.receiver()}, "ops@example.com")
		if err == nil || !strings.Contains(err.Error(), want) || errors.As(err, &permanentError{}) {
			t.Errorf("%v, want %q and another try", err, want)
		}
	}
}
