package record

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/informer"
)

// Client reads and writes ImageUpdates through the API server.
type Client struct {
	rest    rest.Interface
	manager string
}

// NewClient returns a client that writes under the given field manager.
func NewClient(config *rest.Config, manager string) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, fmt.Errorf("register ImageUpdate: %w", err)
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", &schema.GroupVersion{Group: v1alpha1.Group, Version: v1alpha1.Version}
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("make a client for ImageUpdates: %w", err)
	}
	return &Client{rest: client, manager: manager}, nil
}

// List returns the histories in a namespace, or in all if it is empty, by the UID of their workloads.
func (c *Client) List(ctx context.Context, namespace string) (map[types.UID]History, error) {
	histories := map[types.UID]History{}
	_, err := c.source(namespace).Each(ctx, func(object runtime.Object) {
		u := object.(*v1alpha1.ImageUpdate)
		histories[ownerOf(u)] = histories[ownerOf(u)].With(u)
	})
	if err != nil {
		return nil, fmt.Errorf("list ImageUpdates: %w", err)
	}
	return histories, nil
}

func (c *Client) source(namespace string) informer.Source {
	return informer.Source{Client: c.rest, Resource: v1alpha1.Resource, Namespace: namespace}
}

// Get returns one record.
func (c *Client) Get(ctx context.Context, namespace, name string) (*v1alpha1.ImageUpdate, error) {
	var u v1alpha1.ImageUpdate
	if err := c.rest.Get().Namespace(namespace).Resource(v1alpha1.Resource).Name(name).Do(ctx).Into(&u); err != nil {
		return nil, fmt.Errorf("read ImageUpdate %s/%s: %w", namespace, name, err)
	}
	return &u, nil
}

// Save creates a new record, or updates one on condition that it has not changed since it was read.
func (c *Client) Save(ctx context.Context, u *v1alpha1.ImageUpdate) (*v1alpha1.ImageUpdate, error) {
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

func (c *Client) delete(ctx context.Context, u *v1alpha1.ImageUpdate) error {
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &u.ResourceVersion}}
	if err := c.rest.Delete().Namespace(u.Namespace).Resource(v1alpha1.Resource).Name(u.Name).Body(options).Do(ctx).Error(); err != nil {
		return fmt.Errorf("delete ImageUpdate %s/%s: %w", u.Namespace, u.Name, err)
	}
	return nil
}

func ownerOf(u *v1alpha1.ImageUpdate) types.UID {
	for _, owner := range u.OwnerReferences {
		if owner.Kind == u.Spec.Workload.Kind && owner.Name == u.Spec.Workload.Name {
			return owner.UID
		}
	}
	return ""
}
