package daemon

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"skeg.dev/skeg/internal/notify"
	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/policy"
)

const defaultRecordRetention = 30 * 24 * time.Hour

// Config holds the flags and variables of skeg run.
type Config struct {
	kubeconfig, context, server string
	namespaces, upstreams       []string
	selector, instance          string
	listen                      string
	leaderElect, dryRun         bool
	maxRollouts                 uint16
	failureLogLines             uint16
	recordRetention             time.Duration

	poll            bool
	defaultSchedule string
	// keelSchedule is true if defaultSchedule came from Keel's variable, whose five fields begin with the second.
	keelSchedule bool

	logFormat, logLevel string
	debug               bool

	Registry  RegistryConfig
	webhooks  webhookConfig
	notify    notify.Config
	page      pageConfig
	writeBack writeBackConfig

	// warnings are about the configuration, and are logged at startup.
	warnings []string
}

type webhookConfig struct {
	tokens                   []string
	logOnly, basic           bool
	basicUser, basicPassword string
	aliases                  []string
	artifactoryHost          string
}

// Flags binds the configuration to flags.
func (c *Config) Flags(fs *pflag.FlagSet) {
	fs.SortFlags = false
	fs.BoolVar(&c.dryRun, "dry-run", false, "decide and log, but write nothing and send no notice")
	fs.StringVar(&c.kubeconfig, "kubeconfig", "", "kubeconfig file (default: as kubectl, else the pod's ServiceAccount)")
	fs.StringVar(&c.context, "context", "", "kubeconfig context to use")
	fs.StringVar(&c.server, "server", "", "address of the API server, in place of the kubeconfig's")
	fs.StringSliceVarP(&c.namespaces, "namespace", "n", nil, "namespaces to watch (default: all)")
	fs.StringVarP(&c.selector, "selector", "l", "", "watch only the workloads that match this label selector")
	fs.StringVar(&c.instance, "instance", "", "name of this instance's Lease and ConfigMaps (default: skeg, plus a hash if -n or -l narrows the scope)")
	// This is not a slice flag, because the errors of one would quote a kubeconfig that was pasted by mistake.
	fs.StringArrayVar(&c.upstreams, "upstream", nil, "NAME=KUBECONFIG: another cluster that the after setting may name, which is only read")
	fs.StringVar(&c.listen, "listen", ":9300", "address for webhooks, health and metrics")
	fs.BoolVar(&c.leaderElect, "leader-elect", false, "let one of several replicas apply updates; all take webhooks")
	fs.Uint16Var(&c.maxRollouts, "max-concurrent-rollouts", 0, "how many workloads may roll at once (default: any number)")
	c.recordRetention = defaultRecordRetention
	fs.Var((*DurationFlag)(&c.recordRetention), "record-retention", "how long to keep a record that is not among a workload's newest 10")
	fs.Uint16Var(&c.failureLogLines, "failure-log-lines", 0, "lines of a failed container's log to put in the notice and, under --ui-actions, on the web page; logs can hold secrets")
	fs.BoolVar(&c.poll, "poll", true, "poll registries for the workloads that ask for it")
	fs.StringVar(&c.defaultSchedule, "poll-schedule", "@every 1m", "schedule for workloads that name none")
	fs.StringVar(&c.logFormat, "log-format", "text", "text or json")
	fs.StringVar(&c.logLevel, "log-level", "info", "debug, info, warn or error")
	fs.BoolVar(&c.debug, "debug", false, "log at level debug, and serve /debug/pprof/")
	c.writeBack.flags(fs)
	c.Registry.Flags(fs)
	c.webhooks.flags(fs)
	c.page.flags(fs)
	c.notify.Flags(fs)
	keelFlags(fs)
}

func (c *webhookConfig) flags(fs *pflag.FlagSet) {
	// This is not a slice flag, because the errors of one would quote the token.
	fs.StringArrayVar(&c.tokens, "webhook-token", nil, "token that webhooks must send; give two, or separate them by a comma, to rotate")
	fs.BoolVar(&c.logOnly, "webhook-log-only", false, "log a webhook that lacks the token, but accept it")
	fs.BoolVar(&c.basic, "authenticated-webhooks", false, "require the Basic credentials below on webhooks")
	fs.StringVar(&c.basicUser, "basic-auth-user", "", "user name for Basic authentication")
	fs.StringVar(&c.basicPassword, "basic-auth-password", "", "password for Basic authentication")
	fs.StringSliceVar(&c.aliases, "registry-alias", nil, "FROM=TO: webhooks that announce host FROM mean the host TO that workloads use")
	fs.StringVar(&c.artifactoryHost, "artifactory-host", "", "host that images announced by Artifactory are pulled from")
}

// check normalizes the values, and returns an error for the first that is invalid.
func (c *Config) check() error {
	if err := cmp.Or(checkNamespaces("namespace", &c.namespaces), checkNamespaces("helm-namespace", &c.writeBack.helmNamespaces)); err != nil {
		return err
	}
	selector, err := labels.Parse(c.selector)
	if err != nil {
		return fmt.Errorf("--selector %q is no label selector, such as team=shop: %w", c.selector, err)
	}
	c.selector = selector.String()
	if c.instance != "" && len(validation.IsDNS1123Label(c.instance)) > 0 {
		return fmt.Errorf("--instance %q must be at most 63 lower-case letters, digits and hyphens", c.instance)
	}
	if lacksCredentials := c.webhooks.basicUser == "" || c.webhooks.basicPassword == ""; c.webhooks.basic && lacksCredentials {
		return errors.New("AUTHENTICATED_WEBHOOKS is on, but there are no credentials; set BASIC_AUTH_USER and BASIC_AUTH_PASSWORD")
	}
	return c.checkPage()
}

func checkNamespaces(flag string, names *[]string) error {
	*names = slices.Compact(slices.Sorted(slices.Values(splitList(*names))))
	for _, name := range *names {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return fmt.Errorf("--%s %q is no namespace's name; use lower-case letters, digits and hyphens", flag, name)
		}
	}
	return nil
}

func (c *Config) defaults() (policy.Defaults, error) {
	parse := policy.ParseSchedule
	if c.keelSchedule {
		parse = policy.ParseKeelSchedule
	}
	schedule, err := parse(c.defaultSchedule)
	if err != nil {
		return policy.Defaults{}, fmt.Errorf("--poll-schedule: %w", err)
	}
	return policy.Defaults{Schedule: schedule, NoPolling: !c.poll}, nil
}

// watched returns the namespaces, with one empty name to mean all.
func (c *Config) watched() []string {
	if len(c.namespaces) == 0 {
		return []string{""}
	}
	return c.namespaces
}

// instanceName gives instances with different scopes their own Lease and inbox.
func (c *Config) instanceName(home string) string {
	if c.instance != "" {
		return c.instance
	}
	defaultNamespaces := len(c.namespaces) == 0 || slices.Equal(c.namespaces, []string{home})
	if c.selector == "" && defaultNamespaces {
		return "skeg"
	}
	sum := sha256.Sum256([]byte(strings.Join(c.namespaces, ",") + "\n" + c.selector))
	return fmt.Sprintf("skeg-%x", sum[:4])
}

// splitList splits at commas and white space, and drops empty items.
func splitList(items []string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(items, " "), ",", " "))
}

// parsePairs reads a flag's KEY=VALUE items.
func parsePairs(flag, form string, items []string) (map[string]string, error) {
	all := map[string]string{}
	for _, item := range items {
		key, value, ok := strings.Cut(item, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		switch {
		case !ok && key == "":
		case key == "" || value == "":
			// A mirror's URL may hold a login.
			return nil, fmt.Errorf("--%s %q is not of the form %s", flag, sanitize.WithoutLogin(item), form)
		default:
			all[key] = value
		}
	}
	return all, nil
}
