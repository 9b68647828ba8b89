package git

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"skeg.dev/skeg/internal/netguard"
)

const maxURLLength = 2048

var (
	errURLSyntax   = errors.New("a Git URL must look like https://host/path, ssh://user@host/path or user@host:path")
	errURLPassword = errors.New("a Git URL must not hold a password: put it in a Secret")
)

// URL is the checked address of a repository. It holds no secret.
type URL struct {
	scheme   string
	user     string // Only SSH has one.
	hostname string
	port     string // It is empty for the scheme's default.
	path     string // It lacks a leading slash only in the scp-like form, where it is relative to the user's home.
}

// ParseURL parses an https://, ssh:// or scp-like URL, or an http:// one for this machine.
// Its errors do not quote the text, which may hold a secret.
func ParseURL(text string) (URL, error) {
	text = strings.TrimSpace(text)
	if len(text) > maxURLLength {
		return URL{}, fmt.Errorf("a Git URL must not be longer than %d bytes", maxURLLength)
	}
	parse := parseSCP
	if strings.Contains(text, "://") {
		parse = parseStandard
	}
	u, err := parse(text)
	if err != nil {
		return URL{}, err
	}
	u.hostname = strings.ToLower(u.hostname)
	u.path = strings.TrimRight(u.path, "/")
	if u.IsSSH() && u.user == "" {
		u.user = "git"
	}
	if err := u.check(); err != nil {
		return URL{}, err
	}
	return u, nil
}

func parseStandard(text string) (URL, error) {
	parsed, err := url.Parse(text)
	if err != nil {
		return URL{}, errURLSyntax
	}
	if _, ok := parsed.User.Password(); ok {
		return URL{}, errURLPassword
	}
	if defaultPort(parsed.Scheme) == "" || strings.ContainsAny(text, "?#") {
		return URL{}, errURLSyntax
	}
	u := URL{scheme: parsed.Scheme, hostname: parsed.Hostname(), path: parsed.Path}
	if parsed.Port() != defaultPort(u.scheme) {
		u.port = parsed.Port()
	}
	// Over HTTP the user name is dropped, because people put tokens in its place.
	if u.IsSSH() {
		u.user = parsed.User.Username()
	}
	return u, nil
}

func parseSCP(text string) (URL, error) {
	u := URL{scheme: "ssh"}
	if user, rest, ok := strings.Cut(text, "@"); ok {
		if strings.Contains(user, ":") {
			return URL{}, errURLPassword
		}
		u.user, text = user, rest
	}
	separator := ":"
	if rest, ok := strings.CutPrefix(text, "["); ok {
		text, separator = rest, "]:"
	}
	u.hostname, u.path, _ = strings.Cut(text, separator)
	// Git reads these as a remote helper, a Windows drive and a mistyped scheme.
	if strings.HasPrefix(u.path, ":") || len(u.hostname) < 2 || u.hostname == "file" || defaultPort(u.hostname) != "" {
		return URL{}, errURLSyntax
	}
	return u, nil
}

func (u URL) check() error {
	if !isPlainName(u.hostname) && net.ParseIP(u.hostname) == nil {
		return errURLSyntax
	}
	if u.IsSSH() && !isPlainName(strings.ReplaceAll(u.user, "@", ".")) {
		return errURLSyntax
	}
	if port, err := strconv.ParseUint(u.port, 10, 16); u.port != "" && (err != nil || port == 0) {
		return errURLSyntax
	}
	// The server's Git would read a path that starts with a dash as an option.
	if u.Path() == "" || u.path[0] == '-' || slices.Contains(strings.Split(u.path, "/"), "..") {
		return errURLSyntax
	}
	if strings.ContainsFunc(u.path, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return errURLSyntax
	}
	if u.IsSSH() {
		return netguard.RefuseMetadata(u.hostname)
	}
	return checkHTTP(&url.URL{Scheme: u.scheme, Host: u.Host()})
}

func isPlainName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	return name != "" && name[0] != '-' && strings.Trim(name, allowed) == ""
}

func defaultPort(scheme string) string {
	switch scheme {
	case "https":
		return "443"
	case "http":
		return "80"
	case "ssh":
		return "22"
	}
	return ""
}

// String returns the URL in a form that ParseURL reads back to an equal value.
func (u URL) String() string {
	if u == (URL{}) {
		return ""
	}
	if !strings.HasPrefix(u.path, "/") {
		return u.user + "@" + u.Host() + ":" + u.path
	}
	standard := url.URL{Scheme: u.scheme, Host: u.Host(), Path: u.path}
	if u.IsSSH() {
		standard.User = url.User(u.user)
	}
	return standard.String()
}

// Scheme returns "https", "http" or "ssh".
func (u URL) Scheme() string { return u.scheme }

// IsSSH reports whether the repository is reached over SSH.
func (u URL) IsSSH() bool { return u.scheme == "ssh" }

// Hostname returns the host's name or IP address, in lower case.
func (u URL) Hostname() string { return u.hostname }

// Host returns the host, with its port unless that is the scheme's default.
func (u URL) Host() string {
	return strings.TrimSuffix(net.JoinHostPort(u.hostname, u.port), ":")
}

// Path returns the repository's name on its host, such as "owner/repo", without ".git".
func (u URL) Path() string {
	return strings.Trim(strings.TrimSuffix(u.path, ".git"), "/")
}

// Key is the same for the HTTPS and SSH spellings of one repository, with or without ".git".
// A port other than the default is part of it, as another port may be another server.
func (u URL) Key() string { return u.Host() + "/" + u.Path() }
