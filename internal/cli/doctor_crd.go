package cli

import (
	"context"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/kube"
)

func checkCRD(ctx context.Context, api rest.Interface) []finding {
	switch state, err := kube.CheckCRD(ctx, api); {
	case err != nil:
		return findingf("crd", resultUnchecked, "%v", err)
	case state == kube.CRDMissing:
		return findingf("crd", resultProblem, "ImageUpdate is not installed; run: %s", kube.CRDInstallCommand)
	case state == kube.CRDCurrent:
		return findingf("crd", resultOK, "ImageUpdate is installed")
	}
	manifest, err := api.Get().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", v1alpha1.Resource+"."+v1alpha1.Group).
		SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx).Raw()
	if err != nil {
		return findingf("crd", resultUnchecked, "%v", err)
	}
	installed, own := schemaRevision(manifest), schemaRevision([]byte(kube.CRDManifest))
	if installed >= kube.CRDOldestCompatibleRevision && installed < own {
		return findingf("crd", resultOK, "ImageUpdate is installed at revision %d, which is older than this build's %d and works with it; "+
			"to upgrade it, run: %s", installed, own, kube.CRDInstallCommand)
	}
	return findingf("crd", resultWarning, "ImageUpdate differs from this build's; to upgrade it, run: %s", kube.CRDInstallCommand)
}

// schemaRevision returns zero for a CRD that has no valid revision.
func schemaRevision(manifest []byte) int {
	var crd metav1.PartialObjectMetadata
	_ = yaml.Unmarshal(manifest, &crd)
	revision, _ := strconv.Atoi(crd.Annotations["skeg.dev/schema-revision"])
	return revision
}
