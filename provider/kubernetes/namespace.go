package kubernetes

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/policy"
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
