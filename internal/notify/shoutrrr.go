package notify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nicholas-fedor/shoutrrr/pkg/router"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"
	"github.com/spf13/pflag"

	"skeg.dev/skeg/internal/plain"
)

const (
	// Shoutrrr cannot cancel a call, so only this many may be left hanging.
	maxHungCalls = 8

	shoutrrrTextLimit = 2000 // WeCom's and Discord's; Telegram and ntfy take more.
	pushoverTextLimit = 1024
)

var statusLine = regexp.MustCompile(`\b([45]\d\d) ([A-Z][A-Za-z ]+)`)

// shoutrrrService is one of SHOUTRRR_URLS.
type shoutrrrService struct {
	scheme, url string
	calls       chan struct{}      // One token per running call.
	idle        chan types.Service // Kept between calls, so that Matrix logs in once.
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
		s, err := newShoutrrrService(address)
		if err != nil {
			return nil, settingError("shoutrrr-urls", fmt.Sprintf("has a URL, number %d, that %v", i+1, err))
		}
		count[s.scheme]++
		_, secret, _ := strings.Cut(address, ":")
		all = append(all, receiver{
			name: fmt.Sprintf("shoutrrr-%s-%d", s.scheme, count[s.scheme]),
			send: s.send, secrets: []string{secret}, timeout: c.timeout,
		})
	}
	return all, nil
}

// newShoutrrrService drops the library's errors, which quote the URL.
func newShoutrrrService(address string) (*shoutrrrService, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("cannot be parsed; percent-encode the signs in a password")
	}
	scheme, _, _ := strings.Cut(u.Scheme, "+")
	if known := new(router.ServiceRouter).ListServices(); !slices.Contains(known, scheme) {
		slices.Sort(known)
		return nil, fmt.Errorf("names none of these services: %s", strings.Join(known, ", "))
	}
	s := &shoutrrrService{scheme: scheme, url: address, calls: make(chan struct{}, maxHungCalls), idle: make(chan types.Service, 1)}
	if scheme == "matrix" { // Locating it logs in, and a server that is down must not stop the daemon.
		return s, nil
	}
	if s.use(func(types.Service) error { return nil }) != nil {
		return nil, fmt.Errorf("is not in shoutrrr's form for %s", scheme)
	}
	return s, nil
}

func (s *shoutrrrService) send(ctx context.Context, n Notice, from origin, _ string) error {
	select {
	case s.calls <- struct{}{}:
	default:
		return errors.New("earlier calls are still waiting for an answer")
	}
	text, params := s.render(n, from)
	result := make(chan error, 1)
	go func() {
		defer func() { <-s.calls }()
		result <- s.use(func(service types.Service) error { return service.Send(text, &params) })
	}()
	select {
	case err := <-result:
		return classifyByText(err)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// use gives call a service of its own: they are not safe for concurrent use.
func (s *shoutrrrService) use(call func(types.Service) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // One odd URL or answer must not end every rollout.
			err = fmt.Errorf("shoutrrr panicked: %v", cause)
		}
	}()
	var service types.Service
	select {
	case service = <-s.idle:
	default:
		routes, err := router.New(log.New(io.Discard, "", 0)) // It would log URLs.
		if err != nil {
			return err
		}
		if service, err = routes.Locate(s.url); err != nil {
			return err
		}
	}
	if err := call(service); err != nil {
		return err
	}
	select {
	case s.idle <- service:
	default:
	}
	return nil
}

// render puts the title in the text, since many services have no title or
// drop it. Mail and generic webhooks get it as a field too.
func (s *shoutrrrService) render(n Notice, from origin) (string, types.Params) {
	m, params, limit := compose(n, from), types.Params{}, shoutrrrTextLimit
	switch s.scheme {
	case "pushover":
		limit = pushoverTextLimit
	case "smtp":
		params.SetTitle(subject(m.title))
	case "generic":
		params.SetTitle(plain.Cut(defuse(m.title), subjectLimit))
	}
	sign, _ := n.Level.look()
	return m.fit(limit, func(m message) string { return defuse(sign + m.title + "\n" + m.text()) }), params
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
