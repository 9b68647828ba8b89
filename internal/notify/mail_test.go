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

// mailbox is an SMTP session that wants a login and keeps what it is sent.
type mailbox struct {
	mechanism string
	letters   chan string
	loggedIn  bool
}

func (m *mailbox) AuthMechanisms() []string { return []string{m.mechanism} }
func (*mailbox) Reset()                     {}
func (*mailbox) Logout() error              { return nil }

func (m *mailbox) Auth(mechanism string) (sasl.Server, error) {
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

func (m *mailbox) Mail(string, *smtp.MailOptions) error {
	if !m.loggedIn {
		return smtp.ErrAuthRequired
	}
	return nil
}

func (*mailbox) Rcpt(to string, _ *smtp.RcptOptions) error {
	if to != "ops@example.com" {
		return &smtp.SMTPError{Code: 550, Message: "no such user"}
	}
	return nil
}

func (m *mailbox) Data(r io.Reader) error {
	letter, err := io.ReadAll(r)
	m.letters <- string(letter)
	return err
}

type loginServer struct {
	login   func(identity, user, password string) error
	answers []string
}

func (s *loginServer) Next(answer []byte) ([]byte, bool, error) {
	if s.answers = append(s.answers, string(answer)); len(s.answers) < 3 {
		return []byte([]string{"Username:", "Password:"}[len(s.answers)-1]), false, nil
	}
	return nil, true, s.login("", s.answers[1], s.answers[2])
}

// startSMTP starts a server whose security is "starttls", "tls" or "none".
// It takes a login in the clear too, so that a client that sends one is found out.
func startSMTP(t *testing.T, security string, backend smtp.BackendFunc) (address string, certificate *x509.Certificate) {
	certified := httptest.NewTLSServer(nil) // For its loopback certificate.
	certified.Close()
	server := smtp.NewServer(backend)
	server.ErrorLog, server.AllowInsecureAuth = silence(), true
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

// newMailServer starts a server of mailboxes, and returns a mailer that trusts it.
func newMailServer(t *testing.T, mechanism, security string) (*mailer, chan string) {
	letters := make(chan string, 10)
	address, certificate := startSMTP(t, security, func(*smtp.Conn) (smtp.Session, error) {
		return &mailbox{mechanism: mechanism, letters: letters}, nil
	})
	host, port, _ := net.SplitHostPort(address)
	m, err := newMailer(&mailNotifier{
		server: host, port: port, user: "skeg", password: secret + "\n",
		from: "Skeg <skeg@example.com>", to: "gone@example.com, ops@example.com",
	})
	check(t, err)
	m.server.implicitTLS, m.server.tls.RootCAs = security == "tls", x509.NewCertPool()
	m.server.tls.RootCAs.AddCert(certificate)
	return m, letters
}

func readLetter(t *testing.T, letters chan string) (header mail.Header, subject, body string) {
	t.Helper()
	if len(letters) != 1 {
		t.Fatalf("%d letters, want one", len(letters))
	}
	letter, err := mail.ReadMessage(strings.NewReader(<-letters))
	check(t, err)
	subject, err = new(mime.WordDecoder).DecodeHeader(letter.Header.Get("Subject"))
	check(t, err)
	text, err := io.ReadAll(quotedprintable.NewReader(letter.Body))
	check(t, err)
	return letter.Header, subject, string(text)
}

func TestMailArrivesThoughOneRecipientIsGone(t *testing.T) {
	for _, c := range [][2]string{{sasl.Plain, "starttls"}, {sasl.Login, "starttls"}, {sasl.Plain, "tls"}} {
		m, letters := newMailServer(t, c[0], c[1])
		settle(t, []receiver{m.receiver()}, success())
		header, subject, body := readLetter(t, letters)
		equal(t, []string{subject, header.Get("Message-ID")}, []string{"Updated: shop/web on prod", "<web-4f2a/Succeeded@example.com>"})
		contains(t, body, "app: 1.4.0 → 1.5.0\r\nDeployment, 3/3 pods ready, took 42s\r\n")
	}
}

func TestTextAddsNoMailHeader(t *testing.T) {
	m, letters := newMailServer(t, sasl.Plain, "starttls")
	n := hostile(30)
	n.ID, n.Headline, n.LogTail = "a>\r\nBcc: x@evil.example", "é =?utf-8?q?=0D=0A?=\r\n"+n.Headline, "\r\n.\r\nQUIT\r\nthe end"
	settle(t, []receiver{m.receiver()}, n)
	header, subject, body := readLetter(t, letters)
	equal(t, []int{len(header), len(header["Bcc"]), strings.Count(subject, "\n"), strings.Count(header.Get("Message-ID"), "@")}, []int{9, 0, 0, 1})
	contains(t, body, "the end")
}

func TestMailWaitsForASafeAndSuccessfulLogin(t *testing.T) {
	unencrypted, _ := newMailServer(t, sasl.Plain, "none")
	untrusted, _ := newMailServer(t, sasl.Plain, "starttls")
	untrusted.server.tls.RootCAs = x509.NewCertPool()
	mistyped, _ := newMailServer(t, sasl.Plain, "starttls")
	mistyped.server.password = "wrong"
	for want, m := range map[string]*mailer{"only over TLS": unencrypted, "unknown authority": untrusted, "535": mistyped} {
		err := try(t, []receiver{m.receiver()}, "ops@example.com")
		if err == nil || !strings.Contains(err.Error(), want) || errors.As(err, &refusal{}) {
			t.Errorf("%v, want %q and another try", err, want)
		}
	}
}
