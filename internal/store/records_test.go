package store

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"testing"

	"k8s.io/client-go/rest"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/provider/kubernetes"
)

// storedRecord has every field of v1alpha1 set. Never edit it: clusters hold records like it.
func storedRecord(t *testing.T) (*v1alpha1.ImageUpdate, []byte) {
	t.Helper()
	text, err := os.ReadFile("testdata/v1alpha1.json")
	if err != nil {
		t.Fatal(err)
	}
	u, err := clientOf(t, func(reply http.ResponseWriter, _ *http.Request) { _, _ = reply.Write(text) }).Get(t.Context(), "shop", "web-1a2b-7")
	if err != nil {
		t.Fatal(err)
	}
	return u, text
}

func clientOf(t *testing.T, serve http.HandlerFunc) *RecordClient {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		reply.Header().Set("Content-Type", "application/json")
		serve(reply, request)
	}))
	t.Cleanup(server.Close)
	client, err := NewRecordClient(&rest.Config{Host: server.URL}, "skeg")
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestAStoredRecordOpensAndIsSavedWhole(t *testing.T) {
	u, text := storedRecord(t)
	client := clientOf(t, func(reply http.ResponseWriter, request *http.Request) {
		var got, want any
		body, _ := io.ReadAll(request.Body)
		if json.Unmarshal(body, &got) != nil || json.Unmarshal(text, &want) != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("saved as:\n%s\nwant:\n%s", body, text)
		}
		if line := request.Method + " " + request.RequestURI; line != "PUT /apis/skeg.dev/v1alpha1/namespaces/shop/imageupdates/web-1a2b-7?fieldManager=skeg" {
			t.Errorf("saved by %s", line)
		}
		_, _ = reply.Write(text)
	})

	if _, err := client.Save(t.Context(), u.DeepCopy()); err != nil {
		t.Fatal(err)
	}
	if Open(u) || !Written(u) || !IsRollback(u) || !Retried(u) || Failed(u) || len(Voters(u, v1alpha1.DecisionApprove)) != 1 {
		t.Errorf("its meaning has changed: %+v", u)
	}
}

func TestTheStoreShowsItsOwnWriteThoughTheWatchLags(t *testing.T) {
	u, text := storedRecord(t)
	var woken kubernetes.Key
	client := clientOf(t, func(reply http.ResponseWriter, _ *http.Request) { _, _ = reply.Write(text) })
	store, web := NewRecords(client, nil, func(key kubernetes.Key) { woken = key }), workload("web")
	u.ResourceVersion = "9"
	if _, err := store.Save(t.Context(), u); err != nil {
		t.Fatal(err)
	}

	store.changed(nil, u)

	if history := store.History(web); len(history) != 1 || history[0].ResourceVersion != "42" || woken != web.Key {
		t.Errorf("woke %v with the history %v", woken, history)
	}
	store.changed(u, nil)
	expectNames(t, "after a deletion", "", store.History(web)...)
}

func TestARecordCannotJoinAHistoryInAnotherNamespace(t *testing.T) {
	u, _ := storedRecord(t)
	u.Namespace = "other"
	store := NewRecords(nil, nil, func(kubernetes.Key) {})

	store.changed(nil, u)

	expectNames(t, "history", "", store.History(workload("web"))...)
}

func TestOnlyANotFoundMakesTheStoreForgetARecord(t *testing.T) {
	for status, want := range map[int]string{http.StatusNotFound: "", http.StatusConflict: "web-1a2b-7", http.StatusServiceUnavailable: "web-1a2b-7"} {
		u, _ := storedRecord(t)
		store := NewRecords(clientOf(t, func(reply http.ResponseWriter, _ *http.Request) { reply.WriteHeader(status) }), nil, func(kubernetes.Key) {})
		store.changed(nil, u)
		if _, err := store.Save(t.Context(), u); err == nil {
			t.Errorf("status %d gives no error", status)
		}
		expectNames(t, "after a save", want, store.History(workload("web"))...)

		store.changed(nil, u)
		if err := store.Delete(t.Context(), u); (err == nil) != (want == "") {
			t.Errorf("deleting with status %d gives %v", status, err)
		}
		expectNames(t, "after a delete", want, store.History(workload("web"))...)
	}
}
