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
	// Shoutrrr cannot cancel a call, so only this many may be left hanging.
	maxHungCalls = 8

	shoutrrrTextLimit = 2000 // WeCom's and Discord's; Telegram and ntfy take more.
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
	count := map[string]int{} // By service, so that adding another renames none.
	for i, address := range strings.Fields(tidy(c.urls)) {
		scheme, r, err := shoutrrrReceiver(address)
		if err != nil {
			r = receiver{unusable: settingError("shoutrrr-urls", fmt.Sprintf("has a URL, number %d, that %v", i+1, err))}
		}
		scheme = cmp.Or(scheme, "unknown")
		count[scheme]++ // An unusable URL counts too, so that mending it renames no other.
		_, secret, _ := strings.Cut(address, ":")
		r.name, r.secrets, r.timeout = fmt.Sprintf("shoutrrr-%s-%d", scheme, count[scheme]), []string{secret}, c.timeout
		all = append(all, r)
	}
	return all, nil
}

// urlFault says what is wrong with a URL, and quotes nothing of it.
type urlFault string

func (f urlFault) Error() string { return string(f) }

// shoutrrrReceiver drops the library's errors, which quote the URL. The scheme
// is empty unless it names a service, since anything else may be a secret.
func shoutrrrReceiver(address string) (scheme string, r receiver, err error) {
	u, err := url.Parse(address)
	if err != nil {
		return "", r, errors.New("cannot be parsed; percent-encode the signs in a password")
	}
	scheme, _, _ = strings.Cut(u.Scheme, "+")
	services := shoutrrrServices()
	open, known := services[scheme]
	if !known {
		return "", r, fmt.Errorf("names none of these services: %s", strings.Join(slices.Sorted(maps.Keys(services)), ", "))
	}
	err = recovering(func() (err error) {
		r, err = open(u)
		return err
	})
	if _, ours := errors.AsType[urlFault](err); err != nil && !ours {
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
	if s.scheme == matrix.Scheme { // Setting it up would log in, and the server may be down for a while.
		return receiver{send: s.send}, new(matrix.Config).SetURL(u)
	}
	return receiver{send: s.send}, s.use(func(types.Service) error { return nil })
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
		result <- s.use(func(service types.Service) error { return service.Send(text, &types.Params{}) })
	}()
	select {
	case err := <-result:
		return classifyByText(err)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// use gives call a service of its own: they are not safe for concurrent use.
func (s *shoutrrrService) use(call func(types.Service) error) error {
	return recovering(func() (err error) {
		var service types.Service
		select {
		case service = <-s.idle:
		default:
			if service, err = s.setUp(); err != nil {
				return err
			}
		}
		// MQTT's connection ends for good ten seconds after its first use, so that service cannot be kept.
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

// setUp does what the library's router would. It too keeps the causes, which may quote the URL, to itself.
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
	if service.Initialize(u, silence()) != nil {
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
	if service.Initialize(new(*u), silence()) != nil {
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

// silence is the log for the library, which would write URLs to it.
func silence() *log.Logger { return log.New(io.Discard, "", 0) }

// recovering keeps one odd URL or answer from ending every rollout.
func recovering(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("shoutrrr panicked: %v", cause)
		}
	}()
	return call()
}

// shoutrrrText has the title in it, since many services have no title or drop it.
func shoutrrrText(n Notice, from origin, limit int) string {
	sign, _ := n.Level.look()
	return compose(n, from).fit(limit, func(m message) string { return defuse(sign + m.title + "\n" + m.text()) })
}

// classifyByText finds an HTTP status in err, which is all that shoutrrr
// passes on of an answer.
func classifyByText(err error) error {
	if err == nil {
		return nil
	}
	if match := statusLine.FindStringSubmatch(err.Error()); match != nil {
		if code, _ := strconv.Atoi(match[1]); strings.HasPrefix(match[2], http.StatusText(code)) {
			return classify(err, code, "")
		}
	}
	return err
}
