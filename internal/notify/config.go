package notify

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
	"unicode"

	"github.com/sirupsen/logrus"
	"github.com/spf13/pflag"
)

// notifiers lists the ways to deliver notices. A new one adds its line here.
func notifiers() []notifier {
	return []notifier{
		&webhookNotifier{},
		&slackNotifier{address: slackPostMessage},
		&mattermostNotifier{},
		&teamsNotifier{},
		&discordNotifier{},
		&mailNotifier{},
		&shoutrrrNotifier{},
	}
}

// notifier holds the settings of one way to deliver notices.
type notifier interface {
	// flags declares the settings, first the one that turns the notifier on.
	// A secret must take any value, because pflag prints one that it refuses.
	flags(*pflag.FlagSet)
	// receivers checks the settings, and returns none if the notifier is off.
	receivers() ([]receiver, error)
}

// Config says who gets notices.
type Config struct {
	Cluster string // The cluster's name in notices.
	PageURL string // The base of the web page that notices link to.

	level     string // The lowest that is sent.
	notifiers []boundNotifier
}

type boundNotifier struct {
	notifier
	settings *pflag.FlagSet
}

// Flags binds c to flags. New checks their values.
func (c *Config) Flags(fs *pflag.FlagSet) {
	fs.StringVar(&c.level, "notification-level", string(LevelInfo), "lowest level of notice to send: debug, info, success, warn, error or fatal")
	fs.StringVar(&c.Cluster, "cluster-name", "", "name of this cluster in notices")
	fs.StringVar(&c.PageURL, "ui-url", "", "address of Skeg's web page, for links in notices")
	c.notifiers = nil
	for _, n := range notifiers() {
		settings := pflag.NewFlagSet("", pflag.ContinueOnError)
		settings.SortFlags = false
		n.flags(settings)
		fs.AddFlagSet(settings)
		c.notifiers = append(c.notifiers, boundNotifier{n, settings})
	}
}

// receivers returns those that c turns on, and warns of a notifier that is half set up.
func (c *Config) receivers(log logrus.FieldLogger) ([]receiver, error) {
	var all []receiver
	for _, n := range c.notifiers {
		some, err := n.receivers()
		if err != nil {
			return nil, err
		}
		if len(some) == 0 {
			warnOfIdle(n.settings, log)
		}
		all = append(all, some...)
	}
	return all, nil
}

// warnOfIdle names each setting that was given to a notifier that is off.
func warnOfIdle(settings *pflag.FlagSet, log logrus.FieldLogger) {
	var main string
	settings.VisitAll(func(flag *pflag.Flag) {
		main = cmp.Or(main, flag.Name)
		// Charts and manifests often spell out a default.
		if value := tidy(flag.Value.String()); value != "" && value != flag.DefValue {
			log.Warnf("%s has no effect without %s", settingName(flag.Name), settingName(main))
		}
	})
}

// origin is what notices say about where they come from.
type origin struct{ cluster, pageURL string }

func (c *Config) origin() (origin, error) {
	page := strings.TrimRight(tidy(c.PageURL), "/")
	if page != "" && link(page) == "" {
		return origin{}, settingError("ui-url", "is not an http or https URL without a user name")
	}
	return origin{cluster: cleanLine(c.Cluster, maxName), pageURL: page}, nil
}

// parseEndpoint returns nil for an empty setting. Its error leaves out
// url.Parse's, which quotes the secret.
func parseEndpoint(flag, text string) (*url.URL, error) {
	if text = tidy(text); text == "" {
		return nil, nil
	}
	endpoint, ok := parseWebURL(text)
	if !ok {
		return nil, settingError(flag, "is not an http or https URL")
	}
	return endpoint, nil
}

func parseWebURL(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	return u, err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "" && !strings.ContainsFunc(text, unicode.IsSpace)
}

func settingError(flag, problem string) error { return fmt.Errorf("%s %s", settingName(flag), problem) }

// settingName spells a flag together with its variable. Keel's name for that,
// if it has one, is the same without the prefix.
func settingName(flag string) string {
	return fmt.Sprintf("--%s (SKEG_%s)", flag, strings.ToUpper(strings.ReplaceAll(flag, "-", "_")))
}
