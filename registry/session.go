package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"skeg.dev/skeg/internal/sanitize"
)

// session reads one repository with one credential.
type session struct {
	client *Client
	target
	credential credential
}

// httpResult is a 200, read to its end.
type httpResult struct {
	header http.Header
	body   []byte
}

func (s session) key(reference string) cacheKey {
	return cacheKey{repository: s.repository, credential: s.credential.id, reference: reference}
}

// request reads a resource of the repository, such as "manifests/latest".
func (s session) request(ctx context.Context, method, resource string, limit int64) (httpResult, error) {
	response, err := s.open(ctx, method, resource) //nolint:bodyclose // discard closes it.
	if err != nil {
		return httpResult{}, err
	}
	defer discard(response)
	if method == http.MethodHead {
		return httpResult{header: response.Header}, nil
	}
	body, err := readBody(response, limit)
	return httpResult{header: response.Header, body: body}, err
}

// open returns the answer if its status is 200. The caller must close its body.
func (s session) open(ctx context.Context, method, resource string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "https://"+s.host.address+"/v2/"+s.path+"/"+resource, nil)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(resource, manifestsPath) {
		request.Header.Set("Accept", manifestTypes)
	}
	response, err := (&http.Client{Transport: s}).Do(request)
	if err != nil {
		return nil, sanitize.WithoutURL(err)
	}
	if response.StatusCode != http.StatusOK {
		defer discard(response)
		_, sent, _ := strings.Cut(response.Request.Header.Get("Authorization"), " ")
		return nil, checkStatus(response, append(secretsOf(s.credential.login), sent)...)
	}
	return response, nil
}

// RoundTrip adds the credential to requests for the registry itself, and to no others.
func (s session) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && request.Method != http.MethodHead {
		return nil, fmt.Errorf("refuse to send %s: registries are only read", request.Method)
	}
	if err := s.host.checkRateLimit(s.credential.id); err != nil {
		return nil, err
	}
	found, err := s.host.endpoint(request.Context())
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	if redirected := request.Response != nil; !redirected && request.URL.Host == s.host.address {
		request.URL.Scheme = found.scheme
	}
	if request.URL.Host != s.host.address || request.URL.Scheme != found.scheme && request.URL.Scheme != "https" {
		return s.sendToOtherHost(request)
	}
	response, err := s.sendAuthorized(request, found.challenge)
	if mayBeWrongScheme(found.scheme, response, err) {
		s.host.invalidateScheme()
	}
	return response, err
}

func mayBeWrongScheme(scheme string, response *http.Response, err error) bool {
	if err != nil {
		_, limited := RetryAt(err)
		return !limited && !errors.Is(err, ErrDenied) && !errors.Is(err, context.Canceled)
	}
	return scheme == "http" && response.StatusCode == http.StatusBadRequest
}

// sendAuthorized sends a request, and once more if a refusal can be cured by a new token or login.
func (s session) sendAuthorized(request *http.Request, challenge *transport.Challenge) (*http.Response, error) {
	ctx, began := request.Context(), time.Now()
	used, err := s.currentAuthorization(ctx, challenge)
	if statusOf(err) != 0 && errors.Is(err, ErrDenied) && s.credential.renew != nil {
		used, err = s.renewAuthorization(ctx, challenge, time.Now(), began)
	}
	if err != nil {
		if _, limited := RetryAt(err); !limited && !errors.Is(err, ErrDenied) && isBearer(challenge) {
			s.host.pool.pings.Forget(s.host.name) // The token service may have moved.
		}
		return nil, err
	}
	response, err := s.send(request, used.header)
	if err != nil || !s.canReauthenticate(response.StatusCode) {
		return response, err
	}
	challenge = used.challenge
	if asked := challengeOf(ctx, response); asked.Scheme != "" {
		challenge = asked
	}
	if s.credential.renew == nil && !used.obtained.Before(began) && s.sameChallenge(challenge, used.challenge) {
		return response, nil
	}
	renewed, err := s.renewAuthorization(ctx, challenge, used.obtained.Add(time.Nanosecond), began)
	if err == nil && renewed.header == used.header {
		return response, nil
	}
	discard(response)
	if err != nil {
		return nil, err
	}
	return s.send(request, renewed.header)
}

func (s session) canReauthenticate(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden && s.credential.renew != nil
}

// sendToOtherHost follows a redirect to another host, anonymously.
func (s session) sendToOtherHost(request *http.Request) (*http.Response, error) {
	response, err := s.send(request, "")
	if err != nil || response.StatusCode != http.StatusUnauthorized {
		return response, err
	}
	challenge := challengeOf(request.Context(), response)
	if !isBearer(challenge) {
		return response, nil
	}
	discard(response)
	anonymous, err := s.exchange(request.Context(), challenge, authn.AuthConfig{})
	if err != nil {
		return nil, err
	}
	return s.send(request, anonymous.header)
}

func (s session) send(request *http.Request, authorization string) (*http.Response, error) {
	request.Header.Del("Authorization")
	if authorization != "" {
		request.Header.Set("Authorization", authorization)
	}
	return s.host.send(s.credential.id, request)
}
