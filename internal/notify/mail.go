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
	if tidy(c.to+c.server) == "" {
		return nil, nil
	}
	m, err := newMailer(c)
	if err != nil {
		return nil, err
	}
	return []receiver{m.receiver()}, nil
}

func newMailer(c *mailNotifier) (*mailer, error) {
	host, port := strings.Trim(tidy(c.server), "[]"), cmp.Or(tidy(c.port), defaultSMTPPort)
	if !plainHost.MatchString(host) || strings.Count(host, ":") == 1 {
		return nil, settingError("mail-smtp-server", "must be a host name, with no scheme or port")
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return nil, settingError("mail-smtp-port", "must be a number from 1 to 65535")
	}
	from, err := mail.ParseAddress(tidy(c.from))
	if err != nil {
		return nil, settingError("mail-from", "must be one mail address")
	}
	to, err := mail.ParseAddressList(tidy(c.to))
	if err != nil || len(to) == 0 {
		return nil, settingError("mail-to", "must be mail addresses, separated by commas")
	}
	user, password := tidy(c.user), strings.TrimRight(c.password, "\r\n")
	if user == "" && password != "" {
		return nil, settingError("mail-smtp-user", "must be set when there is a password")
	}
	return &mailer{from: from, to: to, server: smtpServer{
		address: net.JoinHostPort(host, port), user: user, password: password,
		tls: &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}, implicitTLS: port == smtpsPort,
	}}, nil
}

// receiver makes each recipient a channel, so that one full mailbox neither
// keeps a notice from the others nor repeats it to them.
func (m *mailer) receiver() receiver {
	r := receiver{name: "mail", timeout: mailTimeout, secrets: []string{m.server.password}}
	for _, to := range m.to {
		r.channels = append(r.channels, to.Address)
	}
	r.send = func(ctx context.Context, n Notice, from origin, recipient string) error {
		return m.server.send(ctx, m.from.Address, recipient, m.letter(n, from))
	}
	return r
}

func (m *mailer) letter(n Notice, from origin) []byte {
	content := compose(n, from)
	recipients := make([]string, len(m.to))
	for i, to := range m.to {
		recipients[i] = to.String()
	}
	letter := newLetter(n, content.title, m.from.String(), m.from.Address, strings.Join(recipients, ",\r\n "))
	writeText(letter, "text/plain", content.title+"\n\n"+content.text()+"\n")
	return letter.Bytes()
}

// newLetter writes every header but those of the body. From and to are spelled as headers have them.
func newLetter(n Notice, title, from, fromAddress, to string) *bytes.Buffer {
	return bytes.NewBufferString("From: " + from + "\r\n" +
		"To: " + to + "\r\n" +
		"Subject: " + subject(title) + "\r\n" +
		"Date: " + n.Time.Format(time.RFC1123Z) + "\r\n" +
		"Message-ID: " + messageID(n.ID, fromAddress) + "\r\n" +
		"Auto-Submitted: auto-generated\r\n" +
		"MIME-Version: 1.0\r\n")
}

// writeText ends the headers of a letter or of one of its parts, and adds the body.
func writeText(letter *bytes.Buffer, mediaType, text string) {
	letter.WriteString("Content-Type: " + mediaType + "; charset=utf-8\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n")
	body := quotedprintable.NewWriter(letter)
	_, _ = body.Write([]byte(text)) // A buffer takes everything.
	_ = body.Close()
}

// subject breaks what looks like an encoded word, which a mail reader would
// decode to any text at all, and folds the words that it encodes itself.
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
