package kubernetes

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	clientset "k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// The test cluster has no image volumes, so this applies the patch with the API server's own library.
func TestAPatchChangesTheNamedImagesAndNothingElse(t *testing.T) {
	w := workloadOf(t, rollout.KindDeployment, everyRoleYAML)
	patch := Patch{Images: map[string]image.Reference{}}
	for _, name := range []string{"app", "zeroth", "migrate", "models"} {
		c, _ := w.Container(name)
		patch.Images[name] = c.Image.With("1.1", "")
	}
	want := decode(t, &appsv1.Deployment{}, strings.NewReplacer("envoy:1.0", "envoy:1.0", ":1.0", ":1.1").Replace(everyRoleYAML))
	before, _ := json.Marshal(decode(t, &appsv1.Deployment{}, everyRoleYAML))

	for range 20 { // A map's order varies, and that of init containers must not.
		body, err := patch.encode(w, deploymentKind().templatePath)
		if err != nil {
			t.Fatal(err)
		}
		after, err := strategicpatch.StrategicMergePatch(before, body, appsv1.Deployment{})
		if err != nil {
			t.Fatal(err)
		}
		expectSame(t, "patched", decode(t, &appsv1.Deployment{}, string(after)), want)
	}
}

// newStubClient returns a client whose API server gives one answer, and expects one request with these words.
func newStubClient(t *testing.T, status int, answer string, words ...string) *Client {
	t.Helper()
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		text := fmt.Sprintf("%s %s %s", request.Method, request.RequestURI, body)
		for _, word := range words {
			if !strings.Contains(text, word) {
				t.Errorf("the request lacks %s: %s", word, text)
			}
		}
		if requests.Add(1) > 1 {
			t.Errorf("a second request: %s", text)
		}
		reply.Header().Set("Content-Type", "application/json")
		reply.Header().Set("Retry-After", "1")
		reply.WriteHeader(status)
		_, _ = io.WriteString(reply, answer)
	}))
	t.Cleanup(server.Close)
	config := &rest.Config{Host: server.URL, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}
	return NewClient(clientset.NewForConfigOrDie(config), policy.Defaults{})
}

func TestAPatchIsConditionalAndAddsNoContainer(t *testing.T) {
	w := workloadOf(t, rollout.KindDeployment, everyRoleYAML)
	client := newStubClient(t, http.StatusOK, `{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"generation": 5}}`,
		"PATCH /apis/apps/v1/namespaces/shop/deployments/web?fieldManager=skeg ", `"resourceVersion":"7"`, `"skeg.dev/restarted-for":"web-1"`)

	if generation, err := client.Patch(t.Context(), w, Patch{RestartFor: "web-1"}); err != nil || generation != 5 {
		t.Errorf("got generation %d and %v", generation, err)
	}
	if _, err := client.Patch(t.Context(), w, Patch{Images: map[string]image.Reference{"stranger": {}}}); err == nil {
		t.Error("a container that does not exist was patched")
	}
}

func TestAnEvictionNamesThePodsUIDAndIsNeitherRepeatedNorTurnedIntoADelete(t *testing.T) {
	const budget = `"details": {"causes": [{"reason": "DisruptionBudget", "message": "budget web needs 3"}]}`
	for _, c := range []struct {
		status       int
		fields, want string
	}{
		{http.StatusCreated, `"status": "Success"`, "evicted"},
		{http.StatusNotFound, `"status": "Failure"`, "evicted"},
		{http.StatusTooManyRequests, `"status": "Failure", ` + budget, "refused: budget web needs 3"},
		{http.StatusInternalServerError, `"status": "Failure", "message": "two budgets"`, "refused: two budgets"},
		{http.StatusForbidden, `"status": "Failure", "message": "no permission"`, "refused: no permission"},
		{http.StatusConflict, `"status": "Failure", "message": "another UID"`, "evict pod shop/web-0: another UID"},
	} {
		client := newStubClient(t, c.status, fmt.Sprintf(`{"apiVersion": "v1", "kind": "Status", "code": %d, %s}`, c.status, c.fields),
			"POST /api/v1/namespaces/shop/pods/web-0/eviction", `"preconditions":{"uid":"first"}`)
		got, err := "evicted", client.Evict(t.Context(), "shop", rollout.Pod{Name: "web-0", UID: "first"})
		if refused, ok := errors.AsType[*RefusedError](err); ok {
			got = "refused: " + refused.Why
		} else if err != nil {
			got = err.Error()
		}
		expectSame(t, http.StatusText(c.status), got, c.want)
	}
}
