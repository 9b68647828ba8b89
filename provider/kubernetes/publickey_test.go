package kubernetes

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clientset "k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"skeg.dev/skeg/policy"
)

func TestPublicKeyFallsBackToCosignPubAndThenToTheOnlyEntry(t *testing.T) {
	objects := map[string]string{
		"secrets/pair":    `"data": {"cosign.key": "cHJpdmF0ZQ==", "cosign.pub": "cHVibGlj"}`,
		"configmaps/one":  `"binaryData": {"key.pem": "b25seQ=="}`,
		"configmaps/many": `"data": {"a": "first", "b": "second"}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		fields, ok := objects[strings.TrimPrefix(request.URL.Path, "/api/v1/namespaces/shop/")]
		if !ok {
			http.NotFound(reply, request)
			return
		}
		reply.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(reply, "{%s}", fields)
	}))
	defer server.Close()
	client := NewClient(clientset.NewForConfigOrDie(&rest.Config{Host: server.URL}), policy.Defaults{})

	for key, want := range map[policy.KeyRef]string{
		{Kind: "Secret", Name: "pair"}: "public", {Kind: "ConfigMap", Name: "one"}: "only", {Kind: "ConfigMap", Name: "many", Key: "b"}: "second",
		{Kind: "ConfigMap", Name: "many"}: "", {Kind: "ConfigMap", Name: "one", Key: "other"}: "",
	} {
		if got, err := client.PublicKey(t.Context(), "shop", key); err != nil || string(got) != want || (got == nil) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", key, got, err, want)
		}
	}
	if _, err := client.PublicKey(t.Context(), "other", policy.KeyRef{Kind: "Secret", Name: "pair"}); !apierrors.IsNotFound(err) {
		t.Errorf("in another namespace: got %v, want not found", err)
	}
}
