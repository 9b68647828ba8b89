package notify

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/discord"
)

// discordReceiver sends the library's messages by the rules of the Discord notifier.
func discordReceiver(u *url.URL) (receiver, error) {
	if _, err := initialize[discord.Service](u); err != nil {
		return receiver{}, err
	}
	return receiver{send: func(ctx context.Context, n Notice, from origin, _ string) error {
		service, err := initialize[discord.Service](u)
		if err != nil {
			return err
		}
		begun := false
		return sendOverHTTP(ctx, service, shoutrrrText(n, from, shoutrrrTextLimit), func(request *http.Request) error {
			setDiscordVersion(request.URL)
			if begun {
				return postToDiscordAndWait(request)
			}
			begun = true
			return classifyDiscord(doRequest(request))
		})
	}}, nil
}

// postToDiscordAndWait sits out a rate limit. The library splits a long notice
// into several messages, and a new attempt would repeat the first of them and
// run into the same limit.
func postToDiscordAndWait(request *http.Request) error {
	for {
		err := classifyDiscord(doRequest(request))
		pause, limited := errors.AsType[throttled](err)
		if !limited {
			return err
		}
		select {
		case <-request.Context().Done():
			return err
		case <-time.After(max(pause.wait, paceStep)):
		}
		if request.Body, err = request.GetBody(); err != nil {
			return err
		}
	}
}
