package kube

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

// crdServer is an API server that has nothing but the CRD.
type crdServer struct {
	t *testing.T
	// getStatus and patchStatus, unless zero, are the errors with which it answers those requests for the CRD.
	getStatus, patchStatus int

	mu sync.Mutex
	// manifest is the installed CRD as YAML, or empty if there is none.
	manifest string
	patches  int
}

func (s *crdServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	if r.Method == http.MethodPatch {
		s.patches++
		if s.patchStatus != 0 {
			w.WriteHeader(s.patchStatus)
			return
		}
		body, _ := io.ReadAll(r.Body)
		s.manifest = string(body)
	}
	switch {
	case r.URL.Path == crdPath && s.getStatus != 0:
		w.WriteHeader(s.getStatus)
	case s.manifest == "":
		w.WriteHeader(http.StatusNotFound)
	case r.URL.Path == crdPath:
		body, err := yaml.YAMLToJSON([]byte(s.manifest))
		if err != nil {
			s.t.Error(err)
		}
		_, _ = w.Write(body)
	case r.URL.Path != "/apis/skeg.dev/v1alpha1":
		s.t.Errorf("unexpected request %s %s", r.Method, r.URL)
	}
}

func (s *crdServer) start() rest.Interface {
	server := httptest.NewServer(s)
	s.t.Cleanup(server.Close)
	clients, err := NewClients(&rest.Config{Host: server.URL})
	if err != nil {
		s.t.Fatal(err)
	}
	return clients.CoreV1().RESTClient()
}

// crdAtRevision returns a CRD of that revision in which one description differs from this build's.
func crdAtRevision(revision int) string {
	annotation := regexp.MustCompile(`schema-revision: "\d+"`)
	manifest := annotation.ReplaceAllString(CRDManifest, fmt.Sprintf(`schema-revision: "%d"`, revision))
	return strings.Replace(manifest, "ImageUpdate is", "ImageUpdate was", 1)
}

func TestEnsureCRD(t *testing.T) {
	var ours crdDocument
	if err := yaml.Unmarshal([]byte(CRDManifest), &ours); err != nil {
		t.Fatal(err)
	}
	compatible, tooOld := crdAtRevision(CRDOldestCompatibleRevision), crdAtRevision(CRDOldestCompatibleRevision-1)
	edited, newer := crdAtRevision(ours.revision()), crdAtRevision(ours.revision()+1)
	const forbidden = http.StatusForbidden
	for name, c := range map[string]struct {
		installed              string
		getStatus, patchStatus int
		wantState              CRDState
		wantError              string
	}{
		"a missing CRD is installed":        {wantState: CRDMissing},
		"a compatible CRD is upgraded":      {installed: compatible, wantState: CRDOutdated},
		"a CRD that is too old is upgraded": {installed: tooOld, wantState: CRDOutdated},
		"an edited CRD is restored":         {installed: edited, wantState: CRDOutdated},
		"the same CRD is not written":       {installed: CRDManifest, wantState: CRDCurrent},
		"a newer CRD is not written":        {installed: newer, wantState: CRDCurrent},
		"a served CRD that may not be read is accepted": {
			installed: tooOld, getStatus: forbidden, wantState: CRDCurrent,
		},
		"a compatible CRD that may not be written is accepted": {
			installed: compatible, patchStatus: forbidden, wantState: CRDOutdated,
		},
		"a missing CRD that may not be written is an error": {
			patchStatus: forbidden, wantState: CRDMissing, wantError: CRDInstallCommand,
		},
		"a CRD that is too old and may not be written is an error": {
			installed: tooOld, patchStatus: forbidden, wantState: CRDOutdated, wantError: CRDInstallCommand,
		},
		"an edited CRD that may not be written is an error": {
			installed: edited, patchStatus: forbidden, wantState: CRDOutdated, wantError: CRDInstallCommand,
		},
		"any other failure to upgrade is an error": {
			installed: compatible, patchStatus: http.StatusInternalServerError, wantState: CRDOutdated, wantError: "install CRD",
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := &crdServer{t: t, manifest: c.installed, getStatus: c.getStatus, patchStatus: c.patchStatus}
			client := server.start()
			if state, err := CheckCRD(t.Context(), client); state != c.wantState || err != nil {
				t.Errorf("CheckCRD returned %v, %v, want state %v", state, err, c.wantState)
			}

			err := EnsureCRD(t.Context(), client)

			if (err != nil) != (c.wantError != "") || !strings.Contains(fmt.Sprint(err), c.wantError) {
				t.Errorf("EnsureCRD returned %v, want %q", err, c.wantError)
			}
			server.mu.Lock()
			defer server.mu.Unlock()
			wantPatches := 1
			if c.wantState == CRDCurrent {
				wantPatches = 0
			}
			if server.patches != wantPatches {
				t.Errorf("got %d patches, want %d", server.patches, wantPatches)
			}
			if written := wantPatches > 0 && c.patchStatus == 0; written && server.manifest != CRDManifest {
				t.Error("the installed CRD is not this build's")
			}
		})
	}
}

func TestEveryFieldOfTheCRDHasADescription(t *testing.T) {
	type schema struct {
		Description string
		Properties  map[string]schema
		Items       *schema
	}
	var crd struct {
		Spec struct {
			Versions []struct {
				Schema struct{ OpenAPIV3Schema schema }
			}
		}
	}
	if err := yaml.Unmarshal([]byte(CRDManifest), &crd); err != nil {
		t.Fatal(err)
	}
	var check func(path string, field schema)
	check = func(path string, field schema) {
		if field.Description == "" {
			t.Errorf("%s has no description", path)
		}
		if field.Items != nil {
			field = *field.Items
		}
		for name, child := range field.Properties {
			check(path+"."+name, child)
		}
	}
	// Kubernetes does not allow a CRD to describe metadata.
	for _, name := range []string{"spec", "status"} {
		check(name, crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties[name])
	}
}
