package registry

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"os"

	"skeg.dev/skeg/internal/netguard"
)

func loadCAPool(file string) (*x509.CertPool, error) {
	data, err := os.ReadFile(file) //nolint:gosec // The operator names the file.
	if err != nil {
		return nil, err
	}
	roots, ok := netguard.SystemRootsWith(data)
	if !ok {
		return nil, fmt.Errorf("file %q holds no PEM certificate", file)
	}
	return roots, nil
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }
