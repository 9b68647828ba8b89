package cli

import (
	"context"

	"k8s.io/client-go/rest"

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
	manifest, err := kube.ReadCRD(ctx, api)
	if err != nil {
		return findingf("crd", resultUnchecked, "%v", err)
	}
	installed, own := kube.CRDRevision(manifest), kube.CRDRevision([]byte(kube.CRDManifest))
	if installed >= kube.CRDOldestCompatibleRevision && installed < own {
		return findingf("crd", resultOK, "ImageUpdate is installed at revision %d, which is older than this build's %d and works with it; "+
			"to upgrade it, run: %s", installed, own, kube.CRDInstallCommand)
	}
	return findingf("crd", resultWarning, "ImageUpdate differs from this build's; to upgrade it, run: %s", kube.CRDInstallCommand)
}
