package notify

import (
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"

	"skeg.dev/skeg/internal/sanitize"
)

// handover is what a server knows of one letter.
type handover struct {
	Hello, Login, From, To, Letter string
	Encrypted                      bool
}

// witness is an SMTP session that takes any login and reports each letter.
type witness struct {
	conn *smtp.Conn
	seen handover
	all  chan handover
}

func (*witness) AuthMechanisms() []string { return []string{"PLAIN", "LOGIN", "CRAM-MD5", "XOAUTH2"} }
func (*witness) Reset()                   {}
func (*witness) Logout() error            { return nil }

func (w *witness) Auth(mechanism string) (sasl.Server, error) {
	w.seen.Login = mechanism
	return w, nil
}

func (w *witness) Next(answer []byte) ([]byte, bool, error) {
	if len(answer) == 0 {
		return []byte("<challenge@example.com>"), false, nil
	}
	w.seen.Login += " " + string(answer)
	return nil, true, nil
}

func (w *witness) Mail(from string, _ *smtp.MailOptions) error {
	w.seen.From = from
	return nil
}

func (w *witness) Rcpt(to string, _ *smtp.RcptOptions) error {
	if w.seen.To = to; to == "gone@example.com" {
		return &smtp.SMTPError{Code: 550, Message: "no such user"}
	}
	return nil
}

func (w *witness) Data(r io.Reader) error {
	letter, err := io.ReadAll(r)
	_, w.seen.Encrypted = w.conn.TLSConnectionState()
	w.seen.Hello, w.seen.Letter = w.conn.Hostname(), string(letter)
	w.all <- w.seen
	return err
}

func newWitness(t *testing.T, security string, all chan handover) (address string) {
	address, _ = startSMTP(t, security, func(conn *smtp.Conn) (smtp.Session, error) {
		return &witness{conn: conn, all: all}, nil
	})
	return address
}

// asRead replaces each letter with what a mail reader would show of it.
func asRead(t *testing.T, all []handover) []handover {
	for i := range all {
		letter, err := mail.ReadMessage(strings.NewReader(all[i].Letter))
		check(t, err)
		_, err = letter.Header.Date()
		check(t, err)
		var shown strings.Builder
		for _, name := range []string{"From", "To", "Subject", "MIME-Version"} {
			value, err := new(mime.WordDecoder).DecodeHeader(letter.Header.Get(name))
			check(t, err)
			fmt.Fprintf(&shown, "%s: %s\n", name, value)
		}
		all[i].Letter = shown.String() + readPart(t, letter.Header, letter.Body)
	}
	return all
}

func readPart(t *testing.T, header mail.Header, body io.Reader) string {
	mediaType, params, err := mime.ParseMediaType(header.Get("Content-Type"))
	check(t, err)
	shown := mediaType + " " + strings.ToLower(params["charset"]) + "\n"
	if params["boundary"] != "" {
		parts := multipart.NewReader(body, params["boundary"])
		for range 2 {
			part, err := parts.NextRawPart()
			check(t, err)
			shown += readPart(t, mail.Header(part.Header), part)
		}
		_, err = parts.NextRawPart()
		equal(t, fmt.Sprint(err), "EOF")
		return shown
	}
	if header.Get("Content-Transfer-Encoding") == "quoted-printable" {
		body = quotedprintable.NewReader(body)
	}
	text, err := io.ReadAll(body)
	check(t, err)
	return shown + strings.TrimSpace(string(text)) + "\n"
}

func TestMailIsThatOfShoutrrr(t *testing.T) {
	const trusting = "&skiptlsverify=yes"
	all := make(chan handover, 10)
	servers := map[string]string{"none": newWitness(t, "none", all), "starttls": newWitness(t, "starttls", all), "tls": newWitness(t, "tls", all)}
	for _, c := range []struct {
		security, user, query string
		letters               int
	}{
		{"none", "", "", 1},
		{"none", "me:p%40ss@", "", 1},
		{"none", "me:pass@", "&auth=None", 1},
		{"none", "", ",gone@example.com,dev+tag@example.com", 2},
		{"none", "", "&fromname=Skeg,+prod&subject=ignored&clienthost=skeg.example&timeout=5s", 1},
		{"none", "", "&fromname=Zo%C3%AB&clienthost=auto&usehtml=yes", 1},
		{"none", "me:pass@", "&requirestarttls=yes", 0},
		{"none", "", "&requirestarttls=yes&starttls=no", 1},
		{"none", "", "&encryption=ExplicitTLS", 1},
		{"none", "", "&encryption=ImplicitTLS" + trusting, 0},
		{"none", "", "&timeout=1ns", 0},
		{"starttls", "me:pass@", "", 0},
		{"starttls", "me:pass@", "&auth=Plain&requirestarttls=yes" + trusting, 1},
		{"starttls", "me:pass@", "&auth=CRAMMD5&encryption=ExplicitTLS" + trusting, 1},
		{"starttls", "me:pass@", "&auth=Login" + trusting, 1},
		{"starttls", "me:token@", "&auth=OAuth2&encryption=None" + trusting, 1},
		{"starttls", "me:pass@", "&usestarttls=no", 1},
		{"tls", "me:pass@", "&encryption=ImplicitTLS", 0},
		{"tls", "me:pass@", "&encryption=ImplicitTLS&requirestarttls=yes" + trusting, 1},
	} {
		address := "smtp://" + c.user + servers[c.security] + "/?from=skeg@example.com&to=ops@example.com" + c.query
		if !strings.Contains(address, "clienthost") {
			address += "&clienthost=auto" // Skeg's default, but not shoutrrr's.
		}
		for _, n := range []Notice{failure().cleaned(time.Now()), hostile(3).cleaned(time.Now())} {
			wantErr, want := viaRouter(address, n, types.Params{"title": sanitize.Cut(compose(n, origin{}).title, subjectLimit)}), drain(all)
			gotErr, got := viaSkeg(t, address, n), drain(all)
			if len(want) != c.letters || (gotErr == nil) != (wantErr == nil) {
				t.Errorf("%s: %v, and shoutrrr says %v after %d letters", address, gotErr, wantErr, len(want))
			}
			equal(t, asRead(t, got), asRead(t, want))
		}
	}
}

func TestAnSMTPURLTakesAddressesAsTheyAreTyped(t *testing.T) {
	all := make(chan handover, 10)
	n := success()

	check(t, viaSkeg(t, "smtp://"+newWitness(t, "none", all)+"/?from=skeg@example.com&to=a@example.com,%20b@example.com,", n))

	letters := drain(all)
	equal(t, []string{letters[0].To, letters[len(letters)-1].To}, []string{"a@example.com", "b@example.com"})
	contains(t, letters[0].Letter, "Message-ID: "+messageID(n.ID, "skeg@example.com"))
}

func TestAnOAuthTokenIsNotSentInTheClear(t *testing.T) {
	address := "smtp://me:token@" + newWitness(t, "none", make(chan handover, 1)) + "/?from=skeg@example.com&to=a@example.com&auth=OAuth2"

	contains(t, fmt.Sprint(viaSkeg(t, address, success())), "start TLS")
}

func TestMailGreetsWithTheHostsName(t *testing.T) {
	hostname, err := os.Hostname()
	check(t, err)
	all := make(chan handover, 1)
	address := newWitness(t, "none", all)
	for query, want := range map[string]string{
		"": hostname, "&clienthost=": hostname, "&clienthost=auto": hostname,
		"&clientHost=skeg.example": "skeg.example", "&clienthost=localhost": "localhost",
	} {
		check(t, viaSkeg(t, "smtp://"+address+"/?from=skeg@example.com&to=a@example.com"+query, success()))
		equal(t, (<-all).Hello, want)
	}

	host, port, _ := net.SplitHostPort(address)
	to := configured(t, &mailNotifier{server: host, port: port, from: "skeg@example.com", to: "a@example.com"})
	check(t, try(t, to, "a@example.com"))
	equal(t, (<-all).Hello, hostname)
}
