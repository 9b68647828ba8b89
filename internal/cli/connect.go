package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"skeg.dev/skeg/internal/cosign"
	"skeg.dev/skeg/internal/daemon"
	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/internal/observe"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/resolve"
	"skeg.dev/skeg/internal/version"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/registry"
)

// reach holds the flags that say which cluster, which part of it, and how to ask registries.
// They are kubectl's own, from client-go: cli-runtime would link kustomize into the daemon.
type reach struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
	everywhere bool
	selector   string

	registries    daemon.RegistryConfig
	registryFlags *pflag.FlagSet
}

func (r *reach) flags() *pflag.FlagSet {
	fs := pflag.NewFlagSet("options", pflag.ContinueOnError)
	fs.StringVar(&r.kubeconfig, "kubeconfig", "", "Path to the kubeconfig file")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	names.ContextOverrideFlags.Namespace.Description, names.CurrentContext.Description = "namespace (default: the context's)", "kubeconfig context to use"
	clientcmd.BindOverrideFlags(&r.overrides, fs, names)
	r.registryFlags = pflag.NewFlagSet("registries", pflag.ContinueOnError)
	r.registries.Flags(r.registryFlags)
	fs.AddFlagSet(r.registryFlags)
	return fs
}

// bind adds the flags to a command. As in kubectl, most show only under "options".
func (r *reach) bind(cmd *cobra.Command) {
	fs := r.flags()
	fs.VisitAll(func(flag *pflag.Flag) { flag.Hidden = flag.Name != "namespace" && flag.Name != "context" })
	cmd.Flags().AddFlagSet(fs)
	_ = cmd.RegisterFlagCompletionFunc("namespace", r.completeNamespace) // It fails only for a missing flag.
	_ = cmd.RegisterFlagCompletionFunc("context", r.completeContext)
}

// bindScope is bind for a command that can take many workloads.
func (r *reach) bindScope(cmd *cobra.Command) {
	r.bind(cmd)
	cmd.Flags().BoolVarP(&r.everywhere, "all-namespaces", "A", false, "look in every namespace")
	cmd.Flags().StringVarP(&r.selector, "selector", "l", "", "only workloads with these labels, such as team=shop")
}

func optionsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "options", Short: "List the flags that reach clusters and registries", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			_, _ = fmt.Fprint(cmd.OutOrStdout(), new(reach).flags().FlagUsagesWrapped(80))
		},
	}
}

// session is a way into one cluster.
type session struct {
	*observe.Observer
	config *rest.Config
	api    kube.Clients
	scope  observe.Scope
	// user is empty until it is needed.
	user string
}

func (r *reach) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = r.kubeconfig, nil
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &r.overrides)
}

// connect sends nothing yet.
func (r *reach) connect() (*session, error) {
	klog.SetLogger(logr.Discard()) // Each error is reported once, by the command.
	loader := r.loader()
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("found no cluster to talk to; set KUBECONFIG or --kubeconfig")
	} else if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	config.QPS, config.Burst, config.UserAgent = 100, 200, "skeg-cli/"+version.String()
	config.WarningHandler = rest.NoWarnings{}
	s := &session{config: rest.CopyConfig(config)}
	if s.scope, err = r.scope(loader); err != nil {
		return nil, err
	}
	if config.Timeout == 0 {
		config.Timeout = 30 * time.Second
	}
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	if s.api, err = kube.NewClients(config); err != nil {
		return nil, fmt.Errorf("use the kubeconfig: %w", err)
	}
	if s.Observer, err = r.observer(kubernetes.NewClient(s.api, policy.Defaults{})); err != nil {
		return nil, err
	}
	s.Records, err = record.NewClient(config, kubernetes.ManagerCommand)
	return s, err
}

func (r *reach) scope(loader clientcmd.ClientConfig) (observe.Scope, error) {
	if _, err := labels.Parse(r.selector); err != nil {
		return observe.Scope{}, fail(exitUsage, "--selector %q is no label selector, such as team=shop", r.selector)
	}
	if r.everywhere {
		return observe.Scope{Selector: r.selector}, nil
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return observe.Scope{}, fmt.Errorf("read the kubeconfig: %w", err)
	}
	if namespace = strings.ToLower(strings.TrimSpace(namespace)); len(validation.IsDNS1123Label(namespace)) > 0 {
		return observe.Scope{}, fail(exitUsage, "--namespace %q is no namespace's name", namespace)
	}
	return observe.Scope{Namespace: namespace, Selector: r.selector}, nil
}

// registryOptions reads the registry flags' variables, and no others: a stray DEBUG must not reach a command.
func (r *reach) registryOptions() (registry.Options, error) {
	if err := daemon.ReadEnvironment(r.registryFlags, os.Environ()); err != nil {
		return registry.Options{}, &exitError{exitUsage, err}
	}
	options, err := r.registries.Options()
	if err != nil {
		return options, &exitError{exitUsage, err}
	}
	options.UserDockerConfig = true
	return options, nil
}

// observer takes a nil cluster for questions that go to registries alone.
func (r *reach) observer(cluster *kubernetes.Client) (*observe.Observer, error) {
	options, err := r.registryOptions()
	if err != nil {
		return nil, err
	}
	if cluster != nil {
		options.Secrets = cluster
	}
	registries, err := registry.New(options)
	if err != nil {
		return nil, &exitError{exitUsage, err}
	}
	o := &observe.Observer{Cluster: cluster, Registry: registries, Resolver: resolve.Resolver{Registry: registries}}
	if cluster != nil {
		o.Resolver.Verifier = cosign.New(registries, cluster)
	}
	return o, nil
}

// where words the scope for a message.
func (s *session) where() string {
	where := "in namespace " + s.scope.Namespace
	if s.scope.Namespace == "" {
		where = "in any namespace"
	}
	if s.scope.Selector != "" {
		where += " with labels " + s.scope.Selector
	}
	return where
}
