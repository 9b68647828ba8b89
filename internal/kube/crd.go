package kube

import (
	"context"
	_ "embed" // For the manifest.
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"skeg.dev/skeg/api/v1alpha1"
)

// CRDManifest is the definition, as YAML.
//
//go:embed skeg.dev_imageupdates.yaml
var CRDManifest string

// CRDInstallCommand is what an administrator runs where the daemon may not.
const CRDInstallCommand = "skeg crd | kubectl apply --server-side --force-conflicts -f -"

const (
	crdName = v1alpha1.Resource + "." + v1alpha1.Group
	crdPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + crdName
	// revisionKey rises with each release that changes the schema, so that an old replica never downgrades it.
	revisionKey = "skeg.dev/schema-revision"
)

// CRDState is how the cluster's definition compares with this build's.
type CRDState int

// The states.
const (
	CRDMissing CRDState = iota
	CRDOutdated
	// CRDCurrent also covers a newer definition, and one that is served but may not be read.
	CRDCurrent
)

type definition struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Versions []map[string]any `json:"versions"`
	} `json:"spec"`
}

func (d definition) revision() int {
	revision, _ := strconv.Atoi(d.Metadata.Annotations[revisionKey])
	return revision
}

// CheckCRD compares the cluster's definition with this build's. Any REST client of the cluster will do.
func CheckCRD(ctx context.Context, client rest.Interface) (CRDState, error) {
	body, err := client.Get().AbsPath(crdPath).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx).Raw()
	if apierrors.IsForbidden(err) {
		if err = served(ctx, client); err == nil {
			return CRDCurrent, nil
		}
	}
	if apierrors.IsNotFound(err) {
		return CRDMissing, nil
	}
	var theirs, ours definition
	if err = errors.Join(err, yaml.Unmarshal(body, &theirs), yaml.Unmarshal([]byte(CRDManifest), &ours)); err != nil {
		return CRDMissing, fmt.Errorf("read CRD %s: %w", crdName, err)
	}
	if theirs.revision() > ours.revision() || reflect.DeepEqual(theirs.Spec, ours.Spec) {
		return CRDCurrent, nil
	}
	return CRDOutdated, nil
}

func served(ctx context.Context, client rest.Interface) error {
	return client.Get().AbsPath("/apis", v1alpha1.Group, v1alpha1.Version).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx).Error()
}

// EnsureCRD brings the definition up to date, and returns once the API server serves it.
func EnsureCRD(ctx context.Context, client rest.Interface) error {
	state, err := CheckCRD(ctx, client)
	if err != nil {
		return err
	}
	if state != CRDCurrent {
		err = client.Patch(types.ApplyPatchType).AbsPath(crdPath).SetHeader("Accept", runtime.ContentTypeJSON).
			Param("fieldManager", "skeg").Param("force", "true").Body([]byte(CRDManifest)).Do(ctx).Error()
	}
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("the CRD %s is missing or outdated, and this account may not install it; have an administrator run: %s", crdName, CRDInstallCommand)
	case err != nil:
		return fmt.Errorf("install CRD %s: %w", crdName, err)
	}
	err = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 20*time.Second, true, func(ctx context.Context) (bool, error) {
		return served(ctx, client) == nil, nil
	})
	if err != nil {
		return fmt.Errorf("wait for the API server to serve %s: %w", crdName, err)
	}
	return nil
}
