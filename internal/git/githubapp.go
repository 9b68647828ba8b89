package git

import (
	"cmp"
	"context"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"skeg.dev/skeg/internal/sanitize"
)

// githubApp is an installation of a GitHub App.
type githubApp struct {
	id       string
	key      *rsa.PrivateKey
	tokenURL string
}

type installationToken struct {
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expires_at"`
}

// readGitHubApp returns nil if the Secret describes no app.
func readGitHubApp(data map[string][]byte) (*githubApp, error) {
	id := secretText(data["githubAppID"])
	installation := secretText(data["githubAppInstallationID"])
	pem := secretText(data["githubAppPrivateKey"])
	if id+installation+pem == "" {
		return nil, nil
	}
	if id == "" || installation == "" || pem == "" {
		return nil, errors.New(
			`a GitHub App needs the keys "githubAppID", "githubAppInstallationID" and "githubAppPrivateKey"`)
	}
	if _, err := strconv.ParseUint(installation, 10, 64); err != nil {
		return nil, errors.New(`the Secret's "githubAppInstallationID" is not a number`)
	}
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(pem))
	if err != nil {
		return nil, fmt.Errorf(`read the Secret's "githubAppPrivateKey": %w`, err)
	}
	base, err := ParseBaseURL(cmp.Or(secretText(data["githubAppBaseURL"]), "https://api.github.com"))
	if err != nil {
		return nil, fmt.Errorf(`read the Secret's "githubAppBaseURL": %w`, err)
	}
	tokenURL := base.JoinPath("app", "installations", installation, "access_tokens")
	return &githubApp{id: id, key: key, tokenURL: tokenURL.String()}, nil
}

// ParseBaseURL parses the address of a web service under the rules for a repository's URL.
// Its errors do not quote the text, which may hold a secret.
func ParseBaseURL(text string) (*url.URL, error) {
	base, err := url.Parse(text)
	if err != nil || base.Hostname() == "" {
		return nil, errors.New("the URL must look like https://host or https://host/path")
	}
	if base.User != nil || base.RawQuery != "" || base.Fragment != "" {
		return nil, errors.New("the URL must not hold a user, a password, a query or a fragment")
	}
	if err := checkHTTP(base); err != nil {
		return nil, err
	}
	return base, nil
}

func (a *githubApp) newToken(ctx context.Context, client *http.Client) (*installationToken, error) {
	// GitHub allows ten minutes at most, and advises a margin for clocks that differ.
	now := time.Now()
	assertion, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer:    a.id,
		IssuedAt:  jwt.NewNumericDate(now.Add(-time.Minute)),
		ExpiresAt: jwt.NewNumericDate(now.Add(5 * time.Minute)),
	}).SignedString(a.key)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.tokenURL, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+assertion)
	request.Header.Set("Accept", "application/vnd.github+json")
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	var answer struct {
		installationToken
		Message string `json:"message"`
	}
	err = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&answer)
	if response.StatusCode != http.StatusCreated {
		return nil, withText(fmt.Errorf("HTTP %d", response.StatusCode), sanitize.Redact(answer.Message, assertion))
	}
	if err != nil || answer.Token == "" {
		return nil, errors.New("the answer holds no token")
	}
	return &answer.installationToken, nil
}
