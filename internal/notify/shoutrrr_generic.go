package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"

	"github.com/nicholas-fedor/shoutrrr/pkg/services/specialized/generic"

	"skeg.dev/skeg/internal/plain"
)

var errUnknownTemplate = errors.New("names a template other than json, the only one there is")

// genericHook makes the request that shoutrrr's generic service would.
type genericHook struct {
	config *generic.Config
	header http.Header
	extra  map[string]string // Further fields of the JSON.
}

func genericReceiver(u *url.URL) (r receiver, err error) {
	var service generic.Service // It only reads the URL. In an interface it would bring its Send along.
	if u.Scheme != generic.Scheme {
		if u, err = service.GetConfigURLFromCustom(u); err != nil {
			return r, err
		}
	}
	if err := service.Initialize(u, silence()); err != nil {
		return r, err
	}
	h := genericHook{config: service.Config, extra: map[string]string{}}
	contentType := h.config.ContentType
	switch h.config.Template {
	case "":
		contentType = "text/plain"
	case "json", generic.JSONTemplate:
	default:
		return r, errUnknownTemplate
	}
	h.header = http.Header{"Content-Type": {contentType}, "Accept": {contentType}}
	for key, values := range h.config.GetURL().Query() { // The only view of them, with the names of headers normalised.
		switch {
		case len(key) < 2:
		case key[0] == generic.HeaderPrefixChar:
			h.header.Set(key[1:], values[0])
		case key[0] == generic.ExtraPrefixChar:
			h.extra[key[1:]] = values[0]
		}
	}
	return receiver{send: h.send}, nil
}

func (h genericHook) send(ctx context.Context, n Notice, from origin, _ string) error {
	body, err := h.body(plain.Cut(defuse(compose(n, from).title), subjectLimit), shoutrrrText(n, from, shoutrrrTextLimit))
	if err != nil {
		return refusal{fmt.Errorf("encode the notice: %w", err)}
	}
	request, err := http.NewRequestWithContext(ctx, h.config.RequestMethod, h.config.WebhookURL().String(), bytes.NewReader(body))
	if err != nil {
		return withoutURL(err)
	}
	request.Header = h.header.Clone()
	// Like shoutrrr, this follows any redirect and takes a 3xx for success: some hooks answer so.
	_, err = exchange(http.DefaultClient, request, http.StatusBadRequest)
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
