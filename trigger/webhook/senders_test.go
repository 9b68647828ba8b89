package webhook

import (
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"skeg.dev/skeg/image"
)

const (
	acrWeb = "example.azurecr.io/acme/web"
	ecrWeb = "111122223333.dkr.ecr.eu-west-1.amazonaws.com/acme/web"
	garWeb = "europe-west1-docker.pkg.dev/example-project/acme/web"
)

func everyRegistry() []image.Repository {
	return []image.Repository{web, acrWeb, ecrWeb, garWeb, "docker.io/acme/web", "quay.io/acme/web", "ghcr.io/acme/web"}
}

// pushes has the examples that are pushes. Every other one must store nothing.
func pushes() map[string]string {
	const tag, pinned = ":1.2.3", ":1.2.3@" + digest
	return map[string]string{
		"acr-push":                          acrWeb + pinned,
		"artifactory-pushed":                web + pinned,
		"distribution-push":                 web + pinned,
		"dockerhub-push":                    "docker.io/acme/web" + tag,
		"ecr-push":                          ecrWeb + pinned,
		"ecr-replication":                   ecrWeb + pinned,
		"eventgrid-cloudevents-imagepushed": acrWeb + pinned,
		"eventgrid-imagepushed":             acrWeb + pinned,
		"gar-insert":                        garWeb + pinned,
		"gitea-package-created":             web + tag,
		"github-package-published":          "ghcr.io/acme/web" + pinned,
		"github-registry_package-published": "ghcr.io/acme/web" + pinned,
		"harbor-cloudevents-push":           web + pinned,
		"harbor-push":                       web + pinned,
		"nexus-component-created":           web + tag,
		"nexus-component-updated":           web + tag,
		"quay-push":                         "quay.io/acme/web" + tag,
		"quay-test":                         "quay.io/acme/web:latest quay.io/acme/web:foo",
	}
}

func TestEachExampleNamesItsImageHoweverItWasSaved(t *testing.T) {
	values := regexp.MustCompile(`": "([^"\\]*)"`)
	keywords := regexp.MustCompile(`"(action|type|event_type|eventType|package_type|format|result|host|docker_url)": "[^"]*"`)
	forms := map[string]func(string) string{
		"clean":        func(s string) string { return s },
		"BOM and CRLF": func(s string) string { return "\ufeff\r\n" + strings.ReplaceAll(s, "\n", "\r\n") },
		"spaces":       func(s string) string { return values.ReplaceAllString(s, `": " $1\n"`) },
		"capitals":     func(s string) string { return keywords.ReplaceAllStringFunc(s, strings.ToUpper) },
		"form":         func(s string) string { return url.Values{"payload": {s}}.Encode() },
		"UTF-16": func(s string) string {
			encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return encoded
		},
	}
	for _, e := range examples(t) {
		for name, form := range forms {
			t.Run(e.name+"/"+name, func(t *testing.T) {
				w := newFixture(t, Options{}, everyRegistry()...)
				want, outcome := pushes()[e.name], `{"outcome":"ignored","events":[{"outcome":"ignored","reason":"`
				if want != "" {
					outcome = `{"outcome":"accepted"`
				} else if e.name == "eventgrid-validation" {
					outcome = `"validationResponse":"5694d08a-2e53-4fca-a0c3-103e5ad6f607"`
				}
				expectResponse(t, w.post(e.route+"?host=registry.example.com", form(e.body)), http.StatusOK, outcome)
				w.expectStored(t, want)
			})
		}
	}
}

func TestShortAndOlderBodiesNameTheirImage(t *testing.T) {
	const github = `"package_type":"CONTAINER","name":"Web"`
	for _, c := range []struct{ route, body, want string }{
		{"native", `{"name":"nginx","tag":"1.27"}`, "docker.io/library/nginx:1.27"},
		{"Native/", `{"Name":" Index.Docker.io/Acme/Web ","TAG":"RC-1"}`, "docker.io/acme/web:RC-1"},
		{"native", `{"host":"https://registry.example.com/","name":"acme/web","tag":1.10}`, web + ":1.10"},
		{"native", `{"name":"` + web + `:2@` + digest + `"}`, web + ":2@" + digest},
		{"native", `{"name":"` + web + `","tag":"2","digest":"sha256:short"}`, web + ":2"},
		{"native", `{"name":"registry.example.com:5050/acme/web","tag":"2"}`, "registry.example.com:5050/acme/web:2"},
		{"azure", `{"target":{"repository":"acme/web","tag":"2"},"request":{"host":"example.azurecr.io"}}`, acrWeb + ":2"},
		{"jfrog", `{"data":{"image_name":"nginx","tag":"2"}}`, "docker.io/library/nginx:2"},
		{"gitlab", `{"events":[{"action":"push","target":{"repository":"acme/web","tag":"2"}}]}`, web + ":2"},
		{"harbor", `{"type":"pushImage","event_data":{"resources":[{"resource_url":"` + web + `:2"}]}}`, web + ":2"},
		{"harbor", `{"type":"PUSH_ARTIFACT","event_data":{"resources":[{"tag":"2","resource_url":"` + web + `@` + digest + `"}]}}`, web + ":2@" + digest},
		{"github", `{"package":{"ecosystem":"CONTAINER","namespace":"Acme","name":"web","package_version":{"container_metadata":{"tag":{"name":"2"}}}}}`, "ghcr.io/acme/web:2"},
		{"github", `{"registry_package":{` + github + `,"package_version":{"version":"2"}},"repository":{"full_name":"Acme/Web"}}`, "ghcr.io/acme/web:2"},
		{"pubsub", `{"action":"INSERT","tag":"` + garWeb + `:2"}`, garWeb + ":2"},
		{"ecr", strings.ReplaceAll(exampleBody(t, "ecr-push"), "eu-west-1", "cn-north-1"), "111122223333.dkr.ecr.cn-north-1.amazonaws.com.cn/acme/web:1.2.3@" + digest},
		{"ecr", strings.ReplaceAll(exampleBody(t, "ecr-push"), "eu-west-1", "eusc-de-east-1"), "111122223333.dkr.ecr.eusc-de-east-1.amazonaws.eu/acme/web:1.2.3@" + digest},
	} {
		ref, err := image.Parse(c.want)
		if err != nil {
			t.Fatal(err)
		}
		w := newFixture(t, Options{}, ref.Repository)
		expectResponse(t, w.post(c.route, c.body), http.StatusOK, `"workloads":2`)
		w.expectStored(t, c.want)
	}
}

func TestEventsThatNameNoRunnableTagAreIgnored(t *testing.T) {
	signature := strings.Replace(digest, ":", "-", 1)
	for _, c := range []struct{ route, body, reason string }{
		{"native", strings.Replace(nativeBody, "1.2.3", signature+".sig", 1), "signature"},
		{"native", strings.Replace(nativeBody, "1.2.3", signature, 1), "signature"},
		{"native", strings.Replace(nativeBody, "1.2.3", digest, 1), "no tag"},
		{"quay", `{"docker_url":"` + web + `","tags":["2"],"vulnerability":{}}`, "no updated_tags"},
		{"harbor", `{"type":"SOMETHING_NEW","event_data":[]}`, "SOMETHING_NEW"},
		{"github", `{"action":"published","package":{"package_type":"npm"}}`, "npm"},
		{"ecr", strings.Replace(exampleBody(t, "ecr-push"), "SUCCESS", "FAILURE", 1), "FAILURE"},
		// A refusal would block all of this sender's later events.
		{"registry", `{"events":[{"action":"push","target":{"repository":"a b","tag":"2"}}]}`, "not a repository name"},
	} {
		w := newFixture(t, Options{}, everyRegistry()...)
		expectResponse(t, w.post(c.route, c.body), http.StatusOK, c.reason)
		w.expectStored(t, "")
		if !strings.Contains(w.logged(), c.reason) {
			t.Errorf("the log lacks %q:\n%s", c.reason, w.logged())
		}
	}
}

func TestAnInvalidEventDoesNotDropTheOthers(t *testing.T) {
	w := newFixture(t, Options{}, web)
	expectResponse(t, w.post("quay", `{"docker_url":"`+web+`","updated_tags":["1","a/b","2"]}`), http.StatusOK, "is not a tag")
	w.expectStored(t, web+":1 "+web+":2")
}

func TestEventGridsCloudEventsHandshake(t *testing.T) {
	w := newFixture(t, Options{Tokens: []string{token}})
	options := func(route string) *http.Request {
		return request(http.MethodOptions, route, "", "WebHook-Request-Origin", "eventgrid.azure.net")
	}
	response := w.send(options("eventgrid?token=" + token))
	expectResponse(t, response, http.StatusOK, "handshake")
	if h := response.Header(); h.Get("WebHook-Allowed-Origin") != "eventgrid.azure.net" || h.Get("WebHook-Allowed-Rate") != "*" {
		t.Errorf("got headers %v", h)
	}
	expectResponse(t, w.send(options("eventgrid")), http.StatusUnauthorized, "")
}

func FuzzEverySender(f *testing.F) {
	f.Add([]byte(nativeBody))
	f.Add([]byte("payload=%7B%7D"))
	f.Add([]byte("\xff\xfe[\x00]\x00"))
	for _, e := range examples(f) {
		f.Add([]byte(e.body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, s := range senders("") {
			events, _ := s.read(body, "")
			for _, e := range events {
				if e.ignoreReason != "" || e.validationCode != "" {
					continue
				}
				spelled := image.Reference{Name: e.name, Tag: e.tag, Digest: image.Digest(e.digest)}.String()
				if ref, err := image.Parse(spelled); err != nil || ref.Tag != e.tag || e.tag == "" {
					t.Errorf("%s let %q through: %v", s.name(), spelled, err)
				}
			}
		}
	})
}

func FuzzAuthentication(f *testing.F) {
	f.Add("token=x&host=a", "Bearer x", "sha256=00")
	f.Add("token=&token=%zz", "Basic Og==", "")
	f.Fuzz(func(t *testing.T, query, authorization, signature string) {
		w := newFixture(t, Options{Tokens: []string{token}, BasicUser: "admin", BasicPassword: token}, web)
		r := request(http.MethodPost, "jfrog", nativeBody, "Authorization", authorization, "X-JFrog-Event-Auth", signature)
		r.URL.RawQuery = query
		if response := w.send(r); response.Code != http.StatusUnauthorized || !json.Valid(response.Body.Bytes()) {
			t.Errorf("got %d %s", response.Code, response.Body)
		}
	})
}
