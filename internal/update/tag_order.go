package update

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/policy"
)

// maxOrderedTags is how many of the latest tags keep their place in the order. Any earlier one counts as older than all of them.
const maxOrderedTags = 50

// TagOrder is what a container with a newest policy has seen of its repository. It is stored in a baseline record.
type TagOrder struct {
	// Policy is the one that the tags were matched with. Another policy needs a new baseline.
	Policy string `json:"policy"`
	// Pushes has the latest tags that have appeared since the baseline, oldest first.
	Pushes []Push `json:"pushes,omitempty"`
	// Skipped counts the tags that last appeared together, if they were too many to put in order.
	Skipped int `json:"skipped,omitempty"`
	// Doubtful is a tag that appeared after the last push, and that may have been pushed before it. It is never deployed.
	Doubtful string `json:"doubtful,omitempty"`
	// Seen has every matching tag that is not new any more.
	Seen EncodedTagSet `json:"-"`
}

// Push is one tag that has appeared, or several whose order is unknown.
type Push struct {
	Tags []string `json:"tags"`
	// At is when a webhook announced the tag, or else when the scan that found it was asked for.
	At time.Time `json:"at"`
	// Unlisted is true while the registry's list has not shown the tag. Until it does, it may lack earlier pushes too.
	Unlisted bool `json:"unlisted,omitempty"`
}

// Append adds a push that is later than all the others.
func (o *TagOrder) Append(push Push) {
	if n := len(o.Pushes); n > 0 && push.At.Before(o.Pushes[n-1].At) {
		push.At = o.Pushes[n-1].At
	}
	o.Pushes, o.Skipped, o.Doubtful = append(slices.Clip(o.Pushes), push), 0, ""
}

// Insert adds a push at the time of its webhook. The registry may have been slow to serve it, and later pushes may be known already.
func (o *TagOrder) Insert(push Push) {
	if i := slices.IndexFunc(o.Pushes, func(p Push) bool { return p.At.After(push.At) }); i >= 0 {
		o.Pushes = slices.Insert(slices.Clone(o.Pushes), i, push)
		return
	}
	o.Append(push)
}

// Apply returns the rule with this order. A tag that a person has blocked goes below the others
// that it appeared with, which is how they can say which one is the newest.
func (o *TagOrder) Apply(rule policy.Rule, blocks []Block) policy.Rule {
	var groups [][]string
	for _, push := range o.Pushes {
		var rest []string
		for _, tag := range push.Tags {
			if slices.ContainsFunc(blocks, func(b Block) bool { return b.WholeTag && b.SparesLowerTags && b.Tag == tag }) {
				groups = append(groups, []string{tag})
			} else {
				rest = append(rest, tag)
			}
		}
		groups = append(groups, rest)
	}
	return rule.WithPushes(groups)
}

// RuleAfterPush returns the rule as it will be once the tag has been pushed. Only a tag that a newest rule has yet to see changes it.
func (img *ImageState) RuleAfterPush(tag string) policy.Rule {
	if !img.Rule.Watches(tag) {
		return img.Rule
	}
	order := *cmp.Or(img.TagOrder, &TagOrder{})
	if seen, _ := order.Seen.Decode(); seen.Has(tag) {
		return img.Rule
	}
	order.Append(Push{Tags: []string{tag}})
	return order.Apply(img.Rule, img.queryBlocks())
}

// foldTagOrder reads the container's newest baseline, unless that was taken for another repository or policy.
func (s *State) foldTagOrder(img *ImageState) {
	if !img.Rule.OrdersByPush() {
		return
	}
	u := last(s.All, func(u *Update) bool { return u.isBaseline() && u.Change(img.Name) != nil })
	if u == nil || !img.sameRepository(u.Change(img.Name).To) {
		return
	}
	order := decodeAnnotation[TagOrder](u.ImageUpdate, tagOrderAnnotation)
	// Skeg stores no push without tags, but someone may have edited the annotation.
	order.Pushes = filter(order.Pushes, func(p Push) bool { return len(p.Tags) > 0 })
	seen, stored := u.Annotations[seenTagsAnnotation]
	if order.Seen = EncodedTagSet(seen); stored && order.Policy == img.Rule.String() {
		img.baseline, img.TagOrder, img.Rule = u, &order, order.Apply(img.Rule, img.queryBlocks())
	}
}

// storeTagOrders saves the tags that the scans have seen for the first time. That changes
// the container's query, so an update to such a tag follows only from the next scan.
func (d *decision) storeTagOrders() {
	for _, img := range d.Tracked() {
		result := d.results[img.Name]
		if result == nil || result.TagOrder == nil {
			continue
		}
		u := img.baseline
		if u == nil {
			u = d.newBaseline(img)
		}
		d.edit(u, func(record *v1alpha1.ImageUpdate) {
			encodeAnnotation(record, tagOrderAnnotation, img.trimOrder(*result.TagOrder))
			metav1.SetMetaDataAnnotation(&record.ObjectMeta, seenTagsAnnotation, string(result.TagOrder.Seen))
		})
		d.markRecorded(d.Update(u.Name))
	}
}

func (d *decision) newBaseline(img *ImageState) *Update {
	record, current := d.newRecord(d.now), ImageOf(img.Spec, img.Spec.Digest)
	record.Spec.Trigger = v1alpha1.TriggerBaseline
	record.Spec.Containers = []v1alpha1.ContainerUpdate{{Name: img.Name, From: current, To: current}}
	return ReadUpdate(record)
}

// trimOrder drops the earlier tags, except those whose place still matters.
func (img *ImageState) trimOrder(order TagOrder) TagOrder {
	matters := func(tag string) bool {
		return tag == img.Spec.EffectiveTag() || slices.ContainsFunc(img.Changes, func(c *Change) bool {
			return c.To.Tag == tag && (c.Update.isPending() || c.Blocked && !c.Outdated)
		})
	}
	var kept []Push
	count := 0
	for _, push := range slices.Backward(order.Pushes) {
		if count >= maxOrderedTags {
			push.Tags = filter(push.Tags, matters)
		}
		if count, push.At = count+len(push.Tags), push.At.UTC(); len(push.Tags) > 0 {
			kept = append(kept, push)
		}
	}
	slices.Reverse(kept)
	order.Pushes = kept
	return order
}
