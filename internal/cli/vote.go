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
	"skeg.dev/skeg/internal/action"
	"skeg.dev/skeg/internal/observe"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/internal/survey"
)

type ballot struct {
	reach
	decision v1alpha1.Decision
	digest   string
	yes      bool
}

func approveCommand() *cobra.Command {
	return voteCommand(v1alpha1.DecisionApprove, &cobra.Command{
		Use: "approve WORKLOAD|RECORD", Short: "Vote for a waiting update",
		Example: "  skeg approve deploy/web\n\n  # Only if it is still the image that was tested\n  skeg approve deploy/web --digest $DIGEST",
	})
}

func rejectCommand() *cobra.Command {
	return voteCommand(v1alpha1.DecisionReject, &cobra.Command{
		Use: "reject WORKLOAD|RECORD", Short: "End a waiting update, and block its image",
		Example: "  skeg reject deploy/web\n  skeg reject imageupdate/web-1f3a-7",
	})
}

func voteCommand(decision v1alpha1.Decision, cmd *cobra.Command) *cobra.Command {
	b := &ballot{decision: decision}
	cmd.Long = cmd.Short + ". The vote is in the name that\nKubernetes knows you by, and holds for the digest that is shown."
	cmd.Args, cmd.ValidArgsFunction, cmd.RunE = oneTarget, b.completeWorkload(observe.UpdatableKinds()), b.run
	b.bind(cmd)
	cmd.Flags().StringVar(&b.digest, "digest", "", "vote only if the update is to this digest")
	cmd.Flags().BoolVarP(&b.yes, "yes", "y", false, "do not ask first, even on a terminal")
	return cmd
}

func (b *ballot) run(cmd *cobra.Command, args []string) error {
	if err := refuseEmpty(cmd, "digest"); err != nil {
		return err
	} else if b.digest != "" {
		digest, err := image.ParseDigest(b.digest)
		if b.digest = string(digest); err != nil {
			return &exitError{exitUsage, err}
		}
	}
	s, err := b.connect()
	if err != nil {
		return err
	}
	u, err := b.find(cmd.Context(), s, args)
	if err != nil {
		return err
	}
	actor, err := s.actor(cmd.Context())
	if err != nil {
		return err
	}
	out := newScreen(cmd.OutOrStdout())
	printBallot(out, u)
	if u.Status.Phase == v1alpha1.PhasePending && !b.confirmed(cmd, actor.By) {
		return action.Refuse("no vote was cast")
	}
	if err := actor.Vote(cmd.Context(), u, b.decision); err != nil {
		return err
	}
	if b.decision == v1alpha1.DecisionReject {
		out.say("", "Rejected by "+actor.By+". The image stays blocked until skeg retry.")
	} else {
		out.say("", "Approved by "+actor.By+".")
	}
	return nil
}

// find reads records alone where it can, so that a voter needs no other permission.
func (b *ballot) find(ctx context.Context, s *session, args []string) (*v1alpha1.ImageUpdate, error) {
	kinds := append(observe.UpdatableKinds(), kindRecord)
	key, err := parseTarget(args, kinds)
	if err != nil {
		return nil, err
	}
	var found record.History
	if key.Kind == kindRecord || key.Kind == "" {
		switch u, err := s.Records.Get(ctx, s.scope.Namespace, key.Name); {
		case err == nil:
			return b.choose(record.History{u})
		case !apierrors.IsNotFound(err):
			return nil, err
		case key.Kind == kindRecord:
			return nil, fail(exitNoMatch, "there is no update %q %s", key.Name, s.where())
		}
	}
	if key, err = s.locate(ctx, args, kinds); err != nil {
		return nil, err
	}
	histories, err := s.Records.Named(ctx, key)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	for _, history := range histories {
		found = append(found, history.Where(func(u *v1alpha1.ImageUpdate) bool { return u.Status.Phase == v1alpha1.PhasePending })...)
	}
	if len(found) == 0 {
		return nil, fail(exitNoMatch, "no update of %s is waiting %s", spell(key.Kind, key.Name), s.where())
	}
	return b.choose(found)
}

func (b *ballot) choose(candidates record.History) (*v1alpha1.ImageUpdate, error) {
	matching := candidates.Where(func(u *v1alpha1.ImageUpdate) bool {
		return b.digest == "" || slices.Contains(record.Digests(u), b.digest)
	})
	switch len(matching) {
	case 0:
		return nil, action.Refuse("update %s is to %s, not to the digest given", candidates[0].Name, strings.Join(record.Digests(candidates[0]), ", "))
	case 1:
		return matching[0], nil
	}
	var names []string
	for _, u := range matching {
		names = append(names, fmt.Sprintf("%s (%s)", spell(kindRecord, u.Name), u.Status.Summary.To))
	}
	return nil, fail(exitUsage, "several updates are waiting; name one of %s", strings.Join(names, ", "))
}

func printBallot(out *screen, u *v1alpha1.ImageUpdate) {
	out.line(out.tint(bold, fmt.Sprintf("Update %s of %s", u.Name, u.Status.Summary.Workload)))
	for _, c := range u.Spec.Containers {
		out.say("  ", fmt.Sprintf("container %s: %s -> %s", c.Name, survey.Short(c.From.Tag, image.Digest(c.From.Digest)), c.To.Tag))
		out.say("  ", c.To.Digest)
	}
	out.say("  ", u.Status.Message)
}

// confirmed asks a person, who may have expected another image than the one that now waits.
func (b *ballot) confirmed(cmd *cobra.Command, user string) bool {
	_, typing := terminal(cmd.InOrStdin())
	if _, watching := terminal(cmd.OutOrStdout()); b.yes || b.digest != "" || !typing || !watching {
		return true
	}
	_, _ = fmt.Fprintf(cmd.OutOrStdout(), "%s as %s? [y/N] ", b.decision, sanitize.Line(user))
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
