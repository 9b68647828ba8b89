package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"skeg.dev/skeg/internal/observe"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// kindRecord names an ImageUpdate where a workload could stand.
const kindRecord rollout.Kind = "ImageUpdate"

// spellings returns the words that kubectl takes for a kind. The first is the one to print.
func spellings(kind rollout.Kind) []string {
	if kind == kindRecord {
		return []string{"iu", "imageupdate", "imageupdates"}
	}
	known, _ := observe.Kind(kind)
	return append(known.ShortNames, strings.ToLower(string(kind)), known.Resource.Resource)
}

// spell names a workload so that it can be pasted into the next command.
func spell(kind rollout.Kind, name string) string { return spellings(kind)[0] + "/" + name }

// parseTarget reads TYPE/NAME, TYPE NAME or NAME. For the last, the key has no kind.
func parseTarget(args []string, kinds []rollout.Kind) (kubernetes.Key, error) {
	text := strings.ToLower(strings.TrimSpace(strings.Join(args, "/")))
	word, name, typed := strings.Cut(text, "/")
	if !typed {
		name = word
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return kubernetes.Key{}, fail(exitUsage, "%q names no single workload; write it like deploy/web", strings.Join(args, " "))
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
	return kubernetes.Key{}, fail(exitUsage, "this command takes no %q; it takes a %s", word, strings.Join(known, ", "))
}

// kindOf returns the kind that a word such as deploy or deployments.apps names, or nothing.
func kindOf(word string, kinds []rollout.Kind) rollout.Kind {
	word, _, _ = strings.Cut(strings.ToLower(word), ".")
	for _, kind := range kinds {
		if slices.Contains(spellings(kind), word) {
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

// refuseEmpty is for flags that narrow what a command changes. A script's unset variable must not widen that.
func refuseEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flag(name); flag.Changed && strings.TrimSpace(flag.Value.String()) == "" {
			return fail(exitUsage, "--%s is empty; give it a value, or leave it out", name)
		}
	}
	return nil
}

// locate turns arguments into a key. A bare name must belong to one workload only.
func (s *session) locate(ctx context.Context, args []string, kinds []rollout.Kind) (kubernetes.Key, error) {
	key, err := parseTarget(args, kinds)
	if err != nil {
		return key, err
	}
	if key.Namespace = s.scope.Namespace; key.Namespace == "" || s.scope.Selector != "" {
		return key, fail(exitUsage, "a workload's name goes with -n, not with -A or -l")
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
		return key, fail(exitUsage, "%q could be %s or %s; say which", key.Name, spell(found[0], key.Name), spell(found[1], key.Name))
	case len(found) == 0 && forbidden != nil:
		return key, forbidden
	case len(found) == 0:
		return key, fail(exitNoMatch, "there is no workload %q %s", key.Name, s.where())
	}
	key.Kind = found[0]
	return key, nil
}

// situation reads the workload that the arguments name.
func (s *session) situation(ctx context.Context, args []string) (plan.Situation, error) {
	key, err := s.locate(ctx, args, observe.UpdatableKinds())
	if err != nil {
		return plan.Situation{}, err
	}
	situation, err := s.Situation(ctx, key)
	if apierrors.IsNotFound(err) {
		err = fail(exitNoMatch, "there is no %s %q %s", key.Kind, key.Name, s.where())
	}
	return situation, err
}

// situations reads the named workload, which must have a policy, or else all in scope that have one.
func (s *session) situations(ctx context.Context, args []string) ([]plan.Situation, error) {
	if len(args) == 0 {
		return s.Situations(ctx, s.scope)
	}
	situation, err := s.situation(ctx, args)
	if err == nil && !observe.Addressed(situation) {
		err = fail(exitNoMatch, "%s", unmanaged(situation.Key))
	}
	return []plan.Situation{situation}, err
}

func unmanaged(key kubernetes.Key) string {
	name := spell(key.Kind, key.Name)
	return fmt.Sprintf("%s has no policy; to give it one: kubectl -n %s annotate %s skeg.dev/policy=minor", name, key.Namespace, name)
}
