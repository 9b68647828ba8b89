package notify

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/spf13/pflag"

	"skeg.dev/skeg/internal/update"
)

func fromFlags(t *testing.T, log logrus.FieldLogger, line string) (*Dispatcher, error) {
	var c Config
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	c.Flags(flags)
	check(t, flags.Parse(strings.Fields(line)))
	return New(c, log, prometheus.NewPedanticRegistry())
}

func TestABadSettingIsNamedButNotShown(t *testing.T) {
	const mail = "--mail-smtp-server=mail.test --mail-from=a@a.test --mail-to=b@b.test "
	for line, want := range map[string]string{
		"--notification-level=loud":                  "NOTIFICATION_LEVEL",
		"--ui-url=https://u:" + secret + "@a.test":   "SKEG_UI_URL",
		"--webhook-endpoint=a.test/" + secret:        "WEBHOOK_ENDPOINT",
		"--teams-webhook-url=https://%zz/" + secret:  "TEAMS_WEBHOOK_URL",
		"--discord-webhook-url=ftp://a/" + secret:    "DISCORD_WEBHOOK_URL",
		"--mattermost-endpoint=" + secret:            "MATTERMOST_ENDPOINT",
		"--slack-bot-token=https://a.test/" + secret: "SLACK_BOT_TOKEN",
		"--slack-bot-token=x --slack-channels=a,<b>": "SLACK_CHANNELS",
		"--shoutrrr-timeout=-1s":                     "SHOUTRRR_TIMEOUT",
		"--mail-to=b@b.test":                         "MAIL_SMTP_SERVER",
		mail + "--mail-smtp-server=mail.test:25":     "MAIL_SMTP_SERVER",
		mail + "--mail-smtp-port=70000":              "MAIL_SMTP_PORT",
		mail + "--mail-to=nobody":                    "MAIL_TO",
		mail + "--mail-smtp-pass=" + secret:          "MAIL_SMTP_USER",
	} {
		_, err := fromFlags(t, logrus.New(), line)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(strings.ToLower(err.Error()), strings.ToLower(secret)) {
			t.Errorf("%s: %v, want %q and no secret", line, err, want)
		}
	}
}

func TestASettingOfANotifierThatIsOffGetsAWarning(t *testing.T) {
	for line, want := range map[string][]string{
		"": nil,
		"--slack-channels=general --mail-smtp-port=25 --mattermost-username=": nil,
		"--slack-channels=ops --slack-bot-token=x":                            nil,
		"--shoutrrr-urls=xmpp://a --shoutrrr-timeout=3s":                      {"skipped a receiver, which will get no notices"},
		"--slack-channels=ops": {
			"--slack-channels (SKEG_SLACK_CHANNELS) has no effect without --slack-bot-token (SKEG_SLACK_BOT_TOKEN)",
		},
		"--mattermost-username=bot --shoutrrr-timeout=3s --mail-smtp-pass=" + secret: {
			"--mattermost-username (SKEG_MATTERMOST_USERNAME) has no effect without --mattermost-endpoint (SKEG_MATTERMOST_ENDPOINT)",
			"--mail-smtp-pass (SKEG_MAIL_SMTP_PASS) has no effect without --mail-to (SKEG_MAIL_TO)",
			"--shoutrrr-timeout (SKEG_SHOUTRRR_TIMEOUT) has no effect without --shoutrrr-urls (SKEG_SHOUTRRR_URLS)",
		},
	} {
		log, logs := logtest.NewNullLogger()
		_, err := fromFlags(t, log, line)
		check(t, err)
		var warnings []string
		for _, entry := range logs.AllEntries() {
			warnings = append(warnings, entry.Message)
		}
		equal(t, warnings, want)
	}
}

func TestAChannelsNameHasAtMostEightyCharacters(t *testing.T) {
	for length, want := range map[int]bool{80: true, 81: false} {
		_, ok := parseChannel("#" + strings.Repeat("é", length))
		equal(t, ok, want)
	}
}

func TestLevelsAreReadAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]update.Level{"": update.LevelInfo, " Warning\r\n": update.LevelWarn, "SUCCESS": update.LevelSuccess} {
		got, err := parseLevel(text)
		check(t, err)
		equal(t, got, want)
	}
}

// The dispatcher never runs here, so nothing is sent to these addresses.
func TestReceiversFollowTheLevelAndTheNotifySetting(t *testing.T) {
	d, err := fromFlags(t, logrus.New(),
		"--notification-level=success --webhook-endpoint=http://a.test --slack-bot-token=x "+
			"--teams-webhook-url=http://a.test --mattermost-endpoint=http://a.test")
	check(t, err)
	equal(t, d.Receivers(Notice{Level: update.LevelInfo}), nil)
	const all = "webhook slack mattermost teams"
	for setting, want := range map[string]string{
		"":                          all,
		"deploys, #teams":           all,
		"https://evil.test/hook":    all,
		"teams:https://evil.test/":  all,
		"Teams":                     "webhook teams",
		"mattermost: ops, #deploys": "webhook slack mattermost",
	} {
		equal(t, strings.Join(d.Receivers(Notice{Level: update.LevelError, Channels: []string{setting}}), " "), want)
	}
}
