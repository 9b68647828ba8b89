package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"

	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/provider/rollout"
)

// completionTimeout is short, since a person is waiting at the prompt.
const completionTimeout = 3 * time.Second

func (f *configFlags) completeContext(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, _ := f.loader().RawConfig() // Without a kubeconfig there is nothing to offer.
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

func (f *configFlags) completeNamespace(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return f.listNames(cmd.Context(), corev1.SchemeGroupVersion.WithResource("namespaces"), false), cobra.ShellCompDirectiveNoFileComp
}

// completeWorkload completes the kinds, and after a slash the names of that kind.
func (f *configFlags) completeWorkload(kinds []rollout.Kind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		var completions []string
		word, _, slash := strings.Cut(typed, "/")
		if len(args) == 0 && !slash {
			for _, kind := range kinds {
				completions = append(completions, resourceName(kind, ""))
			}
			return completions, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
		if kind, known := client.Kind(kindOf(word, kinds)); known && len(args) == 0 {
			for _, name := range f.listNames(cmd.Context(), kind.Resource, true) {
				completions = append(completions, word+"/"+name)
			}
		}
		return completions, cobra.ShellCompDirectiveNoFileComp
	}
}

// listNames returns the names of a resource's objects, or nil if they cannot be listed.
func (f *configFlags) listNames(ctx context.Context, resource schema.GroupVersionResource, namespaced bool) []string {
	s, err := f.connect()
	if err != nil {
		return nil
	}
	namespace := metav1.NamespaceNone
	if namespaced {
		namespace = s.scope.Namespace
	}
	api, err := metadata.NewForConfig(s.config)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	list, err := api.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	var names []string
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names
}
