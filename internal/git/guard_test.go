package git

import (
	"context"
	"errors"
	"net"
	"net/http"
	"testing"
)

func TestTransportRefusesBeforeItDials(t *testing.T) {
	transport := guardedTransport{&http.Transport{DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
		t.Errorf("the transport would have dialed %s", address)
		return nil, errors.ErrUnsupported
	}}}
	for _, url := range []string{"https://169.254.169.254/", "https://metadata.google.internal/", "http://example.com/"} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		if err != nil {
			t.Fatal(err)
		}
		if response, err := transport.RoundTrip(request); err == nil {
			_ = response.Body.Close()
			t.Errorf("%s was allowed", url)
		}
	}
}
