package notify

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/nicholas-fedor/shoutrrr/pkg/types"
)

// errRequestFailed is all that the library learns of a failure, so that it does not retry on its own.
var errRequestFailed = errors.New("the request failed")

// httpService is a service of the library that lets Skeg make its requests.
type httpService interface {
	types.Sender
	types.HTTPClientSetter
}

// requestFunc makes a request, and returns an error for any answer but a 2xx.
type requestFunc func(*http.Request) error

// Do implements the library's HTTPClient. The services that get it read only the status of a success.
func (f requestFunc) Do(request *http.Request) (*http.Response, error) {
	if err := f(request); err != nil {
		return nil, errRequestFailed
	}
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

// sendOverHTTP has the service build its requests for text, and makes them with
// do until one fails. Unlike the library's own client, this ends with ctx and
// keeps the status and Retry-After of a failure.
func sendOverHTTP(ctx context.Context, service httpService, text string, do requestFunc) error {
	var failure error
	service.SetHTTPClient(requestFunc(func(request *http.Request) error {
		if failure == nil {
			failure = do(request.WithContext(ctx))
		}
		return failure
	}))
	err := recovering(func() error { return service.Send(text, &types.Params{}) })
	return cmp.Or(failure, err)
}

func doRequest(request *http.Request) error {
	_, err := exchange(&http.Client{CheckRedirect: keepThePost}, request, http.StatusMultipleChoices)
	return err
}
