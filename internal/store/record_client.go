package store

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/informer"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// RecordClient reads and writes ImageUpdates through the API server.
type RecordClient struct {
	rest    rest.Interface
	manager string
}

// NewRecordClient returns a client that writes under the given field manager.
func NewRecordClient(config *rest.Config, manager string) (*RecordClient, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, fmt.Errorf("register ImageUpdate: %w", err)
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", &schema.GroupVersion{Group: v1alpha1.Group, Version: v1alpha1.Version}
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = recordCodecs{serializer.NewCodecFactory(scheme).WithoutConversion()}
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("make a client for ImageUpdates: %w", err)
	}
	return &RecordClient{rest: client, manager: manager}, nil
}

// List returns the records in a namespace, or in all if it is empty, by the workload that they name.
func (c *RecordClient) List(ctx context.Context, namespace string) (map[kubernetes.Key]update.History, error) {
	return collectRecords(ctx, c.source(namespace))
}

// Named returns the records that name one workload.
func (c *RecordClient) Named(ctx context.Context, key kubernetes.Key) (update.History, error) {
	source := c.source(key.Namespace)
	if len(validation.IsValidLabelValue(key.Name)) == 0 {
		source.LabelSelector = update.WorkloadLabel + "=" + key.Name
	}
	histories, err := collectRecords(ctx, source)
	return histories[key], err
}

func collectRecords(ctx context.Context, source informer.Source) (map[kubernetes.Key]update.History, error) {
	histories := map[kubernetes.Key]update.History{}
	err := source.Each(ctx, func(object runtime.Object) {
		u := object.(*v1alpha1.ImageUpdate)
		histories[workloadOf(u)] = histories[workloadOf(u)].With(u)
	})
	if err != nil {
		return nil, fmt.Errorf("list ImageUpdates: %w", err)
	}
	return histories, nil
}

func (c *RecordClient) source(namespace string) informer.Source {
	return informer.Source{Client: c.rest, Resource: v1alpha1.Resource, Namespace: namespace}
}

// Get returns one record.
func (c *RecordClient) Get(ctx context.Context, namespace, name string) (*v1alpha1.ImageUpdate, error) {
	var u v1alpha1.ImageUpdate
	if err := c.rest.Get().Namespace(namespace).Resource(v1alpha1.Resource).Name(name).Do(ctx).Into(&u); err != nil {
		return nil, fmt.Errorf("read ImageUpdate %s/%s: %w", namespace, name, err)
	}
	return &u, nil
}

// Save creates a new record, or updates one on condition that it has not changed since it was read.
func (c *RecordClient) Save(ctx context.Context, u *v1alpha1.ImageUpdate) (*v1alpha1.ImageUpdate, error) {
	request := c.rest.Post()
	if u.ResourceVersion != "" {
		request = c.rest.Put().Name(u.Name)
	}
	var saved v1alpha1.ImageUpdate
	err := request.Namespace(u.Namespace).Resource(v1alpha1.Resource).Param("fieldManager", c.manager).Body(u).Do(ctx).Into(&saved)
	if err != nil {
		return nil, fmt.Errorf("save ImageUpdate %s/%s: %w", u.Namespace, u.Name, err)
	}
	return &saved, nil
}

func (c *RecordClient) delete(ctx context.Context, u *v1alpha1.ImageUpdate) error {
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &u.ResourceVersion}}
	if err := forRecord(c.rest.Delete(), u).Body(options).Do(ctx).Error(); err != nil {
		return fmt.Errorf("delete ImageUpdate %s/%s: %w", u.Namespace, u.Name, err)
	}
	return nil
}

func workloadOf(u *v1alpha1.ImageUpdate) kubernetes.Key {
	return kubernetes.Key{Kind: rollout.Kind(u.Spec.Workload.Kind), Namespace: u.Namespace, Name: u.Spec.Workload.Name}
}

// HistoryOf returns those of the records under a workload's name that belong to it. A restore from a backup gives
// the workload a new UID and then creates its records, with the old owner or with none. Records that are older
// than the workload and have another owner are left from an earlier workload of that name, and will be collected.
func HistoryOf(w *kubernetes.Workload, named update.History) update.History {
	isLeftOver := func(u *v1alpha1.ImageUpdate) bool {
		owned := slices.ContainsFunc(u.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == w.UID })
		return !owned && len(u.OwnerReferences) > 0 && u.CreationTimestamp.Time.Before(w.Created)
	}
	if !slices.ContainsFunc(named, isLeftOver) {
		return named
	}
	return slices.DeleteFunc(slices.Clone(named), isLeftOver)
}
