package update

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
)

// A workload keeps its newest minRecords records whatever their age, and up to maxRecords while they are recent.
// It also keeps the older ones that still matter.
const (
	minRecords = 10
	maxRecords = 100
)

// quotaDelay is how long a quota's usage may take to show that a record was deleted.
const quotaDelay = 10 * time.Second

// SaveError is the API server's refusal to store a record. The zero SaveError is none.
type SaveError struct {
	Message string
	// Quota is true if a ResourceQuota is the cause.
	Quota bool
	// Since is when the first of the refusals came.
	Since time.Time
}

// recoverRecords repairs the records after a restore from a backup, and creates again those that were deleted mid-rollout.
func (d *decision) recoverRecords() {
	for _, u := range d.All {
		owned := slices.ContainsFunc(u.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == d.UID })
		// A generation never falls. So either the cache is behind, or this is a restored workload that counts from 1 again.
		ahead := u.Delivered() && u.Status.Rollout.Generation > max(d.Rollout.Generation, 1)
		if owned && !ahead {
			continue
		}
		d.needLiveRead()
		d.edit(u, func(record *v1alpha1.ImageUpdate) {
			if !owned {
				record.OwnerReferences = d.ownerReferences()
			}
			if ahead {
				record.Status.Rollout.Generation = max(d.Rollout.Generation, 1)
			}
		})
	}
	for _, u := range d.All {
		if !u.IsUpdate() {
			d.markRecorded(u)
		} else if u.Status.Phase == "" {
			d.inferOutcome(u)
		}
	}
	for _, record := range d.facts.Local.Rolling {
		if d.Update(record.Name) == nil {
			d.needLiveRead() // The records may have gone because the workload was deleted.
			d.edit(ReadUpdate(record), func(again *v1alpha1.ImageUpdate) { again.UID, again.ResourceVersion = "", "" })
		}
	}
}

// inferOutcome handles a record that was restored without its status, as Velero does by default. What became of
// it follows from the other records and from the template. If they show nothing, it counts as pending.
func (d *decision) inferOutcome(u *Update) {
	inTemplate := u.AnyChange(func(c *Change) bool { return d.Image(c.Name) != nil && d.Image(c.Name).templateMatches(c.To) })
	switch undo := d.RollbackOf(u); {
	case undo != nil:
		d.restoreOutcome(u, v1alpha1.PhaseFailed, "it was rolled back by "+undo.Name)
	case inTemplate && len(u.Voters(v1alpha1.DecisionReject)) == 0:
		d.restoreOutcome(u, v1alpha1.PhaseApplied, "the pod template has its image")
	}
}

func (d *decision) keepRollingRecords() {
	d.plan.Local.Rolling = nil
	for _, u := range append(d.InStage(Delivering, Converging), filter(d.Updates, (*Update).IsProposed)...) {
		d.plan.Local.Rolling = append(d.plan.Local.Rolling, u.ImageUpdate)
	}
}

// warnOfLostRecords covers records that were deleted while no daemon ran. Only the field manager then shows that
// an image is Skeg's doing, and only a live read has that, so it is checked once per generation that has failing pods.
func (d *decision) warnOfLostRecords() {
	unexplained := filter(d.Tracked(), func(img *ImageState) bool { return img.Failing && len(img.Changes) == 0 })
	if len(unexplained) == 0 || d.plan.Local.writersCheckedAt == d.Rollout.Generation {
		return
	}
	d.needLiveRead()
	d.plan.Local.writersCheckedAt = d.Rollout.Generation
	for _, img := range unexplained {
		if img.Writer.Manager == managerDaemon {
			d.addWarning(LevelError, reasonRecordLost, fmt.Sprintf("container %s fails on %s, which Skeg wrote, but the record of that "+
				"update is gone, so Skeg cannot roll it back; set a good image yourself, or push a fix", img.Name, img.Spec))
		}
	}
}

// prune deletes the old records that nothing depends on. If a quota is full, it makes room among the newer ones too.
func (d *decision) prune() {
	refusal := d.facts.SaveError
	prunable := func(u *Update) bool {
		unchanged := d.Update(u.Name).ImageUpdate == u.ImageUpdate
		return unchanged && d.stored.isPrunable(u)
	}
	toDelete := filter(d.expiredRecords(), prunable)
	spare := filter(d.stored.All, prunable)
	if refusal.Quota && len(toDelete) == 0 && len(spare) > 0 && d.now.Sub(d.plan.Local.prunedAt) >= quotaDelay {
		toDelete, d.plan.Local.prunedAt = spare[:1], d.now
	}
	for _, u := range toDelete {
		d.plan.Prune = append(d.plan.Prune, u.ImageUpdate)
	}
	// Do not warn while a recent deletion may still free the quota.
	makesRoom := refusal.Quota && d.now.Sub(refusal.Since) < 2*quotaDelay && d.now.Sub(d.plan.Local.prunedAt) < 2*quotaDelay
	if refusal.Message != "" && !makesRoom {
		d.addWarning(LevelError, reasonRecordRefused, "no update or rollback can go ahead, since its record cannot be stored: "+refusal.Message)
	}
}

// expiredRecords returns the records that neither their age nor their place among the newest keeps.
func (d *decision) expiredRecords() (expired []*Update) {
	all := d.stored.All
	for i, u := range all[:max(0, len(all)-minRecords)] {
		if i < len(all)-maxRecords || d.now.Sub(u.ChangedAt()) >= d.facts.Retention {
			expired = append(expired, u)
		}
	}
	return expired
}

func (s *State) isPrunable(u *Update) bool {
	if u.Stage != Done || u.IsSoaking() || u.OutranPullRequest() || HasUndeliveredNotices(u.ImageUpdate) {
		return false
	}
	if u == s.All[len(s.All)-1] || u == last(s.All, (*Update).IsUpdate) {
		return false
	}
	return !u.AnyChange(func(c *Change) bool {
		img := s.Image(c.Name)
		if c.isPlainBlock() && !c.retried() {
			return true // Only a person ends such a block.
		}
		if img == nil {
			// The container may get its policy back. Its changes still matter then, unless a later update went well.
			return !c.Outdated
		}
		// While the settings are invalid, nobody knows whether a baseline is in use.
		if u.isBaseline() {
			return u == img.baseline || s.Invalid != nil
		}
		stillBlocks := c.Blocked && !c.Outdated
		// Workloads that follow this one may have yet to take its last stable image.
		return c == img.Last || c == img.Retry || stillBlocks || c == last(img.Changes, (*Change).IsStable)
	})
}
