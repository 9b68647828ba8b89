package kubernetes

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/policy"
)

// The annotations of a freeze. The last counts only on kube-system, which only a cluster's
// administrators can edit. It extends that namespace's freeze to those created since.
const (
	freezeUntil    = "skeg.dev/freeze-until"
	freezeReason   = "skeg.dev/freeze-reason"
	freezeBy       = "skeg.dev/freeze-by"
	freezeAllSince = "skeg.dev/freeze-all-since"
)

// freezeAllMargin covers a namespace that is created while the others are listed, and a caller whose clock is ahead.
const freezeAllMargin = 5 * time.Minute

// FreezesNewNamespaces reports whether this is kube-system, with a freeze in force that new namespaces take too.
func (n *Namespace) FreezesNewNamespaces(now time.Time) bool {
	return n.Name == metav1.NamespaceSystem && n.annotations[freezeAllSince] != "" && n.Settings.Freeze().Holds(now)
}

// isCoveredBy reports whether the namespace was created after a freeze of all namespaces began. Either may be nil.
func (n *Namespace) isCoveredBy(system *Namespace) bool {
	if n == nil || system == nil || n.Name == system.Name || system.Settings.Freeze().Until.IsZero() {
		return false
	}
	since, err := time.Parse(time.RFC3339, system.annotations[freezeAllSince])
	return err == nil && !n.created.Before(since)
}

// withFreezeOf gives a new namespace the freeze of all namespaces, unless it has one of its own. One that ended before
// the namespace was created does not count, since it came with an old manifest or a backup.
func (n *Namespace) withFreezeOf(system *Namespace) *Namespace {
	if !n.isCoveredBy(system) || !n.Settings.Freeze().Until.Before(n.created) {
		return n
	}
	frozen := *n
	frozen.annotations = map[string]string{}
	maps.Copy(frozen.annotations, n.annotations)
	for key, value := range n.freezeMarks(system.Settings.Freeze()) {
		if delete(frozen.annotations, key); value != nil {
			frozen.annotations[key] = *value
		}
	}
	frozen.Settings = policy.ParseNamespace(frozen.annotations)
	return &frozen
}

// Freeze stores a freeze on a Namespace, in place of any other. All is true if every namespace is being frozen.
func (c *Client) Freeze(ctx context.Context, n *Namespace, f policy.Freeze, all bool) error {
	marks, now := n.freezeMarks(f), time.Now()
	switch {
	case n.FreezesNewNamespaces(now):
		delete(marks, freezeAllSince) // The namespaces that have been created meanwhile depend on it.
	case all && n.Name == metav1.NamespaceSystem:
		marks[freezeAllSince] = new(now.Add(-freezeAllMargin).UTC().Format(time.RFC3339))
	}
	return c.annotateNamespace(ctx, n, marks)
}

// Unfreeze removes a Namespace's freeze, in the name of a user.
func (c *Client) Unfreeze(ctx context.Context, n *Namespace, by string) error {
	marks := n.withoutFreeze()
	// A freeze of its own that has ended keeps a namespace from taking that of all namespaces. A caller who may
	// not read kube-system cannot tell whether that is needed.
	system := c.systemNamespace(ctx)
	isCovered := n.isCoveredBy(system) && system.FreezesNewNamespaces(time.Now())
	if system == nil || isCovered {
		marks = n.freezeMarks(policy.Freeze{Until: n.created, By: by})
	}
	if len(marks) == 0 {
		return nil
	}
	return c.annotateNamespace(ctx, n, marks)
}

// UnfreezeWithAll is Unfreeze for a caller that has unfrozen kube-system first.
func (c *Client) UnfreezeWithAll(ctx context.Context, n *Namespace) error {
	return c.annotateNamespace(ctx, n, n.withoutFreeze())
}

// HasFreeze reports whether the Namespace has any annotation of a freeze, valid or not.
func (n *Namespace) HasFreeze() bool { return len(n.withoutFreeze()) > 0 }

// freezeMarks returns the marks that replace the Namespace's freeze.
func (n *Namespace) freezeMarks(f policy.Freeze) map[string]*string {
	marks := n.withoutFreeze()
	marks[freezeUntil], marks[freezeBy] = new(f.Until.UTC().Format(time.RFC3339)), &f.By
	if f.Reason != "" {
		marks[freezeReason] = &f.Reason
	}
	return marks
}

// withoutFreeze returns the marks that remove every annotation of a freeze, however it is spelled.
func (n *Namespace) withoutFreeze() map[string]*string {
	marks := map[string]*string{}
	for key := range n.annotations {
		if strings.HasPrefix(strings.ToLower(key), strings.TrimSuffix(freezeUntil, "-until")) {
			marks[key] = nil
		}
	}
	return marks
}

func (c *Client) annotateNamespace(ctx context.Context, n *Namespace, annotations map[string]*string) error {
	body, err := json.Marshal(jsonObject{"metadata": Marks{Annotations: annotations}})
	if err == nil {
		options := metav1.PatchOptions{FieldManager: ManagerCommand}
		_, err = c.api.CoreV1().Namespaces().Patch(ctx, n.Name, types.MergePatchType, body, options)
	}
	if err != nil {
		return fmt.Errorf("annotate Namespace %s: %w", n.Name, err)
	}
	return nil
}
