package notify

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"net"
	"net/mail"
	"net/smtp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	smtpurl "github.com/nicholas-fedor/shoutrrr/pkg/services/email/smtp"
)

// smtpReceiver sends the mail that shoutrrr's smtp service would. As with the
// mailer, each recipient is a channel.
func smtpReceiver(u *url.URL) (receiver, error) {
	if u.Scheme != smtpurl.Scheme {
		return receiver{}, errCustomURL
	}
	var service smtpurl.Service // It only reads the URL. In an interface it would bring its Send along.
	if err := service.Initialize(u, silence()); err != nil {
		return receiver{}, err
	}
	config := service.Config
	if err := tidyAddresses(config); err != nil {
		return receiver{}, err
	}
	server := smtpServerOf(config)
	if name := queryValue(u, "clienthost"); name != "auto" { // The library's Config has localhost if the URL has none.
		server.clientHost = name
	}
	return receiver{channels: config.ToAddresses, send: func(ctx context.Context, n Notice, from origin, recipient string) error {
		return server.send(ctx, config.FromAddress, recipient, smtpLetter(config, n, from, recipient))
	}}, nil
}

// tidyAddresses refuses what no server would take. Tried again for a day, it would hold up the other notices.
func tidyAddresses(c *smtpurl.Config) error {
	for i, to := range c.ToAddresses {
		c.ToAddresses[i] = strings.TrimSpace(to)
	}
	c.ToAddresses = slices.DeleteFunc(c.ToAddresses, func(to string) bool { return to == "" })
	c.FixEmailTags()
	invalid := func(text string) bool { _, err := mail.ParseAddress(text); return err != nil }
	if len(c.ToAddresses) == 0 || slices.ContainsFunc(c.ToAddresses, invalid) || invalid(c.FromAddress) {
		return urlFault("needs a mail address in from, and one or more in to")
	}
	return nil
}

func smtpServerOf(c *smtpurl.Config) smtpServer {
	s := smtpServer{
		address: net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))), dialTimeout: c.Timeout,
		tls:         &tls.Config{ServerName: c.Host, MinVersion: tls.VersionTLS12, InsecureSkipVerify: c.SkipTLSVerify}, //nolint:gosec // Only if the URL says skiptlsverify.
		implicitTLS: c.Encryption == smtpurl.EncImplicitTLS || c.Encryption == smtpurl.EncAuto && c.Port == smtpurl.ImplicitTLSPort,
		noStartTLS:  !c.UseStartTLS, requireStartTLS: c.RequireStartTLS,
	}
	switch c.Auth {
	case smtpurl.AuthPlain:
		s.auth = smtp.PlainAuth("", c.Username, c.Password, c.Host)
	case smtpurl.AuthLogin:
		s.auth = smtpurl.LoginAuth(c.Username, c.Password, c.Host)
	case smtpurl.AuthCRAMMD5:
		s.auth = smtp.CRAMMD5Auth(c.Username, c.Password)
	case smtpurl.AuthOAuth2:
		s.auth, s.requireStartTLS = smtpurl.OAuth2Auth(c.Username, c.Password), true // It would send the token in the clear.
	}
	return s
}

func smtpLetter(c *smtpurl.Config, n Notice, from origin, recipient string) []byte {
	sender := (&mail.Address{Name: c.FromName, Address: c.FromAddress}).String()
	letter := newLetter(n, compose(n, from).title, sender, c.FromAddress, recipient)
	text := shoutrrrText(n, from, shoutrrrTextLimit)
	if !c.UseHTML {
		writeText(letter, "text/plain", text)
		return letter.Bytes()
	}
	boundary := rand.Text()
	letter.WriteString("Content-Type: multipart/alternative; boundary=" + boundary + "\r\n\r\n--" + boundary + "\r\n")
	writeText(letter, "text/plain", text)
	letter.WriteString("\r\n--" + boundary + "\r\n")
	writeText(letter, "text/html", "<pre>"+text+"</pre>") // The text is defused: it holds no tag.
	letter.WriteString("\r\n--" + boundary + "--\r\n")
	return letter.Bytes()
}
