package cli

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestDryRunTakesKubectlsWords(t *testing.T) {
	for arg, want := range map[string]string{
		"--dry-run": "true", "--dry-run=client": "true", "--dry-run=Server": "true", "--dry-run=true": "true",
		"--dry-run=none": "false", "--dry-run=false": "false", "--dry-run=": "error", "--dry-run=maybe": "error",
	} {
		var flags configFlags
		cmd := &cobra.Command{}
		flags.bindDryRun(cmd)
		got := "error"
		if cmd.ParseFlags([]string{arg}) == nil {
			got = (*dryRunValue)(&flags.dryRun).String()
		}
		if got != want {
			t.Errorf("%s gave %s, want %s", arg, got, want)
		}
	}
}

func TestNoWriteOfADryRunCanBeStored(t *testing.T) {
	var seen []string
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		seen = append(seen, r.Method+" "+r.URL.RawQuery)
	}))
	defer server.Close()
	for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
		request, _ := http.NewRequestWithContext(t.Context(), method, server.URL+"?a=b", strings.NewReader("{}"))
		if response, err := (dryRunTransport{server.Client().Transport}).RoundTrip(request); err == nil {
			_ = response.Body.Close()
		}
	}
	want := []string{"GET a=b", "POST a=b&dryRun=All", "PUT a=b&dryRun=All", "PATCH a=b&dryRun=All"}
	if !slices.Equal(seen, want) {
		t.Errorf("the server saw %q, want %q", seen, want)
	}
}
