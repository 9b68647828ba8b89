// Package netguard makes connections to addresses that users name, such as those of registries and Git servers.
// It keeps them away from the services that hand out a node's identity.
package netguard

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"syscall"
	"time"
)

const connectTimeout = 10 * time.Second

// RefuseMetadata returns an error if a host name or an IP address is link-local, or that of a cloud's metadata service.
func RefuseMetadata(name string) error {
	canonical := strings.TrimSuffix(strings.ToLower(name), ".")
	address, err := netip.ParseAddr(canonical)
	if err == nil {
		address = address.Unmap().WithZone("")
		canonical = address.String()
	}
	switch canonical {
	case "metadata.google.internal", "fd20:ce::254", // Google
		"fd00:ec2::254", "fd00:ec2::23", // AWS
		"168.63.129.16",   // Azure
		"100.100.100.200": // Alibaba
	default:
		if !address.IsLinkLocalUnicast() {
			return nil
		}
	}
	return fmt.Errorf("refuse to call %q: it is a link-local or cloud metadata address", name)
}

// IsLoopback reports whether a host name or an IP address means this machine.
func IsLoopback(name string) bool {
	address, _ := netip.ParseAddr(name)
	return name == "localhost" || address.IsLoopback()
}

// Dialer returns a dialer that checks the address after DNS, so that a name cannot hide a metadata service.
func Dialer() *net.Dialer {
	return &net.Dialer{Timeout: connectTimeout, Control: func(_, address string, _ syscall.RawConn) error {
		return RefuseMetadata((&url.URL{Host: address}).Hostname())
	}}
}

// Transport returns an HTTP transport that uses Dialer. Behind a proxy, that sees only
// the proxy's address, so the caller must also pass each request's host to RefuseMetadata.
func Transport(config *tls.Config) *http.Transport {
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            Dialer().DialContext,
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    connectTimeout,
		MaxResponseHeaderBytes: 256 << 10,
		MaxIdleConns:           256,
		MaxIdleConnsPerHost:    64,
		IdleConnTimeout:        2 * time.Minute,
		ForceAttemptHTTP2:      true,
		// A dead HTTP/2 connection would otherwise swallow every request to its host.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
}

// SystemRootsWith returns the system's CA certificates and those in the PEM text. It is false if the text has none.
func SystemRootsWith(pem []byte) (*x509.CertPool, bool) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	return roots, roots.AppendCertsFromPEM(bytes.TrimPrefix(pem, []byte("\ufeff")))
}
