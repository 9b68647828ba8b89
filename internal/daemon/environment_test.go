package daemon

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

// testConfig is a configuration as skeg run would have it.
type testConfig struct {
	*Config
	flags *pflag.FlagSet
	err   error
}

// parseOptions takes flags ("--name=value") and variables ("NAME=value").
func parseOptions(t *testing.T, options ...string) testConfig {
	t.Helper()
	s := testConfig{Config: &Config{}, flags: pflag.NewFlagSet("run", pflag.ContinueOnError)}
	s.Flags(s.flags)
	isFlag := func(option string) bool { return strings.HasPrefix(option, "-") }
	if err := s.flags.Parse(slices.DeleteFunc(slices.Clone(options), func(o string) bool { return !isFlag(o) })); err != nil {
		t.Fatal(err)
	}
	s.err = s.ReadEnvironment(s.flags, slices.DeleteFunc(slices.Clone(options), isFlag))
	return s
}

func (s testConfig) value(flag string) string { return s.flags.Lookup(flag).Value.String() }

func (s testConfig) warningText() string { return strings.Join(s.warnings, "\n") }

func TestAFlagBeatsItsVariableWhichBeatsKeels(t *testing.T) {
	options := []string{"--slack-bot-token=flag", "SKEG_SLACK_BOT_TOKEN=own", "SLACK_BOT_TOKEN=keel", "SLACK_TOKEN=old"}
	for i, option := range options {
		winner, want, _ := strings.Cut(option, "=")
		s := parseOptions(t, options[i:]...)
		if got := s.value("slack-bot-token"); s.err != nil || got != want {
			t.Errorf("%v: got %q, %v; want %q", options[i:], got, s.err, want)
		}
		if overridden := strings.Contains(s.warningText(), "SLACK_TOKEN has no effect: "+winner+" "); overridden != (want != "old") {
			t.Errorf("%v: the notes are %q", options[i:], s.warnings)
		}
	}
}

func TestListsFromSeveralSourcesAreNotMerged(t *testing.T) {
	if s := parseOptions(t, "SKEG_NAMESPACE=a,b", "RESTRICTED_NAMESPACE=c"); !slices.Equal(s.namespaces, []string{"a", "b"}) {
		t.Errorf("got namespaces %q, want a and b", s.namespaces)
	}
}

func TestABlankVariableIsNotSet(t *testing.T) {
	s := parseOptions(t, "POLL=", "SKEG_LISTEN= \n", "SKEG_CLUSTER_NAME=", "CLUSTER_NAME=prod", "PUBSUB=", "SKEG_TYPO=\t")
	if s.err != nil || !s.poll || s.listen != ":9300" || s.notify.Cluster != "prod" || len(s.warnings) > 0 {
		t.Errorf("got poll %t, listen %q, cluster %q, notes %q, error %v", s.poll, s.listen, s.notify.Cluster, s.warnings, s.err)
	}
}

func TestVariablesAsPeopleTypeThem(t *testing.T) {
	for _, c := range []struct{ variable, flag, want string }{
		{"BASIC_AUTH_PASSWORD=a=b c\n", "basic-auth-password", "a=b c"},
		{"SKEG_INSTANCE=\uFEFFblue\r\n", "instance", "blue"},
		{"SKEG_MAX_CONCURRENT_ROLLOUTS= 3 ", "max-concurrent-rollouts", "3"},
		{"POLL=0", "poll", "false"},
		{"POLL=No", "poll", "false"},
		{"POLL=OFF\n", "poll", "false"},
		{"DEBUG=tRUE", "debug", "true"},
		{"SKEG_DRY_RUN=yes", "dry-run", "true"},
	} {
		if s := parseOptions(t, c.variable); s.err != nil || s.value(c.flag) != c.want {
			t.Errorf("%q: got %q, %v; want %q", c.variable, s.value(c.flag), s.err, c.want)
		}
	}
}

func TestABadValueIsRefusedWithItsNameAndWhatIsWanted(t *testing.T) {
	for variable, wanted := range map[string]string{
		"SKEG_DRY_RUN=ture": "true or false", "POLL=sometimes": "true or false", "SHOUTRRR_TIMEOUT=10": "a duration",
		"SKEG_MAX_CONCURRENT_ROLLOUTS=-1": "a whole number", "SKEG_FAILURE_LOG_LINES=70000": "65535", `SKEG_NAMESPACE=a"b`: "a list",
	} {
		name, _, _ := strings.Cut(variable, "=")
		if err := parseOptions(t, variable).err; err == nil || !strings.HasPrefix(err.Error(), name+"=") || !strings.Contains(err.Error(), wanted) {
			t.Errorf("%s: got %v, want an error with %q", variable, err, wanted)
		}
	}
}

func TestAnUnknownVariableIsNamedButAServiceLinkIsNot(t *testing.T) {
	s := parseOptions(t, "SKEG_DRYRUN=true", "SKEG_SERVICE_HOST=10.0.0.1", "SKEG_PORT=tcp://10.0.0.1:9300", "SKEG_UI_PORT_80_TCP_ADDR=10.0.0.2", "HOME=/")
	if len(s.warnings) != 1 || !strings.Contains(s.warnings[0], "SKEG_DRYRUN") {
		t.Errorf("got notes %q, want one about SKEG_DRYRUN", s.warnings)
	}
}

func TestAVariableOfAnyTypeIsToldWhatIsWanted(t *testing.T) {
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	flags.Int("priority", 0, "")
	if err := ReadEnvironment(flags, []string{"SKEG_PRIORITY=high"}); err == nil || !strings.Contains(err.Error(), "a valid int") {
		t.Errorf("got %v, want an error that asks for an int", err)
	}
}

func TestANotifiersErrorNamesTheVariableThatEveryFlagHas(t *testing.T) {
	named := regexp.MustCompile(`^--([a-z-]+) \((\w+)\)`)
	for _, option := range []string{"--notification-level=loud", "--ui-url=page", "--discord-webhook-url=hook"} {
		err := Run(t.Context(), *parseOptions(t, option, "--kubeconfig="+t.TempDir()+"/none").Config, io.Discard)
		if err == nil {
			t.Fatalf("%s is accepted", option)
		}
		if match := named.FindStringSubmatch(err.Error()); match == nil || match[2] != ownVariable(match[1]) {
			t.Errorf("%s: got %v, want the flag and its own variable", option, err)
		}
	}
}

func TestAMirrorThatLacksItsHostIsNamedWithoutItsLogin(t *testing.T) {
	_, err := parseOptions(t, "--registry-mirror=https://me:hunter2@mirror.example.com").Registry.Options()
	if err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "mirror.example.com") {
		t.Errorf("got %v, want the mirror and no password", err)
	}
}

func TestNoSecretReachesAnErrorOrANote(t *testing.T) {
	for _, name := range strings.Fields(`SKEG_WEBHOOK_TOKEN SKEG_WEBHOK_TOKEN BASIC_AUTH_PASSWORD DOCKER_REGISTRY_CFG WEBHOOK_ENDPOINT
		SLACK_BOT_TOKEN SLACK_TOKEN SLACK_APP_TOKEN MATTERMOST_ENDPOINT TEAMS_WEBHOOK_URL DISCORD_WEBHOOK_URL SHOUTRRR_URLS
		MAIL_SMTP_PASS TOKEN_SECRET HIPCHAT_TOKEN HELM_KUBETOKEN HELM_DRIVER_SQL_CONNECTION_STRING`) {
		for _, secret := range []string{`hunter2"%zz,{`, "https://me:hunter2@[bad/", "hunter2\nhunter2"} {
			// The run ends at the missing kubeconfig at the latest.
			s := parseOptions(t, name+"="+secret, "--kubeconfig="+t.TempDir()+"/none")
			var log strings.Builder
			err := Run(t.Context(), *s.Config, &log)
			if s.err != nil || err == nil || strings.Contains(err.Error()+s.warningText()+log.String(), "hunter2") {
				t.Errorf("%s=%q: got errors %v and %v, notes %q, log %q", name, secret, s.err, err, s.warnings, log.String())
			}
		}
	}
}
