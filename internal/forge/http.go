package forge

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"skeg.dev/skeg/internal/git"
	"skeg.dev/skeg/internal/sanitize"
)

const (
	requestTimeout  = time.Minute
	maxResponseSize = 16 << 20
	maxErrorBody    = 16 << 10
)

// newHTTPClient keeps the remote's rule that a redirect stays on its server, so the token can go with every request.
func newHTTPClient(remote *git.Remote) *http.Client {
	httpClient := *remote.HTTPClient()
	httpClient.Transport = &transport{next: httpClient.Transport, token: remote.Token}
	httpClient.Timeout = requestTimeout
	return &httpClient
}

// transport adds the token, limits the size of answers and turns failures
// into errors, so that those are the same whichever library makes the call.
type transport struct {
	next  http.RoundTripper
	token func(context.Context) (string, error)
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := t.token(request.Context())
	if err == nil && token == "" {
		err = errNoToken
	}
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("User-Agent", "skeg")
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusBadRequest {
		response.Body = http.MaxBytesReader(nil, response.Body, maxResponseSize)
		return response, nil
	}
	defer func() { _ = response.Body.Close() }()
	message := sanitize.Redact(readMessage(response), token)
	if limit := rateLimit(response, message, time.Now()); limit != nil {
		return nil, limit
	}
	return nil, &statusError{code: response.StatusCode, message: message}
}

// readMessage returns the explanation of a failure.
func readMessage(response *http.Response) string {
	var answer struct {
		Message     json.RawMessage `json:"message"` // GitLab sends a string, a list or an object.
		Error       string          `json:"error"`
		Description string          `json:"error_description"`
		Errors      []struct {
			Message string `json:"message"`
		} `json:"errors"`
	}
	// Whatever could be decoded is still of use.
	_ = json.NewDecoder(io.LimitReader(response.Body, maxErrorBody)).Decode(&answer)
	var message string
	if json.Unmarshal(answer.Message, &message) != nil {
		message = string(answer.Message)
	}
	var parts []string
	add := func(part string) {
		if part != "" {
			parts = append(parts, part)
		}
	}
	add(message)
	add(answer.Error)
	add(answer.Description)
	for _, detail := range answer.Errors {
		add(detail.Message)
	}
	if len(parts) == 0 {
		return http.StatusText(response.StatusCode)
	}
	return strings.Join(parts, ": ")
}

func getJSON[Answer any](ctx context.Context, httpClient *http.Client, url string, answer *Answer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	return do(httpClient, request, answer)
}

func sendJSON[Body, Answer any](
	ctx context.Context, httpClient *http.Client, method, url string, body Body, answer *Answer,
) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	return do(httpClient, request, answer)
}

func do[Answer any](httpClient *http.Client, request *http.Request, answer *Answer) error {
	request.Header.Set("Accept", "application/json")
	response, err := httpClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if err := json.NewDecoder(response.Body).Decode(answer); err != nil {
		return fmt.Errorf("%w: %w", errNotJSON, err)
	}
	return nil
}
