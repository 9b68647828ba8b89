package chart

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"skeg.dev/skeg/internal/daemon"
)

// publicFlags take text that anyone may read. Every other flag that takes text counts as a secret.
const publicFlags = `
	argocd-namespace artifactory-host basic-auth-user cluster-name context helm-namespace instance kubeconfig listen log-format log-level
	mail-from mail-smtp-port mail-smtp-server mail-smtp-user mail-to mattermost-username namespace notification-level
	poll-schedule registry-alias registry-ca registry-mirror registry-plain-http selector server slack-bot-name
	slack-channels ui-dir ui-listen ui-proxy-header ui-trusted-proxies ui-url upstream`

func TestExtraArgsRefusesEverySecretFlagAndNoOther(t *testing.T) {
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	new(daemon.Config).Flags(flags)
	var allowed []string
	flags.VisitAll(func(flag *pflag.Flag) {
		arg := "--" + flag.Name + "=hunter2"
		if !strings.HasPrefix(flag.Value.Type(), "string") || slices.Contains(strings.Fields(publicFlags), flag.Name) {
			allowed = append(allowed, arg)
			return
		}
		output, err := helmTemplate(t, releaseNamespace, "extraArgs: ["+arg+"]")
		if err == nil || !strings.Contains(output, "would show a secret") || strings.Contains(output, "hunter2") {
			t.Errorf("extraArgs must refuse --%s and hide its value: "+
				"list it in skeg/templates/_checks.tpl, or in publicFlags if it holds no secret", flag.Name)
		}
	})
	render(t, "extraArgs: ["+strings.Join(allowed, ", ")+"]")
}
