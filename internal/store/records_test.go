package store

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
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

func webWorkload() *kubernetes.Workload {
	return &kubernetes.Workload{Key: kubernetes.Key{Kind: rollout.KindDeployment, Namespace: "shop", Name: "web"}, UID: "workload-1"}
}

func expectNames(t *testing.T, what, want string, records ...*v1alpha1.ImageUpdate) {
	t.Helper()
	var names []string
	for _, u := range records {
		names = append(names, u.Name)
	}
	if got := strings.Join(names, " "); got != want {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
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
	read := update.ReadUpdate(u)
	if read.Stage != update.Done || !read.Delivered() || !read.IsRollback() || read.Failure() != nil ||
		read.LastRequest().Action != v1alpha1.ActionRetry || len(read.Voters(v1alpha1.DecisionApprove)) != 1 {
		t.Errorf("its meaning has changed: %+v", u)
	}
}

func TestTheStoreShowsItsOwnWriteThoughTheWatchLags(t *testing.T) {
	u, text := storedRecord(t)
	var notified kubernetes.Key
	client := clientOf(t, func(reply http.ResponseWriter, _ *http.Request) { _, _ = reply.Write(text) })
	store, web := NewRecords(client, nil, func(key kubernetes.Key) { notified = key }), webWorkload()
	u.ResourceVersion = "9"
	if _, err := store.Save(t.Context(), u); err != nil {
		t.Fatal(err)
	}

	recordSink{records: store}.Add(u)

	if history := store.History(web); len(history) != 1 || history[0].ResourceVersion != "42" || notified != web.Key {
		t.Errorf("notified %v with the history %v", notified, history)
	}
	recordSink{records: store}.Delete(u)
	expectNames(t, "after a deletion", "", store.History(web)...)
}

func TestARecordCannotJoinAHistoryInAnotherNamespace(t *testing.T) {
	u, _ := storedRecord(t)
	u.Namespace = "other"
	store := NewRecords(nil, nil, func(kubernetes.Key) {})

	recordSink{records: store}.Add(u)

	expectNames(t, "history", "", store.History(webWorkload())...)
}

func TestOnlyANotFoundMakesTheStoreForgetARecord(t *testing.T) {
	for status, want := range map[int]string{http.StatusNotFound: "", http.StatusConflict: "web-1a2b-7", http.StatusServiceUnavailable: "web-1a2b-7"} {
		u, _ := storedRecord(t)
		store := NewRecords(clientOf(t, func(reply http.ResponseWriter, _ *http.Request) { reply.WriteHeader(status) }), nil, func(kubernetes.Key) {})
		recordSink{records: store}.Add(u)
		if _, err := store.Save(t.Context(), u); err == nil {
			t.Errorf("status %d gives no error", status)
		}
		expectNames(t, "after a save", want, store.History(webWorkload())...)

		recordSink{records: store}.Add(u)
		if err := store.Delete(t.Context(), u); (err == nil) != (want == "") {
			t.Errorf("deleting with status %d gives %v", status, err)
		}
		expectNames(t, "after a delete", want, store.History(webWorkload())...)
	}
}

func TestAWorkloadAdoptsRestoredRecordsButNotThoseOfAnEarlierNamesake(t *testing.T) {
	w := webWorkload()
	w.Created = time.Now()
	record := func(name string, age time.Duration, owners ...metav1.OwnerReference) *v1alpha1.ImageUpdate {
		created := metav1.NewTime(w.Created.Add(-age))
		return &v1alpha1.ImageUpdate{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: created, OwnerReferences: owners}}
	}
	own, other := metav1.OwnerReference{UID: w.UID}, metav1.OwnerReference{UID: "earlier"}

	history := HistoryOf(w, update.History{
		record("own", time.Hour, own), record("left-over", time.Hour, other),
		record("restored-first", time.Hour), record("restored-later", -time.Second, other),
	})

	expectNames(t, "history", "own restored-first restored-later", history...)
}

func TestTheCRDIsMissingFromANotFoundUntilTheNextSuccess(t *testing.T) {
	records, calls := NewRecords(nil, nil, nil), 0
	records.OnMissing = func(context.Context) { calls++ }
	notFound := apierrors.NewNotFound(schema.GroupResource{Resource: v1alpha1.Resource}, "")
	for i, step := range []struct {
		err     error
		missing bool
	}{{io.EOF, false}, {notFound, true}, {io.EOF, true}, {nil, false}} {
		if records.connected(t.Context(), step.err); records.Missing() != step.missing {
			t.Errorf("step %d (%v): got missing %t", i+1, step.err, records.Missing())
		}
	}
	if calls != 1 {
		t.Errorf("OnMissing was called %d times, want once", calls)
	}
}

// fillTable adds enough other workloads to have every earlier history packed.
func fillTable(sink recordSink, model *v1alpha1.ImageUpdate) {
	for i := range maxUnpackedRecords {
		other := model.DeepCopy()
		other.Namespace, other.UID = fmt.Sprint("other-", i), types.UID(fmt.Sprint("other-", i))
		sink.Add(other)
	}
}

func TestAPackedHistoryComesBackWhole(t *testing.T) {
	u, _ := storedRecord(t)
	pending := u.DeepCopy()
	pending.Name, pending.UID, pending.Spec.Sequence, pending.Status.Phase = "pending", "pending", 8, v1alpha1.PhasePending
	store := NewRecords(nil, nil, func(kubernetes.Key) {})
	sink := recordSink{records: store}
	sink.Add(u.DeepCopy())
	sink.Add(pending.DeepCopy())

	fillTable(sink, u)

	expectNames(t, "open records", "pending", store.Open(webWorkload())...)
	if e := store.table.entries[webWorkload().Key]; e.history != nil {
		t.Error("the history is not packed")
	}
	if got := store.History(webWorkload()); !reflect.DeepEqual(got, update.History{u, pending}) {
		t.Errorf("got %+v", got)
	}
}

func TestANewListDropsWhatWasDeletedMeanwhileButNotALaterWrite(t *testing.T) {
	model, _ := storedRecord(t)
	record := func(name, version string) *v1alpha1.ImageUpdate {
		u := model.DeepCopy()
		u.Name, u.UID, u.ResourceVersion = name, types.UID(name), version
		return u
	}
	changes := map[kubernetes.Key]int{}
	store := NewRecords(nil, nil, func(key kubernetes.Key) { changes[key]++ })
	sink, moved := recordSink{store, "shop"}, record("moved", "9")
	for _, u := range []*v1alpha1.ImageUpdate{record("deleted", "5"), record("kept", "6"), record("moved", "7"), record("saved", "11")} {
		sink.Add(u)
	}
	fillTable(recordSink{records: store}, model)
	moved.Spec.Workload.Name = "api"

	err := sink.List(func(visit func(*v1alpha1.ImageUpdate)) (string, error) {
		visit(record("kept", "6"))
		visit(moved)
		clear(changes)
		return "10", nil
	})

	expectNames(t, "history", "kept saved", store.History(webWorkload())...)
	if err != nil || changes[webWorkload().Key] == 0 || len(store.table.entries) != maxUnpackedRecords+2 {
		t.Errorf("got error %v, changes %v and %d histories", err, changes, len(store.table.entries))
	}
}

func TestANewListChangesOnlyTheWorkloadsWhoseRecordsDiffer(t *testing.T) {
	u, _ := storedRecord(t)
	changes := 0
	sink := recordSink{records: NewRecords(nil, nil, func(kubernetes.Key) { changes++ })}
	for _, step := range []struct {
		version string
		want    int
	}{{"5", 1}, {"5", 1}, {"6", 2}} {
		u.ResourceVersion = step.version
		err := sink.List(func(visit func(*v1alpha1.ImageUpdate)) (string, error) {
			visit(u)
			return step.version, nil
		})
		if err != nil || changes != step.want {
			t.Errorf("at version %s: got %d changes and error %v, want %d", step.version, changes, err, step.want)
		}
	}
}

func TestTheUnpackedRecordsAreBoundedHoweverLongTheHistories(t *testing.T) {
	model, _ := storedRecord(t)
	for length, want := range map[int]int{1: maxUnpackedRecords, 10: maxUnpackedRecords, 40: 40 * minUnpackedHistories} {
		store := NewRecords(nil, nil, func(kubernetes.Key) {})
		for i := range 2 * want {
			u := model.DeepCopy()
			u.Namespace, u.Name, u.UID = fmt.Sprint("team-", i/length), fmt.Sprint("record-", i), types.UID(fmt.Sprint(i))
			recordSink{records: store}.Add(u)
		}
		got := 0
		for _, e := range store.table.entries {
			got += len(e.history)
		}
		if got != want {
			t.Errorf("with histories of %d records, %d are unpacked, want %d", length, got, want)
		}
	}
}
