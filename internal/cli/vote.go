package cli

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/internal/update"
)

type voteOptions struct {
	configFlags
	decision v1alpha1.Decision
	digest   string
	yes      bool
}

func approveCommand() *cobra.Command {
	return voteCommand(v1alpha1.DecisionApprove, &cobra.Command{
		Use: "approve WORKLOAD|RECORD", Short: "Approve a waiting update",
		Example: "  skeg approve deploy/web\n\n  # Only if it is still the image that was tested\n  skeg approve deploy/web --digest $DIGEST",
	})
}

func rejectCommand() *cobra.Command {
	return voteCommand(v1alpha1.DecisionReject, &cobra.Command{
		Use: "reject WORKLOAD|RECORD", Short: "Reject a waiting update, and block its image",
		Example: "  skeg reject deploy/web\n  skeg reject imageupdate/web-1f3a-7",
	})
}

func voteCommand(decision v1alpha1.Decision, cmd *cobra.Command) *cobra.Command {
	o := &voteOptions{decision: decision}
	cmd.Long = cmd.Short + ". The vote is under your\nKubernetes user name, and counts only for the digest that is shown."
	cmd.Args, cmd.ValidArgsFunction, cmd.RunE = oneTarget, o.completeWorkload(client.UpdatableKinds()), o.run
	o.bind(cmd)
	o.bindDryRun(cmd)
	cmd.Flags().StringVar(&o.digest, "digest", "", "vote only if the update is to this digest")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "do not ask first, even on a terminal")
	return cmd
}

func (o *voteOptions) run(cmd *cobra.Command, args []string) error {
	if err := rejectEmptyFlags(cmd, "digest"); err != nil {
		return err
	} else if o.digest != "" {
		digest, err := image.ParseDigest(o.digest)
		if o.digest = string(digest); err != nil {
			return &exitError{exitUsage, err}
		}
	}
	s, err := o.connect()
	if err != nil {
		return err
	}
	u, err := o.find(cmd.Context(), s, args)
	if err != nil {
		return err
	}
	actor, err := s.actor(cmd.Context())
	if err != nil {
		return err
	}
	out := newPrinter(cmd.OutOrStdout())
	printUpdate(out, u)
	if u.Status.Phase == v1alpha1.PhasePending && !o.dryRun && !o.confirm(cmd, actor.By) {
		return update.Refuse("no vote was cast")
	}
	if err := actor.Vote(cmd.Context(), u, o.decision); err != nil {
		return err
	}
	if o.decision == v1alpha1.DecisionReject {
		out.wrap("", "Rejected by "+actor.By+". The image stays blocked until skeg retry."+o.dryRunSuffix())
	} else {
		out.wrap("", "Approved by "+actor.By+"."+o.dryRunSuffix())
	}
	return nil
}

// find reads only records where it can, so that a voter needs no other permission.
func (o *voteOptions) find(ctx context.Context, s *session, args []string) (*update.Update, error) {
	kinds := append(client.UpdatableKinds(), kindRecord)
	key, err := parseTarget(args, kinds)
	if err != nil {
		return nil, err
	}
	if key.Kind == kindRecord || key.Kind == "" {
		switch record, err := s.Records.Get(ctx, s.scope.Namespace, key.Name); {
		case err == nil:
			return o.choose([]*update.Update{update.ReadUpdate(record)})
		case !apierrors.IsNotFound(err):
			return nil, err
		case key.Kind == kindRecord:
			return nil, exitErrorf(exitNoMatch, "there is no update %q %s", key.Name, s.describeScope())
		}
	}
	if key, err = s.resolveTarget(ctx, args, kinds); err != nil {
		return nil, err
	}
	history, err := s.Records.Named(ctx, key)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	gated := update.Fold(update.Workload{}, history).InStage(update.Gated)
	if len(gated) == 0 {
		return nil, exitErrorf(exitNoMatch, "no update of %s is waiting %s; if an image has just been pushed, skeg check makes the daemon look for it",
			resourceName(key.Kind, key.Name), s.describeScope())
	}
	return o.choose(gated)
}

func (o *voteOptions) choose(candidates []*update.Update) (*update.Update, error) {
	matching := slices.DeleteFunc(slices.Clone(candidates), func(u *update.Update) bool {
		return o.digest != "" && !slices.Contains(u.Digests(), o.digest)
	})
	// An update that has yet to pass upstream has not been put to the vote.
	matching = client.PreferPassedUpstream(matching)
	switch len(matching) {
	case 0:
		return nil, update.Refuse("update %s is to %s, not to the digest given", candidates[0].Name, strings.Join(candidates[0].Digests(), ", "))
	case 1:
		return matching[0], nil
	}
	var names []string
	for _, u := range matching {
		names = append(names, fmt.Sprintf("%s (%s)", resourceName(kindRecord, u.Name), u.Status.Summary.To))
	}
	return nil, exitErrorf(exitUsage, "several updates are waiting; name one of %s", strings.Join(names, ", "))
}

func printUpdate(out *printer, u *update.Update) {
	out.line(out.colourize(bold, fmt.Sprintf("Update %s of %s", u.Name, u.Status.Summary.Workload)))
	for _, c := range u.Changes {
		out.wrap("  ", fmt.Sprintf("container %s: %s -> %s", c.Name, client.ShortImage(c.From), c.To.Tag))
		out.wrap("  ", c.To.Digest)
	}
	out.wrap("  ", u.Status.Message)
}

// confirm asks first on a terminal, since the person may have expected another image than the one that is waiting.
func (o *voteOptions) confirm(cmd *cobra.Command, user string) bool {
	_, inIsTerminal := terminalFD(cmd.InOrStdin())
	if _, outIsTerminal := terminalFD(cmd.OutOrStdout()); o.yes || o.digest != "" || !inIsTerminal || !outIsTerminal {
		return true
	}
	_, _ = fmt.Fprintf(cmd.OutOrStdout(), "%s as %s? [y/N] ", o.decision, sanitize.Line(user))
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-cmd.Context().Done():
		return false
	}
}
