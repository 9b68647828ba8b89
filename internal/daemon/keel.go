package daemon

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// keelVariables returns Keel's names for a flag's variable. A flag that Keel lacks has none.
func keelVariables(flag string) []string {
	switch flag {
	case "kubeconfig":
		return []string{"KUBERNETES_CONFIG"}
	case "context":
		return []string{"KUBERNETES_CONTEXT"}
	case "server":
		return []string{"KUBERNETES_MASTERURL"}
	case "namespace":
		return []string{"RESTRICTED_NAMESPACE"}
	case "poll-schedule":
		return []string{"POLL_DEFAULTSCHEDULE"}
	case "artifactory-host":
		return []string{"PRIVATE_REGISTRY"}
	case "helm":
		return []string{"HELM3_PROVIDER"}
	case "slack-bot-token":
		return []string{"SLACK_BOT_TOKEN", "SLACK_TOKEN"}
	case "poll", "debug", "insecure-registry", "docker-registry-cfg", "authenticated-webhooks",
		"basic-auth-user", "basic-auth-password", "notification-level", "cluster-name", "webhook-endpoint",
		"slack-channels", "slack-bot-name", "mattermost-endpoint", "mattermost-username",
		"teams-webhook-url", "discord-webhook-url", "shoutrrr-urls", "shoutrrr-timeout",
		"mail-to", "mail-from", "mail-smtp-server", "mail-smtp-port", "mail-smtp-user", "mail-smtp-pass":
		return []string{upperSnake(flag)}
	}
	return nil
}

// keelFlags accepts the flags that only Keel has, so that its command line starts Skeg.
func keelFlags(fs *pflag.FlagSet) {
	const cluster = "Skeg uses --kubeconfig, KUBECONFIG or ~/.kube/config if there is one, and else the pod's ServiceAccount"
	fs.Bool("incluster", false, cluster)
	fs.Bool("no-incluster", false, cluster)
	fs.String("ui-dir", "", pageIsBuiltIn)
	for _, name := range keelFlagNames() {
		fs.Lookup(name).Hidden = true
	}
}

func keelFlagNames() []string { return []string{"incluster", "no-incluster", "ui-dir"} }

const pageIsBuiltIn = "the web page is built in; open it with skeg ui, or serve it with --ui-listen"

// keelAlternative says what replaces a variable that only Keel has. It is empty for any other.
func keelAlternative(variable string) string {
	switch variable {
	case "PUBSUB", "PROJECT_ID":
		return "point a push subscription on the topic gcr at /v1/webhooks/pubsub, or poll"
	case "HELM_PROVIDER", "TILLER_ADDRESS", "TILLER_NAMESPACE",
		"HELM_DRIVER", "HELM_DRIVER_SQL_CONNECTION_STRING", "HELM_KUBECONTEXT", "HELM_KUBETOKEN", "HELM_KUBEAPISERVER":
		return "with --helm, Skeg writes only to releases of Helm 3 and 4 that are stored in Secrets of its own cluster"
	case "SLACK_APP_TOKEN", "SLACK_APPROVALS_CHANNEL":
		return "there is no chat bot; requests for approval go to SLACK_CHANNELS, and people vote with skeg approve or on the web page"
	case "XDG_DATA_HOME":
		return "Skeg keeps its state in the cluster and does not read keel.db; it needs no volume"
	case "UI_DIR":
		return pageIsBuiltIn
	case "TOKEN_SECRET":
		return "Skeg issues no login tokens; use --webhook-token for webhooks, and Kubernetes credentials for the rest"
	case "AUTH_MODE", "AUTH_PROXY_USER_HEADER":
		return "serve the web page with --ui-listen, and guard it with BASIC_AUTH_USER and BASIC_AUTH_PASSWORD, or with --ui-proxy-header behind a proxy"
	case "AUTH_PROXY_LOGOUT_URL":
		return "the web page has no logout link; sign out at the proxy"
	}
	if strings.HasPrefix(variable, "HIPCHAT_") {
		return "HipChat is not supported; use another notifier, such as SLACK_BOT_TOKEN or SHOUTRRR_URLS, and vote with skeg approve"
	}
	return ""
}

// isHarmless reports whether a variable of Keel's has a value that needs no warning.
func isHarmless(variable, value string) bool {
	switch variable {
	case "HELM_DRIVER":
		return strings.HasPrefix(value, "secret")
	case "PUBSUB", "HELM_PROVIDER":
		on, err := strconv.ParseBool(normalizeBool(value))
		return err == nil && !on
	case "XDG_DATA_HOME":
		return strings.HasSuffix(value, "/.local/share") // This is a desktop's default, and was not set for Keel.
	}
	return false
}

// keelWarnings names each of Keel's flags and variables that is set and has no effect. It quotes no value.
func (c *Config) keelWarnings(fs *pflag.FlagSet, env environment) []string {
	var warnings []string
	for _, name := range keelFlagNames() {
		if flag := fs.Lookup(name); flag != nil && flag.Changed {
			warnings = append(warnings, fmt.Sprintf("Keel's --%s is not supported and has no effect: %s", name, flag.Usage))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if instead := keelAlternative(name); instead != "" && !isHarmless(name, env[name]) {
			warnings = append(warnings, fmt.Sprintf("Keel's %s is not supported and has no effect: %s", name, instead))
		}
	}
	page := fs.Lookup("ui-listen")
	hasPage := page != nil && page.Value.String() != ""
	if inUse := c.webhooks.basic || hasPage; !inUse && c.webhooks.basicUser+c.webhooks.basicPassword != "" {
		warnings = append(warnings, "BASIC_AUTH_USER and BASIC_AUTH_PASSWORD have no effect, as there is no admin API: "+
			"they guard the web page with --ui-listen, and webhooks with AUTHENTICATED_WEBHOOKS=true")
	}
	return warnings
}

// overriddenWarnings names each of Keel's variables that is overridden by a flag or by another variable.
func overriddenWarnings(fs *pflag.FlagSet, env environment, used []string) []string {
	var warnings []string
	fs.VisitAll(func(flag *pflag.Flag) {
		winner := "--" + flag.Name
		for i, name := range variablesOf(flag.Name) {
			if slices.Contains(used, name) {
				winner = name
			} else if isKeels := i > 0; isKeels && env[name] != "" {
				warnings = append(warnings, fmt.Sprintf("Keel's %s has no effect: %s is set too, and overrides it", name, winner))
			}
		}
	})
	return warnings
}
