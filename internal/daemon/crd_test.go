package daemon

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"skeg.dev/skeg/internal/kube"
)

// crdServer is an API server whose CRD has been deleted.
type crdServer struct {
	mayInstall bool
	installed  atomic.Bool
}

func (s *crdServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method == http.MethodPatch && !s.mayInstall:
		w.WriteHeader(http.StatusForbidden)
	case r.Method == http.MethodPatch:
		s.installed.Store(true)
	case !s.installed.Load():
		w.WriteHeader(http.StatusNotFound)
	default:
		body, _ := yaml.YAMLToJSON([]byte(kube.CRDManifest))
		_, _ = w.Write(body)
	}
}

func TestADeletedCRDIsReinstalledIfPossibleAndLoggedOnce(t *testing.T) {
	for name, c := range map[string]struct {
		mayInstall, dryRun, wantInstalled bool
		wantLog, wantCause                string
	}{
		"with the permission": {mayInstall: true, wantInstalled: true, wantLog: "has been reinstalled", wantCause: "being reinstalled"},
		"without it":          {wantLog: "no update can go ahead", wantCause: kube.CRDInstallCommand},
		"in a dry run":        {mayInstall: true, dryRun: true, wantLog: "no update can go ahead", wantCause: "a dry run"},
	} {
		t.Run(name, func(t *testing.T) {
			api := &crdServer{mayInstall: c.mayInstall}
			server := httptest.NewServer(api)
			defer server.Close()
			clients, err := kube.NewClients(&rest.Config{Host: server.URL, QPS: -1})
			if err != nil {
				t.Fatal(err)
			}
			log, logged := test.NewNullLogger()
			installer := &crdInstaller{api: clients.CoreV1().RESTClient(), dryRun: c.dryRun, log: log}

			for range 3 {
				installer.reinstall(t.Context())
			}

			if len(logged.Entries) != 1 || !strings.Contains(logged.LastEntry().Message, c.wantLog) {
				t.Errorf("logged %v, want one line with %q", logged.Entries, c.wantLog)
			}
			if cause := installer.missingError().Error(); api.installed.Load() != c.wantInstalled || !strings.Contains(cause, c.wantCause) {
				t.Errorf("installed is %t and the cause is %q, want %t and %q", api.installed.Load(), cause, c.wantInstalled, c.wantCause)
			}
		})
	}
}
