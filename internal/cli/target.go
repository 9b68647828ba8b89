package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// kindRecord is for commands that take an ImageUpdate in place of a workload.
const kindRecord rollout.Kind = "ImageUpdate"

// kindAliases returns the words that kubectl takes for a kind. The first is the one to print.
func kindAliases(kind rollout.Kind) []string {
	if kind == kindRecord {
		return []string{"iu", "imageupdate", "imageupdates"}
	}
	known, _ := client.Kind(kind)
	return append(known.ShortNames, strings.ToLower(string(kind)), known.Resource.Resource)
}

// resourceName names a workload so that it can be pasted into the next command.
func resourceName(kind rollout.Kind, name string) string { return kindAliases(kind)[0] + "/" + name }

// displayName is resourceName, followed by the namespace if the output covers several.
func displayName(kind rollout.Kind, name, namespace string, withNamespace bool) string {
	if withNamespace {
		return resourceName(kind, name) + " in " + namespace
	}
	return resourceName(kind, name)
}

// parseTarget reads TYPE/NAME, TYPE NAME or NAME. For the last, the key has no kind.
func parseTarget(args []string, kinds []rollout.Kind) (kubernetes.Key, error) {
	text := strings.ToLower(strings.TrimSpace(strings.Join(args, "/")))
	word, name, typed := strings.Cut(text, "/")
	if !typed {
		name = word
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return kubernetes.Key{}, exitErrorf(exitUsage, "%q names no single workload; write it like deploy/web", strings.Join(args, " "))
	} else if !typed {
		return kubernetes.Key{Name: name}, nil
	}
	if kind := kindOf(word, kinds); kind != "" {
		return kubernetes.Key{Kind: kind, Name: name}, nil
	}
	var known []string
	for _, kind := range kinds {
		known = append(known, strings.ToLower(string(kind)))
	}
	return kubernetes.Key{}, exitErrorf(exitUsage, "this command takes no %q; it takes a %s", word, strings.Join(known, ", "))
}

// kindOf returns the kind that a word such as deploy or deployments.apps names, or nothing.
func kindOf(word string, kinds []rollout.Kind) rollout.Kind {
	word, _, _ = strings.Cut(strings.ToLower(word), ".")
	for _, kind := range kinds {
		if slices.Contains(kindAliases(kind), word) {
			return kind
		}
	}
	return ""
}

// oneTarget is the Args of a command that needs a workload.
func oneTarget(cmd *cobra.Command, args []string) error {
	if len(args) == 0 || len(args) > 2 {
		return fmt.Errorf("name one workload, as in: %s deploy/web", cmd.CommandPath())
	}
	return nil
}

// rejectEmptyFlags is for flags that narrow what a command changes. A script's unset variable must not widen that.
func rejectEmptyFlags(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flag(name); flag.Changed && strings.TrimSpace(flag.Value.String()) == "" {
			return exitErrorf(exitUsage, "--%s is empty; give it a value, or leave it out", name)
		}
	}
	return nil
}

// resolveTarget turns arguments into a key. A bare name must belong to one workload only.
func (s *session) resolveTarget(ctx context.Context, args []string, kinds []rollout.Kind) (kubernetes.Key, error) {
	key, err := parseTarget(args, kinds)
	if err != nil {
		return key, err
	}
	if key.Namespace = s.scope.Namespace; key.Namespace == "" || s.scope.Selector != "" {
		return key, exitErrorf(exitUsage, "a workload's name goes with -n, not with -A or -l")
	} else if key.Kind != "" {
		return key, nil
	}
	var found []rollout.Kind
	var forbidden error
	for _, kind := range slices.DeleteFunc(slices.Clone(kinds), func(k rollout.Kind) bool { return k == kindRecord }) {
		switch _, err := s.Cluster.Read(ctx, kubernetes.Key{Kind: kind, Namespace: key.Namespace, Name: key.Name}); {
		case err == nil:
			found = append(found, kind)
		case apierrors.IsForbidden(err):
			forbidden = err
		case !apierrors.IsNotFound(err):
			return key, err
		}
	}
	switch {
	case len(found) > 1:
		return key, exitErrorf(exitUsage, "%q could be %s or %s; say which", key.Name, resourceName(found[0], key.Name), resourceName(found[1], key.Name))
	case len(found) == 0 && forbidden != nil:
		return key, forbidden
	case len(found) == 0:
		return key, exitErrorf(exitNoMatch, "there is no workload %q %s", key.Name, s.describeScope())
	}
	key.Kind = found[0]
	return key, nil
}

// workload reads the workload that the arguments name.
func (s *session) workload(ctx context.Context, args []string) (*client.Workload, error) {
	key, err := s.resolveTarget(ctx, args, client.UpdatableKinds())
	if err != nil {
		return nil, err
	}
	w, err := s.Get(ctx, key)
	if apierrors.IsNotFound(err) {
		err = exitErrorf(exitNoMatch, "there is no %s %q %s", key.Kind, key.Name, s.describeScope())
	}
	return w, err
}

// workloads reads the named workload, which must have settings for Skeg, or else all in scope that have some.
func (s *session) workloads(ctx context.Context, args []string) ([]*client.Workload, error) {
	if len(args) == 0 {
		return s.List(ctx, s.scope)
	}
	w, err := s.workload(ctx, args)
	if err != nil {
		return nil, err
	}
	if !w.Source.HasSettings() {
		return nil, exitErrorf(exitNoMatch, "%s", noPolicyMessage(w.Key))
	}
	return []*client.Workload{w}, nil
}

func noPolicyMessage(key kubernetes.Key) string {
	name := resourceName(key.Kind, key.Name)
	return fmt.Sprintf("%s has no policy; to give it one: kubectl -n %s annotate %s skeg.dev/policy=minor", name, key.Namespace, name)
}
