package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/matrix"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"
	"github.com/spf13/pflag"
)

const (
	// Shoutrrr cannot cancel a call, so this limits how many calls to one service can be outstanding.
	maxHungCalls = 8

	shoutrrrTextLimit = 2000 // The limit of WeCom and Discord. Telegram and ntfy allow more.
	pushoverTextLimit = 1024
)

var (
	statusLine   = regexp.MustCompile(`\b([45]\d\d) ([A-Z][A-Za-z ]+)`)
	errCustomURL = errors.New("the service does not take this URL after a plus sign")
)

// shoutrrrService is one of SHOUTRRR_URLS that the library itself sends to.
type shoutrrrService struct {
	scheme string
	url    url.URL
	create func() types.Service
	calls  chan struct{}      // One token per running call.
	idle   chan types.Service // Kept between calls, so that Matrix logs in once.
}

type shoutrrrNotifier struct {
	urls    string
	timeout time.Duration
}

func (c *shoutrrrNotifier) flags(fs *pflag.FlagSet) {
	fs.StringVar(&c.urls, "shoutrrr-urls", "", "shoutrrr service URLs, separated by white space")
	fs.DurationVar(&c.timeout, "shoutrrr-timeout", sendTimeout, "time allowed for one delivery through shoutrrr")
}

func (c *shoutrrrNotifier) receivers() ([]receiver, error) {
	if c.timeout < 0 {
		return nil, settingError("shoutrrr-timeout", "must not be negative")
	}
	var all []receiver
	// Receivers are numbered per service, so that adding another service does not rename any.
	count := map[string]int{}
	for i, address := range strings.Fields(trimLine(c.urls)) {
		scheme, r, err := shoutrrrReceiver(address)
		if err != nil {
			r = receiver{unusable: settingError("shoutrrr-urls", fmt.Sprintf("has a URL, number %d, that %v", i+1, err))}
		}
		scheme = cmp.Or(scheme, "unknown")
		count[scheme]++ // An unusable URL is counted too, so that fixing it does not rename the others.
		_, secret, _ := strings.Cut(address, ":")
		r.name, r.secrets, r.timeout = fmt.Sprintf("shoutrrr-%s-%d", scheme, count[scheme]), []string{secret}, c.timeout
		all = append(all, r)
	}
	return all, nil
}

// urlError says what is wrong with a URL without including any part of it, since it may hold a secret.
type urlError string

func (f urlError) Error() string { return string(f) }

// shoutrrrReceiver returns the receiver for a URL. It discards the library's errors, because they include the URL. The
// returned scheme is empty unless it is a known service, since anything else may be part of a secret.
func shoutrrrReceiver(address string) (scheme string, r receiver, err error) {
	u, err := url.Parse(address)
	if err != nil {
		return "", r, errors.New("cannot be parsed; percent-encode the special characters in a password")
	}
	scheme, _, _ = strings.Cut(u.Scheme, "+")
	services := shoutrrrServices()
	open, known := services[scheme]
	if !known {
		return "", r, fmt.Errorf("names none of these services: %s", strings.Join(slices.Sorted(maps.Keys(services)), ", "))
	}
	err = recoverPanic(func() (err error) {
		r, err = open(u)
		return err
	})
	if _, isURLError := errors.AsType[urlError](err); err != nil && !isURLError {
		err = fmt.Errorf("is not in shoutrrr's form for %s", scheme)
	}
	return scheme, r, err
}

// libraryReceiver sends through the library's service of type S.
func libraryReceiver[S any, P interface {
	*S
	types.Service
}](u *url.URL) (receiver, error) {
	s := &shoutrrrService{
		url: *u, create: func() types.Service { return P(new(S)) },
		calls: make(chan struct{}, maxHungCalls), idle: make(chan types.Service, 1),
	}
	s.scheme, _, _ = strings.Cut(u.Scheme, "+")
	// Only parse the URL. Initializing the service would log in, and the server may be down at the moment.
	if s.scheme == matrix.Scheme {
		return receiver{send: s.send}, new(matrix.Config).SetURL(u)
	}
	return receiver{send: s.send}, s.withService(func(types.Service) error { return nil })
}

func (s *shoutrrrService) send(ctx context.Context, n Notice, from origin, _ string) error {
	select {
	case s.calls <- struct{}{}:
	default:
		return errors.New("earlier calls are still waiting for an answer")
	}
	limit := shoutrrrTextLimit
	if s.scheme == "pushover" {
		limit = pushoverTextLimit
	}
	text := shoutrrrText(n, from, limit)
	result := make(chan error, 1)
	go func() {
		defer func() { <-s.calls }()
		result <- s.withService(func(service types.Service) error { return service.Send(text, &types.Params{}) })
	}()
	select {
	case err := <-result:
		return classifyByText(err)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// withService runs call with a service that no other call is using, because services are not safe for concurrent use.
func (s *shoutrrrService) withService(call func(types.Service) error) error {
	return recoverPanic(func() (err error) {
		var service types.Service
		select {
		case service = <-s.idle:
		default:
			if service, err = s.setUp(); err != nil {
				return err
			}
		}
		// The MQTT service's connection closes permanently ten seconds after its first use, so that service cannot be
		// reused.
		if connection, ok := service.(io.Closer); ok {
			defer func() { _ = connection.Close() }()
			return call(service)
		}
		if err := call(service); err != nil {
			return err
		}
		select {
		case s.idle <- service:
		default:
		}
		return nil
	})
}

// setUp creates and initializes a service as the library's router does. Like the router, it discards the underlying
// errors, which may include the URL.
func (s *shoutrrrService) setUp() (types.Service, error) {
	service, u := s.create(), new(s.url) // A copy, which the service may change.
	if u.Scheme != s.scheme {
		custom, ok := service.(types.CustomURLService)
		if !ok {
			return nil, errCustomURL
		}
		var err error
		if u, err = custom.GetServiceURLFromCustom(u); err != nil {
			return nil, errCustomURL
		}
	}
	if service.Initialize(u, discardLogger()) != nil {
		return nil, fmt.Errorf("set up the %s service: its URL or its login failed", s.scheme)
	}
	return service, nil
}

// initialize returns the library's service of type S, set up for u. Its error quotes nothing of u.
func initialize[S any, P interface {
	*S
	types.Service
}](u *url.URL) (P, error) {
	if strings.Contains(u.Scheme, "+") {
		return nil, errCustomURL
	}
	service := P(new(S))
	if service.Initialize(new(*u), discardLogger()) != nil {
		return nil, fmt.Errorf("set up the %s service", u.Scheme)
	}
	return service, nil
}

// queryValue reads an option as the library does, which ignores the case of its key.
func queryValue(u *url.URL, key string) string {
	for given, values := range u.Query() {
		if strings.EqualFold(given, key) {
			return values[0]
		}
	}
	return ""
}

// discardLogger returns the logger to give to the library, which would otherwise log URLs with their secrets.
func discardLogger() *log.Logger { return log.New(io.Discard, "", 0) }

// recoverPanic turns a panic in the library into an error, so that an unusual URL or response cannot crash the daemon.
func recoverPanic(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("shoutrrr panicked: %v", cause)
		}
	}()
	return call()
}

// shoutrrrText renders a notice with its title as the first line, since many services have no title field or ignore
// it.
func shoutrrrText(n Notice, from origin, limit int) string {
	icon, _ := styleOf(n.Level)
	return compose(n, from).renderWithin(limit, func(m message) string {
		return neutralizeMarkup(icon + m.title + "\n" + m.text())
	})
}

// classifyByText classifies err by the HTTP status in its text, because shoutrrr does not expose the response in any
// other way.
func classifyByText(err error) error {
	if err == nil {
		return nil
	}
	if match := statusLine.FindStringSubmatch(err.Error()); match != nil {
		if code, _ := strconv.Atoi(match[1]); strings.HasPrefix(match[2], http.StatusText(code)) {
			return classify(err, code, nil)
		}
	}
	return err
}
