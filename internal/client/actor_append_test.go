package client

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/client-go/rest"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/store"
	"skeg.dev/skeg/internal/update"
)

// laterRecord has fields that this release does not know: at the top of the spec, in a list item and in the status.
const laterRecord = `{"apiVersion":"skeg.dev/v1alpha1","kind":"ImageUpdate","metadata":{"name":"u","namespace":"n","resourceVersion":"1"},
"spec":{"group":"later-1","votes":[{"by":"first","decision":"Approve","comment":"later-2"}],
"containers":[{"name":"app","lastGood":{"tag":"1"},"to":{"image":"web:2","tag":"2","digest":"d"}}]},
"status":{"phase":"PHASE","rollout":{"generation":2},"delivery":"later-3"}}`

// recordServer stores one record as JSON. Another writer changes it just before the first write arrives.
type recordServer struct {
	mayPatch bool

	mu     sync.Mutex
	stored string
}

func (s *recordServer) ServeHTTP(reply http.ResponseWriter, request *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reply.Header().Set("Content-Type", "application/json")
	body, _ := io.ReadAll(request.Body)
	switch {
	case request.Method == http.MethodGet:
		_, _ = io.WriteString(reply, s.stored)
		return
	case request.Method == http.MethodPatch && !s.mayPatch:
		reply.WriteHeader(http.StatusForbidden)
		return
	case request.Method == http.MethodPatch:
		patch, _ := jsonpatch.DecodePatch(body)
		body, _ = patch.Apply([]byte(s.stored))
	}
	s.stored = strings.Replace(s.stored, `"resourceVersion":"1"`, `"resourceVersion":"2","annotations":{"by":"other-writer"}`, 1)
	if !strings.Contains(string(body), `"resourceVersion":"2"`) {
		reply.WriteHeader(http.StatusConflict)
		_, _ = io.WriteString(reply, `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Conflict","code":409}`)
		return
	}
	s.stored = string(body)
	_, _ = io.WriteString(reply, s.stored)
}

func TestVotesAndRequestsKeepUnknownFieldsAndConcurrentWrites(t *testing.T) {
	for _, c := range []struct {
		phase, added string
		act          func(Actor, *update.State) error
	}{
		{"Pending", "Reject", func(a Actor, s *update.State) error {
			return a.Vote(t.Context(), s.Updates[0], v1alpha1.DecisionReject)
		}},
		{"Failed", "Retry", func(a Actor, s *update.State) error {
			_, err := a.Retry(t.Context(), s, update.RetriesOf(s.Updates...))
			return err
		}},
		{"Succeeded", "Rollback", func(a Actor, s *update.State) error { return a.Rollback(t.Context(), s, s.Updates[0]) }},
	} {
		for verb, mayPatch := range map[string]bool{"patch": true, "update": false} {
			t.Run(c.added+" with a role that may "+verb, func(t *testing.T) {
				api := &recordServer{mayPatch: mayPatch, stored: strings.Replace(laterRecord, "PHASE", c.phase, 1)}
				server := httptest.NewServer(api)
				defer server.Close()
				client, err := store.NewRecordClient(&rest.Config{Host: server.URL, QPS: -1}, "skeg-cli")
				if err != nil {
					t.Fatal(err)
				}
				u, err := client.Get(t.Context(), "n", "u")
				if err != nil {
					t.Fatal(err)
				}
				state := NewWorkload(running("minor", "2", "a").Snapshot, update.History{u}).State

				if err := c.act(Actor{Records: client, By: "ops"}, state); err != nil {
					t.Fatal(err)
				}

				for _, want := range []string{"later-1", "later-2", "later-3", "other-writer", `"by":"ops"`, `"` + c.added + `"`} {
					if n := strings.Count(api.stored, want); n != 1 {
						t.Errorf("the record has %s %d times, want once: %s", want, n, api.stored)
					}
				}
			})
		}
	}
}
