package notify

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/nicholas-fedor/shoutrrr/pkg/types"
)

// errRequestFailed is returned to the library in place of the real error, so that it does not retry on its own.
var errRequestFailed = errors.New("the request failed")

// httpService is a service of the library that lets Skeg make its requests.
type httpService interface {
	types.Sender
	types.HTTPClientSetter
}

// requestFunc makes a request, and returns an error for any answer but a 2xx.
type requestFunc func(*http.Request) error

// Do implements the library's HTTPClient. It can return an empty response on success, because the services that use it
// read only the status.
func (f requestFunc) Do(request *http.Request) (*http.Response, error) {
	if err := f(request); err != nil {
		return nil, errRequestFailed
	}
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

// sendOverHTTP lets the service build its requests for text, and sends them with do until one fails. Unlike the
// library's own client, it stops when ctx ends, and preserves the status and Retry-After of a failure.
func sendOverHTTP(ctx context.Context, service httpService, text string, do requestFunc) error {
	var requestErr error
	service.SetHTTPClient(requestFunc(func(request *http.Request) error {
		if requestErr == nil {
			requestErr = do(request.WithContext(ctx))
		}
		return requestErr
	}))
	err := recoverPanic(func() error { return service.Send(text, &types.Params{}) })
	return cmp.Or(requestErr, err)
}

func doRequest(request *http.Request) error {
	_, err := roundTrip(&http.Client{CheckRedirect: checkRedirect}, request, http.StatusMultipleChoices)
	return err
}
