package cloud

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestOnlyACloudsOwnHostsGetItsIdentity(t *testing.T) {
	for host, want := range map[string]string{
		"111122223333.dkr.ecr.us-east-1.amazonaws.com":                "AWS identity",
		"111122223333.dkr.ecr-fips.us-gov-west-1.amazonaws.com":       "AWS identity",
		"111122223333.dkr.ecr.cn-north-1.amazonaws.com.cn":            "AWS identity",
		"111122223333.dkr-ecr-fips.us-east-1.on.aws":                  "AWS identity",
		"111122223333.dkr-ecr.cn-north-1.on.amazonwebservices.com.cn": "AWS identity",
		"111122223333.dkr-ecr.eusc-de-east-1.amazonwebservices.eu":    "AWS identity",
		"111122223333.dkr-ecr.eu-west-1.on.aws":                       "AWS identity",
		"gcr.io":                                                      "Google identity",
		"eu.gcr.io":                                                   "Google identity",
		"europe-west1-docker.pkg.dev":                                 "Google identity",
		"team.azurecr.io":                                             "Azure identity",
		"111122223333.dkr.ecr.s3.amazonaws.com":                       "",
		"111122223333.dkr.ecr.s3-us-west-2.amazonaws.com":             "",
		"111122223333.dkr.ecr.us-east-1.amazonaws.com.example.com":    "",
		"public.ecr.aws":                                              "",
		"gcr.io.example.com":                                          "",
		"notgcr.io":                                                   "",
		"docker.pkg.dev.example.com":                                  "",
		"notazurecr.io":                                               "",
		"team.azurecr.io:8443":                                        "",
		"docker.io":                                                   "",
	} {
		if provider, ok := For(host); provider.Name != want || ok != (want != "") {
			t.Errorf("%s: got %q, want %q", host, provider.Name, want)
		}
	}
}

// isolate takes the machine's own identities away, so that a login can only reach a mock.
func isolate(t *testing.T) (tokenFile string) {
	t.Helper()
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if prefix, _, _ := strings.Cut(name, "_"); prefix == "AWS" || prefix == "AZURE" || prefix == "GOOGLE" {
			t.Setenv(name, "")
			_ = os.Unsetenv(name)
		}
	}
	t.Setenv("HOME", t.TempDir())
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	tokenFile = filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(tokenFile, []byte("projected-token"), 0o600); err != nil {
		t.Fatal(err)
	}
	return tokenFile
}

func TestECRLoginUsesThePodsRoleInTheHostsRegion(t *testing.T) {
	expires := time.Now().Add(12 * time.Hour).Truncate(time.Second)
	mock := inProcess{func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("WebIdentityToken") == "projected-token" {
			_, _ = fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
				<AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>
				<Expiration>%s</Expiration></Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`,
				expires.UTC().Format(time.RFC3339))
			return
		}
		scope := strings.Split(r.Header.Get("Authorization"), "/") // "… Credential=KEY/DATE/REGION/ecr/…"
		if len(scope) < 4 || !strings.HasSuffix(scope[0], "=ROLE") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		_, _ = fmt.Fprintf(w, `{"authorizationData":[{"authorizationToken":%q,"expiresAt":%d}]}`, //nolint:gosec // A mock.
			base64.StdEncoding.EncodeToString([]byte("AWS:for-"+scope[2])), expires.Unix())
	}}
	// AWS_ENDPOINT_URL would not do: the SDK makes its STS client before it reads that.
	cloud := amazon{client: &http.Client{Transport: mock}}
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", isolate(t))
	t.Setenv("AWS_ROLE_ARN", "arn:aws:iam::111122223333:role/skeg")

	for account, region := range map[string]string{"111122223333": "us-east-1", "444455556666": "eu-west-2"} {
		login, err := cloud.login(t.Context(), account+".dkr.ecr."+region+".amazonaws.com")
		if err != nil || login.Username != "AWS" || login.Password != "for-"+region || !login.Expires.Equal(expires) {
			t.Errorf("%s: got %+v, %v", region, login, err)
		}
	}
}

func TestGoogleLoginUsesTheMetadataService(t *testing.T) {
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/service-accounts/default/token") {
			http.NotFound(w, r)
			return
		}
		_, _ = fmt.Fprint(w, `{"access_token":"from-metadata","expires_in":3600,"token_type":"Bearer"}`)
	}))
	defer mock.Close()
	isolate(t)
	t.Setenv("GCE_METADATA_HOST", mock.Listener.Addr().String())

	login, err := loginToGoogle(t.Context(), "gcr.io")
	if err != nil || login.Username != "oauth2accesstoken" || login.Password != "from-metadata" || time.Until(login.Expires) < 50*time.Minute {
		t.Errorf("got %+v, %v", login, err)
	}
}

// inProcess answers for every host, with no socket.
type inProcess struct{ http.HandlerFunc }

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	p.ServeHTTP(recorder, r)
	response := recorder.Result()
	response.Request = r
	return response, nil
}

func entraAndACR(w http.ResponseWriter, r *http.Request) {
	const tenant = "https://login.microsoftonline.com/tenant"
	switch {
	case strings.HasSuffix(r.URL.Path, "/openid-configuration"):
		_, _ = fmt.Fprintf(w, `{"token_endpoint":"%[1]s/token","authorization_endpoint":"%[1]s/authorize","issuer":"%[1]s/v2.0"}`, tenant)
	case strings.HasSuffix(r.URL.Path, "/discovery/instance"):
		_, _ = fmt.Fprintf(w, `{"tenant_discovery_endpoint":"%s/v2.0/.well-known/openid-configuration"}`, tenant)
	case r.FormValue("client_assertion") == "projected-token" && strings.Contains(r.FormValue("scope"), acrScope):
		_, _ = fmt.Fprint(w, `{"access_token":"entra-token","expires_in":3600}`)
	case r.URL.String() == "https://team.azurecr.io/oauth2/exchange" && r.FormValue("access_token") == "entra-token":
		_, _ = fmt.Fprint(w, `{"refresh_token":"acr-token"}`)
	default:
		http.Error(w, "refused "+r.FormValue("access_token"), http.StatusUnauthorized)
	}
}

func TestACRLoginExchangesTheWorkloadIdentity(t *testing.T) {
	t.Setenv("AZURE_FEDERATED_TOKEN_FILE", isolate(t))
	t.Setenv("AZURE_TOKEN_CREDENTIALS", "WorkloadIdentityCredential")
	t.Setenv("AZURE_CLIENT_ID", "client")
	t.Setenv("AZURE_TENANT_ID", "tenant")
	cloud := azure{transport: inProcess{entraAndACR}}

	login, err := cloud.login(t.Context(), "team.azurecr.io")
	if err != nil || login.Username != acrUsername || login.Password != "acr-token" {
		t.Errorf("got %+v, %v", login, err)
	}
	_, err = cloud.login(t.Context(), "other.azurecr.io")
	if err == nil || !strings.Contains(err.Error(), "401") || strings.Contains(err.Error(), "entra-token") {
		t.Errorf("a refusal must give its status and no token: %v", err)
	}
}
