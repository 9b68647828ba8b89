package cli

import (
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// bindDryRun adds --dry-run to a command that writes to the cluster.
func (f *configFlags) bindDryRun(cmd *cobra.Command) {
	flag := cmd.Flags().VarPF((*dryRunValue)(&f.dryRun), "dry-run", "", "have the API server check the change, and store nothing")
	flag.NoOptDefVal = "true"
}

// dryRunSuffix goes at the end of each line that reports a change.
func (f *configFlags) dryRunSuffix() string {
	if f.dryRun {
		return " (dry run)"
	}
	return ""
}

// dryRunValue takes kubectl's words too. Its "client" asks the server as well, since that answer is the more useful.
type dryRunValue bool

func (v *dryRunValue) String() string { return strconv.FormatBool(bool(*v)) }
func (*dryRunValue) Type() string     { return "bool" }

func (v *dryRunValue) Set(text string) error {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "client", "server":
		*v = true
	case "false", "none":
		*v = false
	default:
		return errors.New("want no value, or server, client or none")
	}
	return nil
}

// dryRunTransport has the API server authorize, admit and validate each write, and then discard it.
type dryRunTransport struct{ next http.RoundTripper }

func (t dryRunTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	switch {
	case request.Method == http.MethodGet, request.Method == http.MethodHead:
		return t.next.RoundTrip(request)
	case request.Method == http.MethodDelete && request.Body != nil:
		// The API server ignores the query of a deletion that has its options in the body, and would really delete.
		return nil, errors.Join(errors.New("a deletion cannot be sent as a dry run"), request.Body.Close())
	}
	request = request.Clone(request.Context())
	query := request.URL.Query()
	query.Set("dryRun", metav1.DryRunAll)
	request.URL.RawQuery = query.Encode()
	return t.next.RoundTrip(request)
}
