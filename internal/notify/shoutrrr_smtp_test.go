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

// receivedEmail is what a server received for one email.
type receivedEmail struct {
	Hello, Login, From, To, Email string
	Encrypted                     bool
}

// recordingSession is an SMTP session that accepts any login and records each email.
type recordingSession struct {
	conn *smtp.Conn
	seen receivedEmail
	all  chan receivedEmail
}

func (*recordingSession) AuthMechanisms() []string {
	return []string{"PLAIN", "LOGIN", "CRAM-MD5", "XOAUTH2"}
}
func (*recordingSession) Reset()        {}
func (*recordingSession) Logout() error { return nil }

func (w *recordingSession) Auth(mechanism string) (sasl.Server, error) {
	w.seen.Login = mechanism
	return w, nil
}

func (w *recordingSession) Next(response []byte) ([]byte, bool, error) {
	if len(response) == 0 {
		return []byte("<challenge@example.com>"), false, nil
	}
	w.seen.Login += " " + string(response)
	return nil, true, nil
}

func (w *recordingSession) Mail(from string, _ *smtp.MailOptions) error {
	w.seen.From = from
	return nil
}

func (w *recordingSession) Rcpt(to string, _ *smtp.RcptOptions) error {
	if w.seen.To = to; to == "gone@example.com" {
		return &smtp.SMTPError{Code: 550, Message: "no such user"}
	}
	return nil
}

func (w *recordingSession) Data(r io.Reader) error {
	email, err := io.ReadAll(r)
	_, w.seen.Encrypted = w.conn.TLSConnectionState()
	w.seen.Hello, w.seen.Email = w.conn.Hostname(), string(email)
	w.all <- w.seen
	return err
}

func startRecordingServer(t *testing.T, security string, all chan receivedEmail) (address string) {
	address, _ = startSMTP(t, security, func(conn *smtp.Conn) (smtp.Session, error) {
		return &recordingSession{conn: conn, all: all}, nil
	})
	return address
}

// decodeEmails replaces each raw email with the headers and text that a mail client would show.
func decodeEmails(t *testing.T, all []receivedEmail) []receivedEmail {
	for i := range all {
		email, err := mail.ReadMessage(strings.NewReader(all[i].Email))
		check(t, err)
		_, err = email.Header.Date()
		check(t, err)
		var shown strings.Builder
		for _, name := range []string{"From", "To", "Subject", "MIME-Version"} {
			value, err := new(mime.WordDecoder).DecodeHeader(email.Header.Get(name))
			check(t, err)
			fmt.Fprintf(&shown, "%s: %s\n", name, value)
		}
		all[i].Email = shown.String() + readPart(t, email.Header, email.Body)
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

func TestMailMatchesShoutrrr(t *testing.T) {
	const trusting = "&skiptlsverify=yes"
	all := make(chan receivedEmail, 10)
	servers := map[string]string{
		"none": startRecordingServer(t, "none", all), "starttls": startRecordingServer(t, "starttls", all),
		"tls": startRecordingServer(t, "tls", all),
	}
	for _, c := range []struct {
		security, user, query string
		emails                int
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
		for _, n := range []Notice{failureNotice().sanitized(time.Now()), hostileNotice(3).sanitized(time.Now())} {
			wantErr, want := viaRouter(address, n, types.Params{
				"title": sanitize.Cut(compose(n, origin{}).title, subjectLimit),
			}), drain(all)
			gotErr, got := viaSkeg(t, address, n), drain(all)
			if len(want) != c.emails || (gotErr == nil) != (wantErr == nil) {
				t.Errorf("%s: %v, and shoutrrr says %v after %d letters", address, gotErr, wantErr, len(want))
			}
			equal(t, decodeEmails(t, got), decodeEmails(t, want))
		}
	}
}

func TestAnSMTPURLTakesAddressesAsTheyAreTyped(t *testing.T) {
	all := make(chan receivedEmail, 10)
	n := successNotice()

	check(t, viaSkeg(t,
		"smtp://"+startRecordingServer(t, "none", all)+"/?from=skeg@example.com&to=a@example.com,%20b@example.com,", n))

	emails := drain(all)
	equal(t, []string{emails[0].To, emails[len(emails)-1].To}, []string{"a@example.com", "b@example.com"})
	contains(t, emails[0].Email, "Message-ID: "+messageID(n.ID, "skeg@example.com"))
}

func TestAnOAuthTokenIsNotSentInTheClear(t *testing.T) {
	server := startRecordingServer(t, "none", make(chan receivedEmail, 1))
	address := "smtp://me:token@" + server + "/?from=skeg@example.com&to=a@example.com&auth=OAuth2"

	contains(t, fmt.Sprint(viaSkeg(t, address, successNotice())), "start TLS")
}

func TestMailGreetsWithTheHostsName(t *testing.T) {
	hostname, err := os.Hostname()
	check(t, err)
	all := make(chan receivedEmail, 1)
	address := startRecordingServer(t, "none", all)
	for query, want := range map[string]string{
		"": hostname, "&clienthost=": hostname, "&clienthost=auto": hostname,
		"&clientHost=skeg.example": "skeg.example", "&clienthost=localhost": "localhost",
	} {
		check(t, viaSkeg(t, "smtp://"+address+"/?from=skeg@example.com&to=a@example.com"+query, successNotice()))
		equal(t, (<-all).Hello, want)
	}

	host, port, _ := net.SplitHostPort(address)
	to := configured(t, &mailNotifier{server: host, port: port, from: "skeg@example.com", to: "a@example.com"})
	check(t, sendOnce(t, to, "a@example.com"))
	equal(t, (<-all).Hello, hostname)
}
