package notify

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
	"unicode"

	"github.com/sirupsen/logrus"
	"github.com/spf13/pflag"

	"skeg.dev/skeg/internal/update"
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
	// flags declares the notifier's flags, starting with the one that enables it. A flag that holds a secret must
	// accept any value, because pflag prints a value that it rejects.
	flags(*pflag.FlagSet)
	// receivers checks the settings, and returns none if the notifier is off.
	receivers() ([]receiver, error)
}

// Config says who gets notices.
type Config struct {
	Cluster string // The cluster's name in notices.
	PageURL string // The base of the web page that notices link to.

	level     string // The lowest level that is sent.
	notifiers []boundNotifier
}

type boundNotifier struct {
	notifier
	settings *pflag.FlagSet
}

// Flags binds c to flags. New checks their values.
func (c *Config) Flags(fs *pflag.FlagSet) {
	fs.StringVar(&c.level, "notification-level", string(update.LevelInfo),
		"lowest level of notice to send: debug, info, success, warn, error or fatal")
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

// receivers returns the receivers that c enables, and warns about settings of notifiers that are not enabled.
func (c *Config) receivers(log logrus.FieldLogger) ([]receiver, error) {
	var all []receiver
	for _, n := range c.notifiers {
		receivers, err := n.receivers()
		if err != nil {
			return nil, err
		}
		if len(receivers) == 0 {
			warnOfUnusedSettings(n.settings, log)
		}
		all = append(all, receivers...)
	}
	return all, nil
}

// warnOfUnusedSettings names each setting that was given to a notifier that is off.
func warnOfUnusedSettings(settings *pflag.FlagSet, log logrus.FieldLogger) {
	var enablingFlag string
	settings.VisitAll(func(flag *pflag.Flag) {
		enablingFlag = cmp.Or(enablingFlag, flag.Name)
		// Charts and manifests often set a flag to its default, which deserves no warning.
		if value := trimLine(flag.Value.String()); value != "" && value != flag.DefValue {
			log.Warnf("%s has no effect without %s", settingName(flag.Name), settingName(enablingFlag))
		}
	})
}

// origin identifies the installation that sends the notices.
type origin struct{ cluster, pageURL string }

func (c *Config) origin() (origin, error) {
	page := strings.TrimRight(trimLine(c.PageURL), "/")
	if page != "" && safeLink(page) == "" {
		return origin{}, settingError("ui-url", "is not an http or https URL without a user name")
	}
	return origin{cluster: cleanLine(c.Cluster, maxName), pageURL: page}, nil
}

// parseEndpoint returns nil for an empty setting. It does not wrap the error of url.Parse, which would show the secret
// URL.
func parseEndpoint(flag, text string) (*url.URL, error) {
	if text = trimLine(text); text == "" {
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
	if err != nil {
		return nil, false
	}
	isHTTP := u.Scheme == "http" || u.Scheme == "https"
	return u, isHTTP && u.Hostname() != "" && !strings.ContainsFunc(text, unicode.IsSpace)
}

func settingError(flag, problem string) error { return fmt.Errorf("%s %s", settingName(flag), problem) }

// settingName formats a flag together with its environment variable. Keel's name for the variable, if it has one, is
// the same without the prefix SKEG_.
func settingName(flag string) string {
	return fmt.Sprintf("--%s (SKEG_%s)", flag, strings.ToUpper(strings.ReplaceAll(flag, "-", "_")))
}
