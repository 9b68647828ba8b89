package notify

import (
	"context"
	"net/url"

	"github.com/nicholas-fedor/shoutrrr/pkg/services/sms/twilio"
)

const twilioTextLimit = 1500 // Twilio takes 1,600 characters, and the URL may add a title.

// twilioReceiver makes each phone number a channel, so that one that fails does
// not repeat a paid message to the others.
func twilioReceiver(u *url.URL) (receiver, error) {
	parsed, err := initialize[twilio.Service](u)
	if err != nil {
		return receiver{}, err
	}
	return receiver{channels: parsed.Config.ToNumbers, send: func(ctx context.Context, n Notice, from origin, number string) error {
		service, err := initialize[twilio.Service](u)
		if err != nil {
			return err
		}
		service.Config.ToNumbers = []string{number}
		return sendOverHTTP(ctx, service, shoutrrrText(n, from, twilioTextLimit), doRequest)
	}}, nil
}
