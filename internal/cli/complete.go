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

	"skeg.dev/skeg/internal/observe"
	"skeg.dev/skeg/provider/rollout"
)

// completionPatience is short, as a person has pressed a key.
const completionPatience = 3 * time.Second

func (r *reach) completeContext(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, _ := r.loader().RawConfig() // Without a kubeconfig there is nothing to offer.
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

func (r *reach) completeNamespace(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return r.names(cmd.Context(), corev1.SchemeGroupVersion.WithResource("namespaces"), false), cobra.ShellCompDirectiveNoFileComp
}

// completeWorkload offers the kinds, and after a slash the names of that kind.
func (r *reach) completeWorkload(kinds []rollout.Kind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		var offers []string
		word, _, slash := strings.Cut(typed, "/")
		if len(args) == 0 && !slash {
			for _, kind := range kinds {
				offers = append(offers, spell(kind, ""))
			}
			return offers, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
		if kind, known := observe.Kind(kindOf(word, kinds)); known && len(args) == 0 {
			for _, name := range r.names(cmd.Context(), kind.Resource, true) {
				offers = append(offers, word+"/"+name)
			}
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

// names lists the objects of a resource, or none if that fails.
func (r *reach) names(ctx context.Context, resource schema.GroupVersionResource, namespaced bool) []string {
	s, err := r.connect()
	if err != nil {
		return nil
	}
	namespace := metav1.NamespaceNone
	if namespaced {
		namespace = s.scope.Namespace
	}
	client, err := metadata.NewForConfig(s.config)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, completionPatience)
	defer cancel()
	list, err := client.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	var names []string
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names
}
