package notify

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxChannelRunes is checked separately, because a counted repetition in channelName would make the compiled regexp
// take 3 MB.
const maxChannelRunes = 80

var (
	channelName = regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN._-]*$`)
	slackID     = regexp.MustCompile(`^[CDGUW](?:[A-Z0-9]{8}|[0-9][A-Z0-9]{9,})$`)
)

// route is a workload's notify setting, read against the configured receivers.
type route struct {
	only     []string            // The receivers named; none means all.
	channels map[string][]string // By receiver, in place of its default ones.
	ignored  []string
}

// parseRoute parses entries of the forms CHANNEL (a Slack channel, as in Keel), RECEIVER and RECEIVER:CHANNEL. It
// ignores anything else. In particular, a workload cannot name a URL.
func parseRoute(entries []string, receivers []receiver) route {
	r := route{channels: map[string][]string{}}
	list := splitList(strings.Join(entries, ","))
	for _, entry := range list[:min(len(list), maxChannels)] {
		if !r.add(entry, receivers) {
			r.ignored = append(r.ignored, entry)
		}
	}
	r.ignored = append(r.ignored, list[min(len(list), maxChannels):]...)
	return r
}

func (r *route) add(entry string, receivers []receiver) bool {
	name, text, qualified := strings.Cut(entry, ":")
	at := slices.IndexFunc(receivers, func(to receiver) bool { return strings.EqualFold(to.name, name) })
	switch {
	case at < 0:
		return !qualified && r.addChannel(slackName, entry)
	case qualified && !receivers[at].routable:
		return false
	case qualified && !r.addChannel(receivers[at].name, text):
		return false
	}
	r.only = append(r.only, receivers[at].name)
	return true
}

func (r *route) addChannel(name, text string) bool {
	channel, ok := parseChannel(text)
	if ok && !slices.Contains(r.channels[name], channel) {
		r.channels[name] = append(r.channels[name], channel)
	}
	return ok
}

// reaches reports whether a receiver gets the workload's notices. The generic webhook always does, because it is the
// cluster operator's log of all updates, and a workload must not be able to opt out of it.
func (r *route) reaches(name string) bool {
	return len(r.only) == 0 || name == webhookName || slices.Contains(r.only, name) || len(r.channels[name]) > 0
}

func (r *route) channelsOf(to receiver) []string {
	switch {
	case len(r.channels[to.name]) > 0:
		return r.channels[to.name]
	case len(to.channels) > 0:
		return to.channels
	}
	return []string{""}
}

func parseChannel(text string) (string, bool) {
	name := strings.TrimPrefix(text, "#")
	if !slackID.MatchString(name) {
		name = strings.ToLower(name)
	}
	return name, utf8.RuneCountInString(name) <= maxChannelRunes && channelName.MatchString(name)
}

func splitList(text string) []string {
	text = strings.ReplaceAll(trimLine(text), ": ", ":")
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
