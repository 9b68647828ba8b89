package registry

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"
)

const connectTimeout = 10 * time.Second

func newTransport(config *tls.Config) *http.Transport {
	dialer := &net.Dialer{
		Timeout: connectTimeout,
		// This sees the address after DNS, so a name cannot hide a metadata service.
		Control: func(_, address string, _ syscall.RawConn) error { return refuseMetadata(hostname(address)) },
	}
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            dialer.DialContext,
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    connectTimeout,
		MaxResponseHeaderBytes: 256 << 10,
		MaxIdleConns:           256,
		MaxIdleConnsPerHost:    32,
		IdleConnTimeout:        2 * time.Minute,
		ForceAttemptHTTP2:      true,
		// A dead HTTP/2 connection would otherwise swallow every request to its host.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
}

func loadCAPool(file string) (*x509.CertPool, error) {
	data, err := os.ReadFile(file) //nolint:gosec // The operator names the file.
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(bytes.TrimPrefix(data, []byte("\ufeff"))) {
		return nil, fmt.Errorf("file %q holds no PEM certificate", file)
	}
	return roots, nil
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }
