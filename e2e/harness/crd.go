package harness

import (
	"context"
	"os"
	"path/filepath"

	"skeg.dev/skeg/internal/kube"
)

// ReplaceCRD applies another definition of ImageUpdate, as the manual tells an administrator to.
// The end of the test restores the present one. The world must come from Alone.
func (w *World) ReplaceCRD(manifest string) {
	w.t.Helper()
	w.t.Cleanup(w.restoreCRD)
	file := filepath.Join(w.t.TempDir(), "crd.yaml")
	w.Must(os.WriteFile(file, []byte(manifest), 0o600))
	w.Kubectl("apply", "--server-side", "--force-conflicts", "-f", file)
}

// DeleteCRD deletes the definition of ImageUpdate, and with it every record. It does not wait until they are gone.
// The end of the test restores the definition. The world must come from Alone.
func (w *World) DeleteCRD() {
	w.t.Helper()
	w.t.Cleanup(w.restoreCRD)
	w.Kubectl("delete", "crd", "imageupdates.skeg.dev", "--wait=false")
}

func (w *World) restoreCRD() {
	if err := kube.EnsureCRD(context.Background(), w.Kube.CoreV1().RESTClient()); err != nil {
		w.t.Errorf("restore the CRD: %v", err)
	}
}
