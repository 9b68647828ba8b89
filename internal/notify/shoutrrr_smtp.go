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
	// The service is used only to parse the URL. Storing it in an interface would make the linker keep its Send
	// method, which uses text/template (see shoutrrrServices).
	var service smtpurl.Service
	if err := service.Initialize(u, discardLogger()); err != nil {
		return receiver{}, err
	}
	config := service.Config
	if err := normalizeAddresses(config); err != nil {
		return receiver{}, err
	}
	server := smtpServerOf(config)
	if name := queryValue(u, "clienthost"); name != "auto" { // The library's Config has localhost if the URL has none.
		server.clientHost = name
	}
	return receiver{channels: config.ToAddresses, send: func(ctx context.Context, n Notice, from origin, recipient string) error {
		return server.send(ctx, config.FromAddress, recipient, smtpEmail(config, n, from, recipient))
	}}, nil
}

// normalizeAddresses trims the addresses, and rejects any that is invalid. A notice to an invalid address would
// otherwise be retried for a day and delay the other notices.
func normalizeAddresses(c *smtpurl.Config) error {
	for i, to := range c.ToAddresses {
		c.ToAddresses[i] = strings.TrimSpace(to)
	}
	c.ToAddresses = slices.DeleteFunc(c.ToAddresses, func(to string) bool { return to == "" })
	c.FixEmailTags()
	invalid := func(text string) bool { _, err := mail.ParseAddress(text); return err != nil }
	if len(c.ToAddresses) == 0 || slices.ContainsFunc(c.ToAddresses, invalid) || invalid(c.FromAddress) {
		return urlError("needs a mail address in from, and one or more in to")
	}
	return nil
}

func smtpServerOf(c *smtpurl.Config) smtpServer {
	autoImplicitTLS := c.Encryption == smtpurl.EncAuto && c.Port == smtpurl.ImplicitTLSPort
	s := smtpServer{
		address: net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))), dialTimeout: c.Timeout,
		tls: &tls.Config{
			ServerName: c.Host, MinVersion: tls.VersionTLS12,
			InsecureSkipVerify: c.SkipTLSVerify, //nolint:gosec // Only if the URL says skiptlsverify.
		},
		implicitTLS: c.Encryption == smtpurl.EncImplicitTLS || autoImplicitTLS,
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
		// Without STARTTLS the token would be sent unencrypted.
		s.auth, s.requireStartTLS = smtpurl.OAuth2Auth(c.Username, c.Password), true
	}
	return s
}

func smtpEmail(c *smtpurl.Config, n Notice, from origin, recipient string) []byte {
	sender := (&mail.Address{Name: c.FromName, Address: c.FromAddress}).String()
	email := newEmail(n, compose(n, from).title, sender, c.FromAddress, recipient)
	text := shoutrrrText(n, from, shoutrrrTextLimit)
	if !c.UseHTML {
		writeText(email, "text/plain", text)
		return email.Bytes()
	}
	boundary := rand.Text()
	email.WriteString("Content-Type: multipart/alternative; boundary=" + boundary + "\r\n\r\n--" + boundary + "\r\n")
	writeText(email, "text/plain", text)
	email.WriteString("\r\n--" + boundary + "\r\n")
	// The text needs no escaping, because neutralizeMarkup has replaced every "<".
	writeText(email, "text/html", "<pre>"+text+"</pre>")
	email.WriteString("\r\n--" + boundary + "--\r\n")
	return email.Bytes()
}
