package daemon

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func checkPageFlags(t *testing.T, flags string) (*Config, error) {
	t.Helper()
	config, fs := new(Config), pflag.NewFlagSet("run", pflag.ContinueOnError)
	config.Flags(fs)
	if err := fs.Parse(strings.Fields(flags)); err != nil {
		t.Fatal(err)
	}
	return config, config.checkPage()
}

func TestThePageStartsOnlyWithOneKindOfAuthentication(t *testing.T) {
	const password, header = " --basic-auth-user=ops --basic-auth-password=hunter2", " --ui-proxy-header=X-User"
	for flags, wantError := range map[string]string{
		"":                                    "",
		"--ui-listen=:9301" + password:        "",
		"--ui-listen=127.0.0.1:9301" + header: "",
		"--ui-listen=[::1]:9301" + header:     "",
		"--ui-listen=:9301 --ui-trusted-proxies=10.2.0.0/24,fd00::1" + header:     "",
		"--ui-listen=localhost:9301 --authenticated-webhooks" + header + password: "",
		"--ui-listen=127.0.0.1:9301":                                            "needs authentication",
		"--ui-listen=:9301 --basic-auth-user=ops":                               "needs authentication",
		"--ui-listen=:9301 --basic-auth-user=a:b --basic-auth-password=hunter2": "no colon",
		"--ui-listen=127.0.0.1:9301" + header + password:                        "one kind",
		"--ui-listen=:9301" + header:                                            "anyone who reaches",
		"--ui-listen=:9301 --ui-trusted-proxies=0.0.0.0/0" + header:             "the proxies' own address",
		"--ui-listen=:9301 --ui-trusted-proxies=ingress" + header:               "the proxies' own address",
		"--ui-listen=:9301 --ui-trusted-proxies=10.2.0.1" + password:            "needs --ui-proxy-header",
		"--ui-listen=127.0.0.1:9301 --ui-proxy-header=X-User:":                  "no header's name",
	} {
		_, err := checkPageFlags(t, flags)
		if (err == nil) != (wantError == "") || err != nil && (!strings.Contains(err.Error(), wantError) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%q: got %v, want %q", flags, err, wantError)
		}
	}
}

func TestAProxysHeaderIsBelievedOnlyFromTheProxy(t *testing.T) {
	config, err := checkPageFlags(t, "--ui-listen=:9301 --ui-proxy-header=X-User --ui-trusted-proxies=10.2.0.0/24,10.3.0.7")
	if err != nil {
		t.Fatal(err)
	}
	for peer, trusted := range map[string]bool{
		"10.2.0.9:1": true, "[::ffff:10.2.0.9]:1": true, "10.3.0.7:1": true, "10.3.0.8:1": false, "127.0.0.1:1": false,
	} {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
		request.RemoteAddr, request.Header = peer, http.Header{"X-User": {"ada"}, "X-Forwarded-For": {"10.2.0.9"}}
		if _, err := config.page.guard(request); (err == nil) != trusted {
			t.Errorf("from %s: got %v, want believed to be %v", peer, err, trusted)
		}
	}
}

func TestThePageKnowsMirrorsByTheHostsThatImagesHave(t *testing.T) {
	config := parseOptions(t, "--registry-mirror=index.docker.io=https://Mirror.test:5000/hub,quay.io=other.test")
	want := map[string]string{"docker.io": "mirror.test:5000", "quay.io": "other.test"}
	if got := config.Registry.mirrorHosts(); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
