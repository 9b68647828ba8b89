package notify

import (
	"context"
	"net/url"

	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/googlechat"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/lark"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/matrix"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/mattermost"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/rocketchat"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/signal"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/slack"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/telegram"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/wecom"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/zulip"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/incident/opsgenie"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/incident/pagerduty"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/push/bark"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/push/gotify"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/push/ifttt"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/push/join"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/push/mqtt"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/push/ntfy"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/push/pushbullet"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/push/pushover"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/push/signalgrid"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/specialized/notifiarr"
)

// shoutrrrServices replaces the library's router. The router links the generic, smtp and logger services, which can
// run a text/template. Once text/template is reachable, the linker keeps every exported method in the program, which
// increases the daemon's resident memory.
func shoutrrrServices() map[string]func(*url.URL) (receiver, error) {
	return map[string]func(*url.URL) (receiver, error){
		"bark":       libraryReceiver[bark.Service],
		"discord":    discordReceiver,
		"generic":    genericReceiver,
		"googlechat": libraryReceiver[googlechat.Service],
		"gotify":     libraryReceiver[gotify.Service],
		"hangouts":   libraryReceiver[googlechat.Service],
		"ifttt":      libraryReceiver[ifttt.Service],
		"join":       libraryReceiver[join.Service],
		"lark":       libraryReceiver[lark.Service],
		"logger":     loggerReceiver,
		"matrix":     libraryReceiver[matrix.Service],
		"mattermost": libraryReceiver[mattermost.Service],
		"mqtt":       libraryReceiver[mqtt.Service],
		"mqtts":      libraryReceiver[mqtt.Service],
		"notifiarr":  libraryReceiver[notifiarr.Service],
		"ntfy":       libraryReceiver[ntfy.Service],
		"opsgenie":   libraryReceiver[opsgenie.Service],
		"pagerduty":  libraryReceiver[pagerduty.Service],
		"pushbullet": libraryReceiver[pushbullet.Service],
		"pushover":   libraryReceiver[pushover.Service],
		"rocketchat": libraryReceiver[rocketchat.Service],
		"signal":     libraryReceiver[signal.Service],
		"signalgrid": libraryReceiver[signalgrid.Service],
		"slack":      libraryReceiver[slack.Service],
		"smtp":       smtpReceiver,
		"teams":      teamsReceiver,
		"telegram":   libraryReceiver[telegram.Service],
		"twilio":     twilioReceiver,
		"wecom":      libraryReceiver[wecom.Service],
		"zulip":      libraryReceiver[zulip.Service],
	}
}

// loggerReceiver drops each notice. The library's logger service would write it to discardLogger, with the same
// result.
func loggerReceiver(u *url.URL) (receiver, error) {
	if u.Scheme != "logger" {
		return receiver{}, errCustomURL
	}
	return receiver{send: func(context.Context, Notice, origin, string) error { return nil }}, nil
}
