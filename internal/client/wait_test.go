package client

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/provider/rollout"
	"skeg.dev/skeg/registry"
)

// headsOnly returns an observer of a registry whose every tag serves one index, and which answers each GET of a manifest with a status.
func headsOnly(t *testing.T, index image.Digest, status int) (observer *observe.Observer, host string) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/v2/":
		case r.Method == http.MethodHead:
			w.Header().Set("Content-Type", "application/vnd.oci.image.index.v1+json")
			w.Header().Set("Content-Length", "100")
			w.Header().Set("Docker-Content-Digest", string(index))
		default:
			w.WriteHeader(status)
		}
	}))
	t.Cleanup(server.Close)
	host = server.Listener.Addr().String()
	client, err := registry.New(registry.Options{PlainHTTP: []string{host}})
	if err != nil {
		t.Fatal(err)
	}
	return &observe.Observer{Registry: client, Resolver: resolve.Resolver{Registry: client}}, host
}

func TestWaitLeavesOutNoWorkloadWhoseIndexItCouldNotRead(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusNotFound} {
		observer, host := headsOnly(t, digest("c"), status)
		wanted, err := image.Parse(host + "/web@" + string(digest("a")))
		if err != nil {
			t.Fatal(err)
		}
		w := &waiter{observer: observer, wanted: wanted, holdsWanted: map[image.Digest]bool{}}
		var places []*place
		// One workload runs the wanted manifest. The other is known to run another, and its tag's index may hold the wanted one.
		for _, letter := range []string{"a", "b"} {
			s := running("digest", "main", letter)
			s.Containers[0].Image = wanted.With("main", "")
			sighting, _ := s.Pods[0].Sighting("app")
			p := &place{Situation: s, c: s.Tracked()[0], started: s.Now, same: map[rollout.Sighting]bool{sighting: letter == "a"}}
			w.consult(t.Context(), p)
			p.update(true)
			places = append(places, p)
		}
		if report := summarize(wanted, places); report.Result != Waiting || places[0].standing.Result != Live || places[1].served != digest("c") {
			t.Errorf("status %d: got %+v, want one workload live, and a wait for the other", status, report)
		}
	}
}
