package notify

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/discord"
)

// discordReceiver lets the library build the messages, but uses the same API version and error handling as
// discordNotifier.
func discordReceiver(u *url.URL) (receiver, error) {
	if _, err := initialize[discord.Service](u); err != nil {
		return receiver{}, err
	}
	return receiver{send: func(ctx context.Context, n Notice, from origin, _ string) error {
		service, err := initialize[discord.Service](u)
		if err != nil {
			return err
		}
		sentFirstPart := false
		return sendOverHTTP(ctx, service, shoutrrrText(n, from, shoutrrrTextLimit), func(request *http.Request) error {
			setDiscordVersion(request.URL)
			if sentFirstPart {
				return postToDiscordAndWait(request)
			}
			sentFirstPart = true
			return classifyDiscord(doRequest(request))
		})
	}}, nil
}

// postToDiscordAndWait waits for a rate limit to end and then repeats the request. The library splits a long notice
// into several messages, so retrying the whole notice would repeat the first message and hit the same limit.
func postToDiscordAndWait(request *http.Request) error {
	for {
		err := classifyDiscord(doRequest(request))
		pause, limited := errors.AsType[throttledError](err)
		if !limited {
			return err
		}
		select {
		case <-request.Context().Done():
			return err
		case <-time.After(max(pause.wait, sendIntervalStep)):
		}
		if request.Body, err = request.GetBody(); err != nil {
			return err
		}
	}
}
