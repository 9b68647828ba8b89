package daemon

import (
	"os"
	"strings"
	"testing"
	"time"
)

// keelsWorkingVariables maps those that Skeg reads, each with a value, to the flag that they set.
func keelsWorkingVariables() map[string]string {
	working := map[string]string{
		"DEBUG=true": "debug", "POLL=false": "poll", "POLL_DEFAULTSCHEDULE=@hourly": "poll-schedule",
		"INSECURE_REGISTRY=true": "insecure-registry", "AUTHENTICATED_WEBHOOKS=true": "authenticated-webhooks",
		"RESTRICTED_NAMESPACE=shop": "namespace", "PRIVATE_REGISTRY=art.example.com": "artifactory-host",
		"KUBERNETES_CONFIG=/kubeconfig": "kubeconfig", "KUBERNETES_MASTERURL=https://api.example.com": "server", "KUBERNETES_CONTEXT=prod": "context",
		"SLACK_TOKEN=xoxb": "slack-bot-token", "SHOUTRRR_TIMEOUT=3s": "shoutrrr-timeout",
	}
	for name := range strings.FieldsSeq(`CLUSTER_NAME DOCKER_REGISTRY_CFG BASIC_AUTH_USER BASIC_AUTH_PASSWORD NOTIFICATION_LEVEL WEBHOOK_ENDPOINT
		SLACK_BOT_TOKEN SLACK_CHANNELS SLACK_BOT_NAME MATTERMOST_ENDPOINT MATTERMOST_USERNAME TEAMS_WEBHOOK_URL DISCORD_WEBHOOK_URL
		SHOUTRRR_URLS MAIL_TO MAIL_FROM MAIL_SMTP_SERVER MAIL_SMTP_PORT MAIL_SMTP_USER MAIL_SMTP_PASS`) {
		working[name+"=something"] = strings.ToLower(strings.ReplaceAll(name, "_", "-"))
	}
	return working
}

// keelsUnsupported maps the rest of Keel's variables and flags to a word of the advice.
func keelsUnsupported() map[string]string {
	unsupported := map[string]string{}
	for advice, names := range map[string]string{
		"/v1/webhooks/pubsub": "PUBSUB PROJECT_ID",
		"--helm":              "HELM_DRIVER HELM_DRIVER_SQL_CONNECTION_STRING HELM_KUBECONTEXT HELM_KUBETOKEN HELM_KUBEAPISERVER",
		"skeg approve": `SLACK_APP_TOKEN SLACK_APPROVALS_CHANNEL HIPCHAT_TOKEN HIPCHAT_SERVER HIPCHAT_CHANNELS HIPCHAT_BOT_NAME HIPCHAT_CONNECTION_ATTEMPTS
			HIPCHAT_APPROVALS_CHANNEL HIPCHAT_APPROVALS_USER_NAME HIPCHAT_APPROVALS_BOT_NAME HIPCHAT_APPROVALS_PASSWORT`,
		"no volume": "XDG_DATA_HOME", "--ui-listen": "UI_DIR --ui-dir", "--webhook-token": "TOKEN_SECRET",
		"--ui-proxy-header": "AUTH_MODE AUTH_PROXY_USER_HEADER", "at the proxy": "AUTH_PROXY_LOGOUT_URL",
		"--kubeconfig": "--incluster --no-incluster",
	} {
		for name := range strings.FieldsSeq(names) {
			unsupported[name] = advice
		}
	}
	return unsupported
}

func TestKeelsVariablesWork(t *testing.T) {
	for variable, flag := range keelsWorkingVariables() {
		_, want, _ := strings.Cut(variable, "=")
		s := parseOptions(t, variable, "AUTHENTICATED_WEBHOOKS=true")
		if got := strings.Trim(s.value(flag), "[]"); s.err != nil || got != want || len(s.warnings) > 0 {
			t.Errorf("%s: --%s is %q, with error %v and notes %q", variable, flag, got, s.err, s.warnings)
		}
	}
}

func TestWhatKeelAloneHasIsNamedWithWhatToDoInstead(t *testing.T) {
	for name, advice := range keelsUnsupported() {
		s := parseOptions(t, name+"=true")
		if s.err != nil || len(s.warnings) != 1 || !strings.Contains(s.warningText(), name+" is not supported") || !strings.Contains(s.warningText(), advice) {
			t.Errorf("%s: got notes %q and error %v, want one note with %q", name, s.warnings, s.err, advice)
		}
	}
}

func TestTheGuideForKeelUsersNamesAllThatIsUnsupported(t *testing.T) {
	guide, err := os.ReadFile("../../docs/keel.md")
	if err != nil {
		t.Fatal(err)
	}
	for name := range keelsUnsupported() {
		if strings.HasPrefix(name, "HIPCHAT_") {
			name = "HIPCHAT_*"
		}
		if !strings.Contains(string(guide), "`"+name+"`") {
			t.Errorf("docs/keel.md does not name %s", name)
		}
	}
}

func TestKeelsFlagsAreNotInTheHelp(t *testing.T) {
	if help := parseOptions(t).flags.FlagUsages(); strings.Contains(help, "incluster") || strings.Contains(help, "ui-dir") {
		t.Errorf("the help is:\n%s", help)
	}
}

func TestAFeatureOfKeelsThatIsOffNeedsNoNote(t *testing.T) {
	if s := parseOptions(t, "HELM3_PROVIDER=False", "PUBSUB=0", "XDG_DATA_HOME=/home/me/.local/share"); len(s.warnings) > 0 {
		t.Errorf("got notes %q", s.warnings)
	}
}

func TestBasicCredentialsThatGuardNothingAreNamed(t *testing.T) {
	for use, warned := range map[string]bool{"POLL=true": true, "AUTHENTICATED_WEBHOOKS=true": false, "SKEG_UI_LISTEN=:9301": false} {
		s := parseOptions(t, "BASIC_AUTH_USER=admin", "BASIC_AUTH_PASSWORD=secret", use)
		if strings.Contains(s.warningText(), "BASIC_AUTH_USER") != warned {
			t.Errorf("with %s: got notes %q", use, s.warnings)
		}
	}
}

func TestKeelsOwnNameAsTheNamespaceMeansAll(t *testing.T) {
	if s := parseOptions(t, "RESTRICTED_NAMESPACE=keel"); len(s.namespaces) > 0 || !strings.Contains(s.warningText(), "--namespace keel") {
		t.Errorf("got namespaces %q and notes %q", s.namespaces, s.warnings)
	}
	if s := parseOptions(t, "SKEG_NAMESPACE=keel"); len(s.namespaces) != 1 {
		t.Errorf("under Skeg's variable, got namespaces %q", s.namespaces)
	}
}

func TestFiveCronFieldsBeginWithTheSecondInKeelsVariableAlone(t *testing.T) {
	for name, want := range map[string]time.Duration{"POLL_DEFAULTSCHEDULE": 5 * time.Second, "SKEG_POLL_SCHEDULE": 5 * time.Minute} {
		defaults, err := parseOptions(t, name+"=*/5 * * * *").defaults()
		if err != nil {
			t.Fatal(err)
		}
		first := defaults.Schedule.Next(time.Unix(0, 0), "")
		if got := defaults.Schedule.Next(first, "").Sub(first); got != want {
			t.Errorf("%s: polls are %s apart, want %s", name, got, want)
		}
	}
}
