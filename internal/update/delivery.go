package update

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// Write is a change to the pod template.
type Write struct {
	// Images has the new images, by container.
	Images map[string]image.Reference
	// RestartFor, unless empty, becomes the workload's RestartedFor.
	RestartFor string
}

func (w Write) isEmpty() bool { return len(w.Images) == 0 && w.RestartFor == "" }

// Delivery is the state of the last call to the deliverer about one update. It is zero if this process has made none.
type Delivery struct {
	Kind  ActionKind
	State DeliveryState
	// Receipt is zero unless the call has succeeded.
	Receipt
	EndedAt time.Time
	// Err is the text of the call's error. Refused is true if the change is not allowed, or cannot
	// be made until someone acts. Waiting is true if nothing is wrong, and it is only too early.
	Err              string
	Refused, Waiting bool
	// FailingSince is when the first of the calls failed, and RetryAt is when to make the next one.
	FailingSince, RetryAt time.Time
	// WriteBack and Check are the workload's settings at the time of the call.
	WriteBack *policy.WriteBack
	Check     string
}

// DeliveryState says how a call to a deliverer stands.
type DeliveryState string

// The states of a delivery.
const (
	DeliveryRunning DeliveryState = "Running"
	// DeliverySent means that the deliverer has done its part. The template may show the change only later.
	DeliverySent      DeliveryState = "Sent"
	DeliveryFailed    DeliveryState = "Failed"
	DeliveryCancelled DeliveryState = "Cancelled"
)

func (d *decision) deliveryOf(u *Update) Delivery { return d.facts.Deliveries[u.Name] }

// call adds a call to the deliverer to the plan.
func (d *decision) call(kind ActionKind, u *Update) {
	u, stored := d.Update(u.Name), d.stored.Update(u.Name)
	action := Action{Kind: kind, Update: u.Name, Write: d.writeFor(u), Repeat: stored != nil && stored.WriteBack.Method != ""}
	if u.WriteBack.Method != "" {
		action.Known = d.knownImages(u)
	}
	// Git may lack an image that someone has put in the template by hand.
	for _, c := range filter(u.Changes, func(c *Change) bool {
		return u.WriteBack.Method.UsesGit() && !c.hasVerdictInNote() && d.Image(c.Name) != nil
	}) {
		if to, err := image.Parse(c.To.Image); err == nil {
			action.Write.Images[c.Name] = to
		}
	}
	d.plan.Actions = append(d.plan.Actions, action)
	// The facts are the caller's, so the map is copied.
	deliveries := map[string]Delivery{}
	maps.Copy(deliveries, d.facts.Deliveries)
	deliveries[u.Name], d.facts.Deliveries = Delivery{Kind: kind, State: DeliveryRunning}, deliveries
}

// isUnderWay reports whether the change may reach the template with no further call.
func (d Delivery) isUnderWay() bool { return d.State == DeliveryRunning || d.State == DeliverySent }

// patchErrorDelay is how long a patch may keep failing before the record says so.
const patchErrorDelay = 30 * time.Second

// keepsFailing reports whether the calls have failed for a while, as they do when an admission webhook hangs.
func (d Delivery) keepsFailing() bool {
	return d.State == DeliveryFailed && d.EndedAt.Sub(d.FailingSince) >= patchErrorDelay
}

func (d *decision) isUnderWay(u *Update) bool { return u.AwaitsMerge() || d.deliveryOf(u).isUnderWay() }

// isCancelled also counts a cancellation that cannot succeed, as when the Secret is gone or
// the workload no longer uses that server. To wait for it would stop the workload's updates for good.
func (d *decision) isCancelled(u *Update, delivery Delivery) bool {
	if delivery.Kind == Cancel && delivery.State == DeliveryFailed {
		methodChanged := d.Invalid == nil && u.WriteBack.Method != d.writeBackMethod()
		return delivery.Refused || methodChanged && delivery.EndedAt.Sub(delivery.FailingSince) >= writeBackErrorDelay
	}
	return delivery.State == DeliveryCancelled
}

// mayCallDeliverer reports whether the deliverer may be called again now. A corrected setting, or skeg check, ends the backoff.
func (d *decision) mayCallDeliverer(delivery Delivery) bool {
	sameSettings := reflect.DeepEqual(delivery.WriteBack, d.Settings.WriteBack) && delivery.Check == d.Settings.Check
	if d.now.Before(delivery.RetryAt) && sameSettings {
		d.requeueBy(delivery.RetryAt)
		return false
	}
	return delivery.State != DeliveryRunning
}

// writeFor returns the part of an update that is not in the pod template yet.
func (s *State) writeFor(u *Update) Write {
	write := Write{Images: map[string]image.Reference{}}
	unpins := false
	for _, c := range u.Changes {
		to, err := image.Parse(c.To.Image)
		if img := s.Image(c.Name); err == nil && img != nil && !img.templateMatches(c.To) && !c.hasVerdictInNote() {
			write.Images[c.Name] = to
			if to.Digest == "" && c.movesTag() {
				unpins = true
			}
		}
	}
	if u.WriteBack.Method != "" {
		return write
	}
	// Removing a pin brings an earlier template back, and pods that are left from it would be taken for new ones.
	reusesOldTemplate := unpins && slices.ContainsFunc(s.Pods, func(pod rollout.Pod) bool { return pod.Live() && !pod.Current })
	restartDue := u.Spec.Strategy == v1alpha1.StrategyRestart && !s.restartedFor(u)
	if reusesOldTemplate || restartDue {
		write.RestartFor = u.Name
	}
	return write
}

// observeDelivery starts Converging as soon as the template shows a change, whoever wrote it.
func (d *decision) observeDelivery() {
	if d.Latest != nil {
		d.adoptAdmittedImages(d.Latest, d.Latest.Status.Rollout.Generation == d.Rollout.Generation)
	}
	for _, u := range d.InStage(Gated) {
		d.observeMerge(u)
	}
	for _, u := range d.InStage(Delivering) {
		delivery := d.deliveryOf(u)
		d.adoptAdmittedImages(u, delivery.Generation == d.Rollout.Generation || d.restartedFor(u))
		u = d.Update(u.Name)
		inTemplate := u.AnyChange(func(c *Change) bool { return c.IsOpen() && d.Image(c.Name) != nil }) && d.writeFor(u).isEmpty()
		if inTemplate || delivery.Generation != 0 || d.hasLanded(u) {
			d.markConverging(u)
			continue
		}
		if !delivery.isUnderWay() && !u.WriteBack.Method.UsesGit() {
			d.needLiveRead() // The write may have landed although its answer was lost.
		}
		switch {
		case u.WriteBack.Method != "":
		case delivery.Refused:
			d.noteRefusal(u, delivery.Err)
		case delivery.keepsFailing():
			d.noteWait(u, policy.Hold{Reason: reasonPatchFailing, Message: delivery.Err})
		}
	}
	for _, u := range filter(d.Updates, (*Update).AwaitsSync) {
		d.observeBranch(u)
	}
}

// hasLanded reports whether the template shows that an update has arrived, although someone has replaced a part of it since.
func (s *State) hasLanded(u *Update) bool {
	var shown, written, untouched bool
	// If the deliverer is slow, a deployment tool writes the template, and a person may have put one image back since.
	byTool, undoneByHand := false, true
	for _, c := range u.Changes {
		switch img := s.Image(c.Name); {
		case img == nil, c.From.Image == c.To.Image, c.hasVerdictInNote():
		case img.Spec.String() == c.From.Image:
			untouched, undoneByHand = true, undoneByHand && img.Writer.ByHand
		case img.templateMatches(c.To):
			shown, written, byTool = true, written || img.Writer.Manager == managerDaemon, byTool || img.Writer.Tool != ""
		}
	}
	// If another container is untouched, a person may have set this image while the delivery was on its way.
	return written || byTool && undoneByHand || shown && !untouched
}

// podsWithoutUpdate returns the pods that are known to be from a template that lacked the update.
func (s *State) podsWithoutUpdate(u *Update) []rollout.Pod {
	observed := s.Rollout.ObservedGeneration >= s.Rollout.Generation
	return filter(s.Pods, func(pod rollout.Pod) bool {
		lacksImage := slices.ContainsFunc(s.Images, func(img *ImageState) bool {
			return u.Change(img.Name) != nil && !s.hasTemplateImage(&pod, img.Container)
		})
		fromOldRevision := observed && !pod.Current
		return lacksImage || fromOldRevision
	})
}

// adoptAdmittedImages renames an update's images to what the API server stored, since mutating admission may move an
// image to another registry. If wroteLast is true, the update's write is known to be the last change to the workload.
func (d *decision) adoptAdmittedImages(u *Update, wroteLast bool) {
	for i, c := range u.Changes {
		img := d.Image(c.Name)
		if img == nil || img.templateMatches(c.To) {
			continue
		}
		// A field that admission has changed still belongs to the manager that wrote it.
		if isOwnWrite := wroteLast || img.Writer.Manager == managerDaemon; !isOwnWrite || !c.wasRewrittenTo(img.Spec) {
			continue
		}
		d.edit(u, func(record *v1alpha1.ImageUpdate) {
			stored := &record.Spec.Containers[i]
			stored.To.Image = img.Spec.String()
			// A rollback would be rewritten in the same way, so it must look for the last good image in the same place.
			if good, err := image.Parse(c.LastGood.Image); err == nil {
				stored.LastGood.Image = img.Spec.With(good.Tag, good.Digest).String()
			}
		})
	}
}

// wasRewrittenTo reports whether the stored image is the change's target under another name.
func (c *Change) wasRewrittenTo(stored image.Reference) bool {
	written, err := image.Parse(c.To.Image)
	if err != nil || stored.Name == written.Name || stored.String() == c.From.Image {
		return false
	}
	return stored.EffectiveTag() == c.To.Tag && (stored.Digest == "" || string(stored.Digest) == c.To.Digest)
}
