package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/nicholas-fedor/shoutrrr/pkg/services/specialized/generic"
	"golang.org/x/net/http/httpguts"

	"skeg.dev/skeg/internal/sanitize"
)

// genericHook makes the request that shoutrrr's generic service would.
type genericHook struct {
	config *generic.Config
	header http.Header
	extra  map[string]string // Further fields of the JSON.
}

func genericReceiver(u *url.URL) (r receiver, err error) {
	// The service is used only to parse the URL. Storing it in an interface would make the linker keep its Send
	// method, which uses text/template (see shoutrrrServices).
	var service generic.Service
	if u.Scheme != generic.Scheme {
		if u, err = service.GetServiceURLFromCustom(u); err != nil {
			return r, err
		}
	}
	if err := service.Initialize(u, discardLogger()); err != nil {
		return r, err
	}
	h := genericHook{config: service.Config, extra: map[string]string{}}
	contentType := h.config.ContentType
	switch strings.ToLower(h.config.Template) {
	case "":
		contentType = "text/plain"
	case "json":
	default:
		return r, urlError("names a template other than json, the only one there is")
	}
	h.header = http.Header{"Content-Type": {contentType}, "Accept": {contentType}}
	// The library exposes the headers and extra fields only through GetURL, which also normalizes the headers' names.
	for key, values := range h.config.GetURL().Query() {
		switch {
		case len(key) < 2:
		case key[0] == generic.HeaderPrefixChar:
			h.header.Set(key[1:], strings.TrimSpace(values[0])) // An encoded token often ends in a newline.
		case key[0] == generic.ExtraPrefixChar:
			h.extra[key[1:]] = values[0]
		}
	}
	return receiver{send: h.send}, h.check()
}

// check rejects at startup a method or header that net/http would reject on every send.
func (h genericHook) check() error {
	if method := h.config.RequestMethod; method != "" && !httpguts.ValidHeaderFieldName(method) {
		return urlError("names no HTTP method")
	}
	for name, values := range h.header {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(values[0]) {
			return urlError("has a header with a character that HTTP does not allow")
		}
	}
	return nil
}

func (h genericHook) send(ctx context.Context, n Notice, from origin, _ string) error {
	title := sanitize.Cut(neutralizeMarkup(compose(n, from).title), subjectLimit)
	body, err := h.body(title, shoutrrrText(n, from, shoutrrrTextLimit))
	if err != nil {
		return permanentError{fmt.Errorf("encode the notice: %w", err)}
	}
	request, err := http.NewRequestWithContext(ctx, h.config.RequestMethod, h.config.WebhookURL().String(), bytes.NewReader(body))
	if err != nil {
		return sanitize.WithoutURL(err)
	}
	request.Header = h.header.Clone()
	request.Header.Set("Idempotency-Key", n.ID)
	// Like shoutrrr, this follows any redirect and treats a 3xx as success, because some webhooks respond with one.
	_, err = roundTrip(http.DefaultClient, request, http.StatusBadRequest)
	return err
}

func (h genericHook) body(title, text string) ([]byte, error) {
	if h.config.Template == "" {
		return []byte(text), nil
	}
	fields := map[string]string{h.config.TitleKey: title}
	fields[h.config.MessageKey] = text
	maps.Copy(fields, h.extra)
	return json.Marshal(fields)
}
