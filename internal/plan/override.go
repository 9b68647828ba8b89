package plan

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

// Overridden is someone else's change to what an update wrote.
type Overridden struct {
	Record   *v1alpha1.ImageUpdate
	Override v1alpha1.Override
	Message  string
}

// Overridden returns such a change that no record notes yet, a revert first, or nil.
// It names the field manager only if the snapshot came from the API server.
func (s Situation) Overridden(answers Answers) *Overridden {
	var other *Overridden
	for _, c := range s.Tracked() {
		u, change := s.History.LatestFor(c.Name)
		if u == nil || s.ShowsChange(*change) || s.noted(u) {
			continue
		}
		answer, answered := answers[c.Name]
		if !answered && c.Image.Digest != "" && c.Rule.FollowsDigest() {
			continue // Only the registry can tell whether this pin is older.
		}
		o := &Overridden{Record: u, Override: v1alpha1.Override{Manager: c.Writer.Manager, At: metav1.NewTime(s.Now), Images: s.imagesOf(u)}}
		o.Message = fmt.Sprintf("%s set %s to %s", managerName(c.Writer), c.Name, c.Image)
		if c.Writer.Manager != kubernetes.ManagerCommand && s.isOlder(c, *change, answer.Finding.Served) {
			o.Override.Reverted, o.Override.Reapply = true, s.mayReapply(u, c.Writer)
			o.Message = s.revertMessage(c, *change, o)
			return o
		}
		other = o
	}
	if other != nil {
		return other
	}
	if u := s.History.Rolling(); u != nil && u.Spec.Strategy == v1alpha1.StrategyRestart && s.Shows(u) && !record.Restarted(s.Workload, u) {
		return &Overridden{
			Record: u, Override: v1alpha1.Override{At: metav1.NewTime(s.Now), Reverted: true},
			Message: "the restart was undone, as by kubectl rollout undo; that stands until a newer image or skeg retry" + s.ownerAdvice(),
		}
	}
	return nil
}

// noted reports whether the record knows of the present images, or of a revert, which nothing outweighs.
func (s Situation) noted(u *v1alpha1.ImageUpdate) bool {
	return u.Status.Override != nil && (u.Status.Override.Reverted || slices.Equal(u.Status.Override.Images, s.imagesOf(u)))
}

// imagesOf returns the present images of the record's containers that are still tracked.
func (s Situation) imagesOf(u *v1alpha1.ImageUpdate) []string {
	images := make([]string, len(u.Spec.Containers))
	for i, change := range u.Spec.Containers {
		if _, tracked := s.Settings.Rule(change.Name); tracked {
			container, _ := s.Container(change.Name)
			images[i] = container.Image.String()
		}
	}
	return images
}

func (s Situation) isOlder(c Tracked, change v1alpha1.ContainerUpdate, served image.Digest) bool {
	tag, pin := c.Image.EffectiveTag(), c.Image.Digest
	switch {
	case !sameRepository(change.To, c.Container), string(pin) == change.To.Digest:
		return false
	case tag == change.To.Tag:
		// A pin was taken off, or another put on than the tag now serves.
		return pin == "" && change.From.Tag == tag || pin != "" && pin != served
	case c.Rule.Lower(change.To.Tag, tag):
		return false
	}
	return c.Rule.Lower(tag, change.To.Tag) || slices.ContainsFunc(s.History, func(u *v1alpha1.ImageUpdate) bool {
		earlier := record.Change(u, c.Name)
		return earlier != nil && !record.IsRollback(u) && earlier.From.Tag == tag
	})
}

// mayReapply allows one more try against a stale manifest, but none against a person, and no fight with a tool.
func (s Situation) mayReapply(u *v1alpha1.ImageUpdate, writer kubernetes.Writer) bool {
	if s.Settings.OnRevert != policy.OnRevertReapply || writer.ByHand || record.IsRollback(u) || record.Bad(u) {
		return false
	}
	return !slices.ContainsFunc(s.History, func(earlier *v1alpha1.ImageUpdate) bool {
		override := earlier.Status.Override
		return override != nil && override.Reapply && s.Now.Sub(override.At.Time) < time.Hour
	})
}

func (s Situation) revertMessage(c Tracked, change v1alpha1.ContainerUpdate, o *Overridden) string {
	message := fmt.Sprintf("%s put %s back to %s in place of %s; ", managerName(c.Writer), c.Name, c.Image, change.To.Image)
	switch {
	case o.Override.Reapply:
		message += "updating once more, as on-revert is reapply"
	case record.IsRollback(o.Record):
		message += "the rollback is undone, and new pods may get the image that failed"
	default:
		message += "that stands until a newer image or skeg retry"
	}
	tool := c.Writer.Tool()
	if tool == "" && !c.Writer.ByHand {
		tool = s.DeployedBy
	}
	if advice := Advice(tool); advice != "" {
		message += ". " + advice
	}
	if !c.Writer.ByHand {
		message += s.ownerAdvice()
	}
	return message
}

// ownerAdvice is a sentence to append to a revert's message. It is empty if no controller owns the workload.
func (s Situation) ownerAdvice() string {
	if s.Owner == "" {
		return ""
	}
	return ". " + s.OwnerWarning()
}

// OwnerWarning says how to live with the controller that owns the workload.
func (s Situation) OwnerWarning() string {
	return fmt.Sprintf("%s owns this %s, and may undo a change to its pod template. If it does, set the image in the owner, "+
		"or use policy digest with strategy: terminate, which leaves the spec alone", s.Owner, s.Key.Kind)
}

func managerName(writer kubernetes.Writer) string {
	if writer.Manager == "" {
		return "someone"
	}
	return fmt.Sprintf("field manager %q", writer.Manager)
}

// Advice names the setting that lets a deployment tool live with Skeg. It is empty for an unknown tool.
func Advice(tool string) string {
	switch tool {
	case kubernetes.ToolArgoCD:
		return "In the Argo CD Application, add ignoreDifferences with managedFieldsManagers: [skeg], and the sync option RespectIgnoreDifferences=true"
	case kubernetes.ToolFlux:
		return "Add the image's path, such as /spec/template/spec/containers/0/image, to spec.ignore in the Flux Kustomization " +
			"(2.9 or later) or to spec.driftDetection.ignore in the HelmRelease"
	case kubernetes.ToolHelm:
		return "Make the chart render the running image, by passing its tag to helm upgrade or reading it with lookup; " +
			"--force-conflicts puts the chart's image back. Policy digest with strategy terminate leaves the spec alone"
	}
	return ""
}
