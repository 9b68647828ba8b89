package store

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"skeg.dev/skeg/api/v1alpha1"
)

// SetVote adds a vote to a record, or replaces that person's earlier one.
// It fails if the record has changed since it was read.
func (c *RecordClient) SetVote(ctx context.Context, u *v1alpha1.ImageUpdate, vote v1alpha1.Vote) error {
	if i := slices.IndexFunc(u.Spec.Votes, func(v v1alpha1.Vote) bool { return v.By == vote.By }); i >= 0 {
		return c.patch(ctx, u, operation{Op: "replace", Path: fmt.Sprint("/spec/votes/", i), Value: vote})
	}
	return c.patch(ctx, u, appendOperation("/spec/votes", u.Spec.Votes, vote))
}

// AppendRequest adds a request to a record, on condition that the record has not changed since it was read.
func (c *RecordClient) AppendRequest(ctx context.Context, u *v1alpha1.ImageUpdate, request v1alpha1.Request) error {
	return c.patch(ctx, u, appendOperation("/spec/requests", u.Spec.Requests, request))
}

// operation is one step of a JSON patch (RFC 6902).
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func appendOperation[T any](path string, list []T, item T) operation {
	if len(list) == 0 {
		return operation{Op: "add", Path: path, Value: []T{item}}
	}
	return operation{Op: "add", Path: path + "/-", Value: item}
}

// patch changes only what the operation names, so it keeps the fields that a later release has added to the record.
func (c *RecordClient) patch(ctx context.Context, u *v1alpha1.ImageUpdate, change operation) error {
	// The API server answers with a conflict if the patched object has an outdated resource version.
	condition := operation{Op: "replace", Path: "/metadata/resourceVersion", Value: u.ResourceVersion}
	patch, err := json.Marshal([]operation{condition, change})
	if err != nil {
		return fmt.Errorf("encode a patch for ImageUpdate %s/%s: %w", u.Namespace, u.Name, err)
	}
	err = c.strictWrite(c.rest.Patch(types.JSONPatchType), u).Body(patch).Do(ctx).Error()
	if apierrors.IsForbidden(err) {
		err = c.patchByUpdate(ctx, u, patch)
	}
	if err != nil {
		return fmt.Errorf("save ImageUpdate %s/%s: %w", u.Namespace, u.Name, err)
	}
	return nil
}

// patchByUpdate applies the patch to the stored JSON and sends the result. Roles that were
// written for the first release grant update and not patch, and they must keep working.
func (c *RecordClient) patchByUpdate(ctx context.Context, u *v1alpha1.ImageUpdate, patch []byte) error {
	stored, err := forRecord(c.rest.Get(), u).Do(ctx).Raw()
	if err != nil {
		return err
	}
	operations, err := jsonpatch.DecodePatch(patch)
	if err != nil {
		return err
	}
	patched, err := operations.Apply(stored)
	if err != nil {
		return err
	}
	update := c.strictWrite(c.rest.Put(), u).SetHeader("Content-Type", runtime.ContentTypeJSON)
	return update.Body(patched).Do(ctx).Error()
}

// strictWrite makes the API server refuse a field that an older CRD lacks. It would otherwise drop the field,
// and a request for one image would then count for all the images of its record.
func (c *RecordClient) strictWrite(request *rest.Request, u *v1alpha1.ImageUpdate) *rest.Request {
	return forRecord(request, u).Param("fieldManager", c.manager).Param("fieldValidation", metav1.FieldValidationStrict)
}

func forRecord(request *rest.Request, u *v1alpha1.ImageUpdate) *rest.Request {
	return request.Namespace(u.Namespace).Resource(v1alpha1.Resource).Name(u.Name)
}
