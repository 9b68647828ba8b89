package kubernetes

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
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

// Namespace is the part of a Namespace that Skeg uses. Callers share it, and must not change it.
type Namespace struct {
	Name string
	// Settings is nil if it has none.
	Settings *policy.Namespace

	uid             types.UID
	resourceVersion string
	created         time.Time
	// annotations has only those that are addressed to Skeg.
	annotations map[string]string
}

// GetObjectMeta lets an informer hold a Namespace.
func (n *Namespace) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Name: n.Name, ResourceVersion: n.resourceVersion}
}

func convertNamespace(object runtime.Object) *Namespace {
	from := object.(*corev1.Namespace)
	n := &Namespace{Name: from.Name, uid: from.UID, resourceVersion: from.ResourceVersion, created: from.CreationTimestamp.Time}
	n.annotations = settingsAmong(from.Annotations)
	n.Settings = policy.ParseNamespace(n.annotations)
	return n
}

// settingsAmong returns the annotations or labels that are addressed to Skeg, or nil.
func settingsAmong(all map[string]string) map[string]string {
	var settings map[string]string
	for key, value := range all {
		if !policy.IsKey(key) {
			continue
		}
		if settings == nil {
			settings = map[string]string{}
		}
		settings[key] = value
	}
	return settings
}

func (n *Namespace) settings() *policy.Namespace {
	if n == nil {
		return nil
	}
	return n.Settings
}

// isCoveredBy reports whether the namespace was created after a freeze of all namespaces began. Either may be nil.
func (n *Namespace) isCoveredBy(system *Namespace) bool {
	if n == nil || system == nil || system.Settings.Err() != nil {
		return false
	}
	since, err := time.Parse(time.RFC3339, system.annotations[freezeAllSince])
	return err == nil && !n.created.Before(since)
}

// withFreezeOf gives a new namespace the freeze of all namespaces, unless it has one of its own.
func (n *Namespace) withFreezeOf(system *Namespace) *Namespace {
	if !n.isCoveredBy(system) || !n.Settings.Freeze().Until.IsZero() {
		return n
	}
	frozen := *n
	frozen.annotations = map[string]string{}
	maps.Copy(frozen.annotations, n.annotations)
	for _, key := range []string{freezeUntil, freezeReason, freezeBy} {
		frozen.annotations[key] = system.annotations[key]
	}
	frozen.Settings = policy.ParseNamespace(frozen.annotations)
	return &frozen
}

func (c *Client) getNamespace(ctx context.Context, name string) (*Namespace, error) {
	object, err := c.api.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read Namespace %s: %w", name, err)
	}
	return convertNamespace(object), nil
}

// Namespaces reads one Namespace, or all of them if the name is empty.
func (c *Client) Namespaces(ctx context.Context, name string) (map[string]*Namespace, error) {
	found := map[string]*Namespace{}
	var err error
	if name == "" {
		err = c.listEach(ctx, corev1.GroupName, "namespaces", "", "", func(object runtime.Object) {
			n := convertNamespace(object)
			found[n.Name] = n
		})
	} else {
		found[name], err = c.getNamespace(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	system := found[metav1.NamespaceSystem]
	if system == nil {
		system = c.systemNamespace(ctx)
	}
	for name, n := range found {
		found[name] = n.withFreezeOf(system)
	}
	return found, nil
}

// systemNamespace returns kube-system, or nil. Few people may read it, and the daemon's records show its effect to the others.
func (c *Client) systemNamespace(ctx context.Context) *Namespace {
	if c.cache != nil {
		return c.cache.Namespace(metav1.NamespaceSystem)
	}
	system, _ := c.getNamespace(ctx, metav1.NamespaceSystem)
	return system
}

// namespaceSettings is Namespaces for reading workloads. Without the permission, those have the settings last seen, or none.
func (c *Client) namespaceSettings(ctx context.Context, name string) (map[string]*Namespace, error) {
	found, err := c.Namespaces(ctx, name)
	switch {
	case apierrors.IsForbidden(err) && c.cache != nil:
		return map[string]*Namespace{name: c.cache.Namespace(name)}, nil
	case apierrors.IsForbidden(err), apierrors.IsNotFound(err):
		return map[string]*Namespace{}, nil
	}
	return found, err
}

// Freeze stores a freeze on a Namespace. All is true if every namespace is being frozen.
func (c *Client) Freeze(ctx context.Context, n *Namespace, f policy.Freeze, all bool) error {
	marks := n.withoutFreeze()
	marks[freezeUntil], marks[freezeBy] = new(f.Until.UTC().Format(time.RFC3339)), &f.By
	if f.Reason != "" {
		marks[freezeReason] = &f.Reason
	}
	if all && n.Name == metav1.NamespaceSystem {
		marks[freezeAllSince] = new(time.Now().UTC().Format(time.RFC3339))
	}
	return c.annotateNamespace(ctx, n, marks)
}

// Unfreeze removes a Namespace's freeze.
func (c *Client) Unfreeze(ctx context.Context, n *Namespace) error {
	marks := n.withoutFreeze()
	if system := c.systemNamespace(ctx); n.isCoveredBy(system) && system.Settings.Freeze().Holds(time.Now()) {
		// A freeze of its own that has ended keeps it from taking that of all namespaces.
		marks[freezeUntil] = new(n.created.UTC().Format(time.RFC3339))
	}
	return c.annotateNamespace(ctx, n, marks)
}

// HasFreeze reports whether the Namespace has any annotation of a freeze, valid or not.
func (n *Namespace) HasFreeze() bool { return len(n.withoutFreeze()) > 0 }

// withoutFreeze returns the marks that remove every annotation of a freeze, however it is spelled.
func (n *Namespace) withoutFreeze() map[string]*string {
	marks := map[string]*string{}
	for key := range n.annotations {
		if strings.HasPrefix(strings.ToLower(key), "skeg.dev/freeze") {
			marks[key] = nil
		}
	}
	return marks
}

func (c *Client) annotateNamespace(ctx context.Context, n *Namespace, annotations map[string]*string) error {
	body, err := json.Marshal(jsonObject{"metadata": Marks{Annotations: annotations}})
	if err == nil {
		_, err = c.api.CoreV1().Namespaces().Patch(ctx, n.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: ManagerCommand})
	}
	if err != nil {
		return fmt.Errorf("annotate Namespace %s: %w", n.Name, err)
	}
	return nil
}
