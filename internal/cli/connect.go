package cli

import (
	"errors"
	"fmt"
	"net/http"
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

	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/cosign"
	"skeg.dev/skeg/internal/daemon"
	"skeg.dev/skeg/internal/gitops"
	"skeg.dev/skeg/internal/helm"
	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/internal/scan"
	"skeg.dev/skeg/internal/store"
	"skeg.dev/skeg/internal/version"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/registry"
)

// configFlags select the cluster and the workloads, and configure access to registries. The cluster's flags
// are kubectl's. They come from client-go, because cli-runtime would link kustomize into the daemon.
type configFlags struct {
	kubeconfig      string
	overrides       clientcmd.ConfigOverrides
	allNamespaces   bool
	selector        string
	argoCDNamespace string
	dryRun          bool

	registries    daemon.RegistryConfig
	registryFlags *pflag.FlagSet
}

func (f *configFlags) flags() *pflag.FlagSet {
	fs := pflag.NewFlagSet("options", pflag.ContinueOnError)
	fs.StringVar(&f.kubeconfig, "kubeconfig", "", "Path to the kubeconfig file")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	names.ContextOverrideFlags.Namespace.Description, names.CurrentContext.Description = "namespace (default: the context's)", "kubeconfig context to use"
	clientcmd.BindOverrideFlags(&f.overrides, fs, names)
	fs.StringVar(&f.argoCDNamespace, "argocd-namespace", gitops.DefaultArgoCDNamespace, "namespace of Argo CD's Applications")
	f.registryFlags = pflag.NewFlagSet("registries", pflag.ContinueOnError)
	f.registries.Flags(f.registryFlags)
	fs.AddFlagSet(f.registryFlags)
	return fs
}

// bind adds the flags to a command. As in kubectl, most show only under "options".
func (f *configFlags) bind(cmd *cobra.Command) {
	fs := f.flags()
	fs.VisitAll(func(flag *pflag.Flag) { flag.Hidden = flag.Name != "namespace" && flag.Name != "context" })
	cmd.Flags().AddFlagSet(fs)
	_ = cmd.RegisterFlagCompletionFunc("namespace", f.completeNamespace) // It fails only for a missing flag.
	_ = cmd.RegisterFlagCompletionFunc("context", f.completeContext)
}

// bindScope is bind for a command that can take many workloads.
func (f *configFlags) bindScope(cmd *cobra.Command) {
	f.bind(cmd)
	cmd.Flags().BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "look in every namespace")
	cmd.Flags().StringVarP(&f.selector, "selector", "l", "", "only workloads with these labels, such as team=shop")
}

func optionsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "options", Short: "List the shared cluster and registry flags", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			_, _ = fmt.Fprint(cmd.OutOrStdout(), new(configFlags).flags().FlagUsagesWrapped(80))
		},
	}
}

// session has the clients for one cluster.
type session struct {
	*client.Client
	config *rest.Config
	api    kube.Clients
	scope  client.Scope
	// user is empty until it is needed.
	user string
}

func (f *configFlags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = f.kubeconfig, nil
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &f.overrides)
}

// connect creates the clients, and sends no request.
func (f *configFlags) connect() (*session, error) {
	klog.SetLogger(logr.Discard()) // Each error is reported once, by the command.
	loader := f.loader()
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("found no cluster to talk to; set KUBECONFIG or --kubeconfig")
	} else if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	config.QPS, config.Burst, config.UserAgent = 100, 200, "skeg-cli/"+version.String()
	config.WarningHandler = rest.NoWarnings{}
	if f.dryRun {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return dryRunTransport{next} })
	}
	s := &session{config: rest.CopyConfig(config)}
	if s.scope, err = f.scope(loader); err != nil {
		return nil, err
	}
	if config.Timeout == 0 {
		config.Timeout = 30 * time.Second
	}
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	if s.api, err = kube.NewClients(config); err != nil {
		return nil, fmt.Errorf("use the kubeconfig: %w", err)
	}
	if s.Client, err = f.newClient(kubernetes.NewClient(s.api, policy.Defaults{})); err != nil {
		return nil, err
	}
	s.Git = gitops.NewInspector(gitops.Options{Cluster: gitops.API{Client: s.api.CoreV1().RESTClient()}, ArgoCDNamespace: f.argoCDNamespace})
	s.Helm = helm.Deliverer{Core: s.api.CoreV1(), Namespaces: []string{""}}
	s.Records, err = store.NewRecordClient(config, kubernetes.ManagerCommand)
	return s, err
}

func (f *configFlags) scope(loader clientcmd.ClientConfig) (client.Scope, error) {
	if _, err := labels.Parse(f.selector); err != nil {
		return client.Scope{}, exitErrorf(exitUsage, "--selector %q is no label selector, such as team=shop", f.selector)
	}
	if f.allNamespaces {
		return client.Scope{Selector: f.selector}, nil
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return client.Scope{}, fmt.Errorf("read the kubeconfig: %w", err)
	}
	if namespace = strings.ToLower(strings.TrimSpace(namespace)); len(validation.IsDNS1123Label(namespace)) > 0 {
		return client.Scope{}, exitErrorf(exitUsage, "--namespace %q is no namespace's name", namespace)
	}
	return client.Scope{Namespace: namespace, Selector: f.selector}, nil
}

// registryOptions reads only the variables of the registry flags, so that an unrelated DEBUG does not affect a command.
func (f *configFlags) registryOptions() (registry.Options, error) {
	if err := daemon.ReadEnvironment(f.registryFlags, os.Environ()); err != nil {
		return registry.Options{}, &exitError{exitUsage, err}
	}
	options, err := f.registries.Options()
	if err != nil {
		return options, &exitError{exitUsage, err}
	}
	options.UserDockerConfig = true
	return options, nil
}

// newClient takes a nil cluster if only registries will be asked.
func (f *configFlags) newClient(cluster *kubernetes.Client) (*client.Client, error) {
	options, err := f.registryOptions()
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
	c := &client.Client{Cluster: cluster, Registry: registries, Resolver: scan.Resolver{Registry: registries}}
	if cluster != nil {
		c.Resolver.Verifier = cosign.New(registries, cluster)
	}
	return c, nil
}

// describeScope returns a phrase such as "in namespace shop".
func (s *session) describeScope() string {
	text := "in namespace " + s.scope.Namespace
	if s.scope.Namespace == "" {
		text = "in any namespace"
	}
	if s.scope.Selector != "" {
		text += " with labels " + s.scope.Selector
	}
	return text
}
