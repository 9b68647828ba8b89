package update

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/policy"
)

// Warning is something that the workload's owner should know, and that belongs to no record.
type Warning struct {
	// Level is empty if the warning is only an Event and a log line. Otherwise it is also sent as a notice.
	Level           Level
	Reason, Message string
}

// InvalidSettingsWarning returns the warning for a workload or a Namespace that has a bad setting.
func InvalidSettingsWarning(err error) Warning {
	return Warning{LevelWarn, ReasonInvalidSettings, CleanMessage("updates are stopped: " + err.Error())}
}

// SlowReadsWarning returns the warning for a step that cannot be taken, since the reads before it outlast the registry's answer.
func SlowReadsWarning() Warning {
	return Warning{LevelWarn, reasonSlowReads, "reading the workload, its pods and its upstreams takes over " + FreshFor.String() +
		", so the registry's answer is too old by then to act on; Skeg keeps trying"}
}

func (d *decision) addWarning(level Level, reason, message string) {
	d.plan.Warnings = append(d.plan.Warnings, Warning{level, reason, CleanMessage(message)})
}

func (d *decision) warn() {
	// A bad value on the Namespace is reported there, and not on each of its workloads.
	if d.Invalid != nil && !errors.Is(d.Invalid, policy.ErrNamespace) {
		d.plan.Warnings = append(d.plan.Warnings, InvalidSettingsWarning(d.Invalid))
	}
	for _, warning := range d.Settings.Warnings {
		d.addWarning("", ReasonIgnoredSetting, warning)
	}
	for _, img := range d.Tracked() {
		if result := d.results[img.Name]; result != nil {
			for _, warning := range result.Warnings {
				d.addWarning("", reasonRegistryWarning, warning)
			}
		}
		d.warnOfUnpinnedTag(img)
		d.noteMissingPin(d.Image(img.Name))
	}
	d.warnOfUpstreams()
	d.warnOfUndoneGates()
	d.warnOfLostRecords()
}

// warnOfUnpinnedTag says that a gate cannot hold back a moved tag that the template names without a digest.
func (d *decision) warnOfUnpinnedTag(img *ImageState) {
	c := img.Pending()
	if c != nil && c.Update.Stage == Gated && c.movesTag() && d.Settings.Gates.Pins() && img.Spec.Digest == "" {
		d.addWarning("", reasonUnpinnedTag, fmt.Sprintf(
			"%s is not pinned yet, so a new pod can pull an image that a gate still holds; add the running digest to it", img.Spec))
	}
}

// warnBeforeWrite says what may go wrong with a change to the template.
func (d *decision) warnBeforeWrite(u *Update, write Write) {
	for _, claim := range d.SurgeClaims {
		exclusive, known := d.facts.ExclusiveClaims[claim]
		if !known {
			d.plan.Needs.Claims = append(d.plan.Needs.Claims, claim)
		} else if exclusive {
			d.edit(u, func(record *v1alpha1.ImageUpdate) {
				d.addNotice(record, EventWarning, reasonExclusiveVolume, fmt.Sprintf(
					"volume claim %s is ReadWriteOnce, and the new pod starts while the old one holds it, which deadlocks on another node; "+
						"set the Deployment's strategy to Recreate", claim))
			})
		}
	}
	if d.writeBackMethod() != "" {
		return
	}
	if d.Owner != "" {
		d.addWarning("", reasonSharedOwnership, d.ownerWarning())
	}
	if d.DeployedBy != "" && len(write.Images) > 0 {
		d.addWarning("", reasonSharedOwnership, fmt.Sprintf(
			"%s also manages this workload, and may undo or refuse Skeg's change. %s", d.DeployedBy, ToolAdvice(d.DeployedBy)))
	}
}

// ownerAdvice is a sentence to append to a revert's message. It is empty if no controller owns the workload.
func (w *Workload) ownerAdvice() string {
	if w.Owner == "" {
		return ""
	}
	return ". " + w.ownerWarning()
}

func (w *Workload) ownerWarning() string {
	return fmt.Sprintf("%s owns this %s, and may undo a change to its pod template. If it does, set the image in the owner, "+
		"or use policy digest with strategy: terminate, which leaves the spec alone", w.Owner, w.Key.Kind)
}

// ToolAdvice names the setting that lets a deployment tool work together with Skeg. It is empty for an unknown tool.
func ToolAdvice(tool string) string {
	switch tool {
	case "Argo CD":
		return "Set skeg.dev/write-back to git or pull-request. Or, in the Argo CD Application, add ignoreDifferences with managedFieldsManagers: [skeg], and the sync option RespectIgnoreDifferences=true"
	case "Flux":
		return "Set skeg.dev/write-back to git or pull-request. Or add the image's path, such as /spec/template/spec/containers/0/image, to spec.ignore in the Flux Kustomization " +
			"(2.9 or later) or to spec.driftDetection.ignore in the HelmRelease"
	case "Helm":
		return "Set skeg.dev/write-back to helm. Or make the chart render the running image, by passing its tag to helm upgrade or reading it with lookup; " +
			"--force-conflicts puts the chart's image back. Policy digest with strategy terminate leaves the spec alone"
	}
	return ""
}

// noteMissingPin warns that the registry has dropped the digest in the template, and takes that back once it returns.
// The warning is stored as a condition, so that those who do not ask the registry can show it too.
func (d *decision) noteMissingPin(img *ImageState) {
	result := d.results[img.Name]
	// An update that is going ahead replaces the pin, so it needs no warning.
	if result == nil || img.Spec.Digest == "" || !d.plan.ResultsHandled || len(d.InStage(Delivering)) > 0 {
		return
	}
	noted := img.missingPinRecord()
	if noted != nil && result.knowsPin(img) && !result.PinMissing {
		d.edit(noted, func(record *v1alpha1.ImageUpdate) {
			meta.RemoveStatusCondition(&record.Status.Conditions, conditionPinMissing)
		})
	}
	if noted != nil || !result.PinMissing {
		return
	}
	c := last(img.Changes, func(c *Change) bool { return c.Update.condition(conditionPinMissing) == nil })
	if c == nil {
		d.addWarning(LevelWarn, ReasonPinMissing, img.pinMissingMessage())
		return
	}
	d.edit(c.Update, func(record *v1alpha1.ImageUpdate) {
		setCondition(record, conditionPinMissing, ReasonPinMissing, img.pinMissingMessage(), d.now)
		d.addNotice(record, EventWarning, ReasonPinMissing, img.pinMissingMessage())
	})
}

// missingPinRecord returns the update whose condition says that the container's present image is missing, or nil.
func (img *ImageState) missingPinRecord() *Update {
	for _, c := range img.Changes {
		if condition := c.Update.condition(conditionPinMissing); condition != nil && strings.HasPrefix(condition.Message, img.pinMissingPrefix()) {
			return c.Update
		}
	}
	return nil
}

// pinMissingPrefix tells which image a stored condition is about, so its words must not change.
func (img *ImageState) pinMissingPrefix() string {
	return "the registry no longer serves " + img.Spec.String() + ","
}

func (img *ImageState) pinMissingMessage() string {
	return img.pinMissingPrefix() + " so a replacement pod may fail to pull it; let the next update go ahead, " +
		"or push that image again, and give each build a second, unique tag so that the registry keeps it"
}

// seenGates is what the last decision saw of a Deployment's gates.
type seenGates struct {
	revision string
	gates    []string
	// checked is true once it is known whether this revision came with the loss of a gate.
	checked bool
}

// warnOfUndoneGates names the gates that kubectl rollout undo has removed. Only a live read shows them, so a gate
// that disappears with a change of revision calls for one. After an undo while no daemon ran, the warning
// comes with the next live read, which is no later than the start of the next update.
func (d *decision) warnOfUndoneGates() {
	if d.Revision == "" || d.Rollout.ObservedGeneration < d.Rollout.Generation || d.Invalid != nil {
		return
	}
	before := d.facts.Local.gates
	next := seenGates{revision: d.Revision, gates: d.Settings.Gates.List(), checked: before.checked}
	if before.revision != "" && before.revision != next.revision {
		next.checked = !slices.ContainsFunc(before.gates, func(gate string) bool { return !slices.Contains(next.gates, gate) })
		if !next.checked {
			d.needLiveRead()
		}
	}
	if !next.checked && len(d.UndoneGates) > 0 {
		d.addWarning(LevelWarn, reasonGateUndone, fmt.Sprintf("a return to an earlier revision, as by kubectl rollout undo, has restored "+
			"its annotations, so this no longer holds updates: %s; set it again if it should", strings.Join(d.UndoneGates, ", ")))
	}
	next.checked = next.checked || d.LiveRead
	d.plan.Local.gates = next
}
