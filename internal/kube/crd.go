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
	"skeg.dev/skeg/provider/kubernetes"
)

// CRDManifest is the CustomResourceDefinition of ImageUpdate, as YAML.
//
//go:embed skeg.dev_imageupdates.yaml
var CRDManifest string

// CRDInstallCommand is the command with which an administrator installs the CRD if the daemon is not allowed to.
const CRDInstallCommand = "skeg crd | kubectl apply --server-side --force-conflicts -f -"

// CRDOldestCompatibleRevision is the oldest schema revision that this build works with. Revision 1 lacks only a
// request's image, which the daemon never adds. Raise this when the daemon writes a new field, since the API server
// drops the fields that its CRD lacks. The chart's templates/_crd.tpl has the same number, and a test compares them.
const CRDOldestCompatibleRevision = 1

const (
	crdName = imageUpdatesResource
	crdPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + crdName
	// crdRevisionAnnotation is raised by each release that changes the schema, so that an old replica can recognize a
	// newer CRD and does not downgrade it.
	crdRevisionAnnotation = "skeg.dev/schema-revision"
)

// CRDState is how the cluster's definition compares with this build's.
type CRDState int

// The states.
const (
	CRDMissing CRDState = iota
	CRDOutdated
	// CRDCurrent means that the CRD is this build's or newer. A CRD that this account may not read also counts as
	// current if the API server serves its group.
	CRDCurrent
)

type crdDocument struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Versions []map[string]any `json:"versions"`
	} `json:"spec"`
}

func (d crdDocument) revision() int {
	revision, _ := strconv.Atoi(d.Metadata.Annotations[crdRevisionAnnotation])
	return revision
}

// CRDRevision returns the schema revision of a CRD in YAML or JSON. It is zero if the CRD has no valid revision.
func CRDRevision(manifest []byte) int {
	var crd crdDocument
	_ = yaml.Unmarshal(manifest, &crd)
	return crd.revision()
}

// ReadCRD returns the cluster's definition as JSON.
func ReadCRD(ctx context.Context, client rest.Interface) ([]byte, error) {
	return client.Get().AbsPath(crdPath).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx).Raw()
}

// CheckCRD compares the cluster's definition with this build's. Any REST client of the cluster will do.
func CheckCRD(ctx context.Context, client rest.Interface) (CRDState, error) {
	state, _, err := compareCRD(ctx, client)
	return state, err
}

// compareCRD is CheckCRD, and also reports whether this build works with the cluster's definition as it is.
func compareCRD(ctx context.Context, client rest.Interface) (state CRDState, compatible bool, err error) {
	body, err := ReadCRD(ctx, client)
	if apierrors.IsForbidden(err) {
		if err = checkCRDServed(ctx, client); err == nil {
			return CRDCurrent, true, nil
		}
	}
	if apierrors.IsNotFound(err) {
		return CRDMissing, false, nil
	}
	var theirs, ours crdDocument
	if err = errors.Join(err, yaml.Unmarshal(body, &theirs), yaml.Unmarshal([]byte(CRDManifest), &ours)); err != nil {
		return CRDMissing, false, fmt.Errorf("read CRD %s: %w", crdName, err)
	}
	if theirs.revision() > ours.revision() || reflect.DeepEqual(theirs.Spec, ours.Spec) {
		return CRDCurrent, true, nil
	}
	// A definition that differs at this build's own revision has been edited, so it may lack any field.
	compatible = theirs.revision() >= CRDOldestCompatibleRevision && theirs.revision() < ours.revision()
	return CRDOutdated, compatible, nil
}

func checkCRDServed(ctx context.Context, client rest.Interface) error {
	return client.Get().AbsPath("/apis", v1alpha1.Group, v1alpha1.Version).
		SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx).Error()
}

// EnsureCRD brings the definition up to date, and returns once the API server serves it.
// If this account may not write the definition, an older one that this build works with is left as it is.
func EnsureCRD(ctx context.Context, client rest.Interface) error {
	state, compatible, err := compareCRD(ctx, client)
	if err != nil {
		return err
	}
	if state != CRDCurrent {
		err = client.Patch(types.ApplyPatchType).AbsPath(crdPath).SetHeader("Accept", runtime.ContentTypeJSON).
			Param("fieldManager", kubernetes.ManagerDaemon).Param("force", "true").Body([]byte(CRDManifest)).Do(ctx).Error()
	}
	switch {
	case apierrors.IsForbidden(err) && compatible:
		// The upgrade was optional.
	case apierrors.IsForbidden(err):
		return fmt.Errorf("the CRD %s is missing or outdated, and this account may not install it; "+
			"have an administrator run: %s", crdName, CRDInstallCommand)
	case err != nil:
		return fmt.Errorf("install CRD %s: %w", crdName, err)
	}
	err = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 20*time.Second, true, func(ctx context.Context) (bool, error) {
		return checkCRDServed(ctx, client) == nil, nil
	})
	if err != nil {
		return fmt.Errorf("wait for the API server to serve %s: %w", crdName, err)
	}
	return nil
}
