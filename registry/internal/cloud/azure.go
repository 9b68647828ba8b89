package cloud

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
)

const (
	acrScope    = "https://containerregistry.azure.net/.default"
	acrUsername = "00000000-0000-0000-0000-000000000000" // says that the password is a refresh token
	// ACR's refresh tokens last three hours, but its answer does not say so.
	acrLoginTTL      = time.Hour
	maxResponseBytes = 64 << 10
)

var acrHost = regexp.MustCompile(`^(?:[a-z0-9-]+\.)+azurecr\.(?:io|cn|us)$`)

type azure struct {
	transport http.RoundTripper
}

func (a azure) login(ctx context.Context, host string) (Login, error) {
	identity, err := azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{
		ClientOptions: azcore.ClientOptions{Transport: &http.Client{Transport: a.transport}},
	})
	if err != nil {
		return Login{}, fmt.Errorf("find Azure credentials: %w", err)
	}
	token, err := identity.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{acrScope}})
	if err != nil {
		return Login{}, fmt.Errorf("log in to Azure: %w", err)
	}
	password, err := a.exchange(ctx, host, token.Token)
	if err != nil {
		return Login{}, fmt.Errorf("log in to %q: %w", host, err)
	}
	return Login{Username: acrUsername, Password: password, Expires: time.Now().Add(acrLoginTTL)}, nil
}

// exchange trades an Entra token for ACR's own. It follows no redirect, which would pass the token on.
func (a azure) exchange(ctx context.Context, host, entraToken string) (string, error) {
	form := url.Values{"grant_type": {"access_token"}, "service": {host}, "access_token": {entraToken}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+host+"/oauth2/exchange", strings.NewReader(form.Encode()))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := a.transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	var answer struct {
		Token string `json:"refresh_token"`
	}
	if json.NewDecoder(io.LimitReader(response.Body, maxResponseBytes)).Decode(&answer) != nil || answer.Token == "" {
		return "", errors.New("the answer holds no token")
	}
	return answer.Token, nil
}
