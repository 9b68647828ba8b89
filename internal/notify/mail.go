package notify

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"skeg.dev/skeg/internal/sanitize"
)

const (
	defaultSMTPPort = "25"
	smtpsPort       = "465"
	mailTimeout     = 30 * time.Second // Some servers delay their greeting on purpose.
	subjectLimit    = 250
)

var dotAtom = regexp.MustCompile(`^[\w/+=-]+(\.[\w/+=-]+)*$`)

type mailer struct {
	server smtpServer
	from   *mail.Address
	to     []*mail.Address
}

type mailNotifier struct{ to, from, server, port, user, password string }

func (c *mailNotifier) flags(fs *pflag.FlagSet) {
	fs.StringVar(&c.to, "mail-to", "", "mail recipients, separated by commas")
	fs.StringVar(&c.from, "mail-from", "", "sender address of mail")
	fs.StringVar(&c.server, "mail-smtp-server", "", "host name of the SMTP server")
	fs.StringVar(&c.port, "mail-smtp-port", defaultSMTPPort, "port of the SMTP server; 465 speaks TLS from the start")
	fs.StringVar(&c.user, "mail-smtp-user", "", "user name for the SMTP server")
	fs.StringVar(&c.password, "mail-smtp-pass", "", "password for the SMTP server")
}

func (c *mailNotifier) receivers() ([]receiver, error) {
	if trimLine(c.to+c.server) == "" {
		return nil, nil
	}
	m, err := newMailer(c)
	if err != nil {
		return nil, err
	}
	return []receiver{m.receiver()}, nil
}

func newMailer(c *mailNotifier) (*mailer, error) {
	host, port := strings.Trim(trimLine(c.server), "[]"), cmp.Or(trimLine(c.port), defaultSMTPPort)
	if !plainHost.MatchString(host) || strings.Count(host, ":") == 1 {
		return nil, settingError("mail-smtp-server", "must be a host name, with no scheme or port")
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return nil, settingError("mail-smtp-port", "must be a number from 1 to 65535")
	}
	from, err := mail.ParseAddress(trimLine(c.from))
	if err != nil {
		return nil, settingError("mail-from", "must be one mail address")
	}
	to, err := mail.ParseAddressList(trimLine(c.to))
	if err != nil || len(to) == 0 {
		return nil, settingError("mail-to", "must be mail addresses, separated by commas")
	}
	user, password := trimLine(c.user), strings.TrimRight(c.password, "\r\n")
	if user == "" && password != "" {
		return nil, settingError("mail-smtp-user", "must be set when there is a password")
	}
	return &mailer{from: from, to: to, server: smtpServer{
		address: net.JoinHostPort(host, port), user: user, password: password,
		tls: &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}, implicitTLS: port == smtpsPort,
	}}, nil
}

// receiver treats each recipient as a channel, so that a full mailbox neither blocks a notice for the other recipients
// nor causes them to get it twice.
func (m *mailer) receiver() receiver {
	r := receiver{name: "mail", timeout: mailTimeout, secrets: []string{m.server.password}}
	for _, to := range m.to {
		r.channels = append(r.channels, to.Address)
	}
	r.send = func(ctx context.Context, n Notice, from origin, recipient string) error {
		return m.server.send(ctx, m.from.Address, recipient, m.email(n, from))
	}
	return r
}

func (m *mailer) email(n Notice, from origin) []byte {
	content := compose(n, from)
	recipients := make([]string, len(m.to))
	for i, to := range m.to {
		recipients[i] = to.String()
	}
	email := newEmail(n, content.title, m.from.String(), m.from.Address, strings.Join(recipients, ",\r\n "))
	writeText(email, "text/plain", content.title+"\n\n"+content.text()+"\n")
	return email.Bytes()
}

// newEmail writes all headers except those that describe the body. from and to must already be formatted as header
// values.
func newEmail(n Notice, title, from, fromAddress, to string) *bytes.Buffer {
	return bytes.NewBufferString("From: " + from + "\r\n" +
		"To: " + to + "\r\n" +
		"Subject: " + subject(title) + "\r\n" +
		"Date: " + n.Time.Format(time.RFC1123Z) + "\r\n" +
		"Message-ID: " + messageID(n.ID, fromAddress) + "\r\n" +
		"Auto-Submitted: auto-generated\r\n" +
		"MIME-Version: 1.0\r\n")
}

// writeText writes the content headers and the body of an email, or of one of its parts.
func writeText(email *bytes.Buffer, mediaType, text string) {
	email.WriteString("Content-Type: " + mediaType + "; charset=utf-8\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n")
	body := quotedprintable.NewWriter(email)
	_, _ = body.Write([]byte(text)) // Writing to a buffer cannot fail.
	_ = body.Close()
}

// subject encodes a title for the Subject header, with each encoded word on a line of its own. It first breaks up any
// "=?" in the title, which a mail client could otherwise decode to arbitrary text.
func subject(title string) string {
	title = sanitize.Cut(strings.ReplaceAll(title, "=?", "= ?"), subjectLimit)
	return strings.ReplaceAll(mime.QEncoding.Encode("utf-8", title), "?= =?", "?=\r\n =?")
}

func messageID(id, from string) string {
	if !dotAtom.MatchString(id) {
		id = fmt.Sprintf("%x", sha256.Sum256([]byte(id)))
	}
	return "<" + id + from[strings.LastIndex(from, "@"):] + ">"
}
