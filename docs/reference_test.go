package docs

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/policy"
)

var (
	senderRoute    = regexp.MustCompile(`URL/(\w+)`)
	sendersInError = regexp.MustCompile(`one of ([a-z, ]+)`)
	schemaRevision = regexp.MustCompile(`skeg\.dev/schema-revision: "(\d+)"`)
	keyPrefix      = regexp.MustCompile(`keyPrefix += "(.+)"`)
	baselinePrefix = regexp.MustCompile(`baselinePrefix += "(.+)"`)
	keyInSource    = regexp.MustCompile(`"(skeg\.dev/[a-z-]+)"`)
	word           = regexp.MustCompile(`[a-z/]+`)
)

// The package policy checks that the keys are these and no others.
func TestTheSettingsDefaults(t *testing.T) {
	documented, inCode := facts{}, facts{}
	for _, r := range rows(t, "settings.md", "Key", "Default") {
		if r["Default"] != "" {
			documented[unquote(r["Key"])] = unquote(r["Default"])
		}
	}
	for _, origin := range policy.Explain(policy.Metadata{}, policy.Defaults{}) {
		inCode[origin.Key] = origin.Value
	}
	expectSame(t, "settings.md", documented, inCode)
}

func TestTheWebhookSenders(t *testing.T) {
	var documented []string
	for _, r := range rows(t, "webhooks.md", "Sender", "Address") {
		documented = append(documented, captures(senderRoute, r["Address"])...)
	}
	answer := httptest.NewRecorder()
	webhooks(t, nil).ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1/webhooks/unknown", nil))
	served := strings.Split(strings.Join(captures(sendersInError, answer.Body.String()), ""), ", ")
	expectSame(t, "webhooks.md", names(documented...), names(served...))
}

func TestEveryPermissionThatTheDaemonChecksIsListed(t *testing.T) {
	listed := rows(t, "daemon.md", "Resources", "Verbs")
	for _, need := range (kube.Setup{Namespaces: []string{""}, Instance: "skeg", LeaderElect: true, Logs: true}).Needs() {
		resource := strings.TrimSuffix(need.Resource+"/"+need.Subresource, "/")
		if !slices.ContainsFunc(listed, func(r row) bool {
			bold := strings.HasPrefix(r["Resources"], "**")
			return bold == (need.Without == "") &&
				slices.Contains(word.FindAllString(r["Resources"], -1), resource) && slices.Contains(word.FindAllString(r["Verbs"], -1), need.Verb)
		}) {
			t.Errorf("daemon.md lacks %s on %s, or is wrong on whether a start needs it", need.Verb, resource)
		}
	}
}

func TestTheStoredFormatsVersions(t *testing.T) {
	documented := facts{}
	for _, r := range rows(t, "compatibility.md", "Object", "Version") {
		if versions := quoted(r["Version"]); len(versions) > 0 {
			documented[unquote(r["Object"])] = versions[len(versions)-1]
		}
	}
	expectSame(t, "compatibility.md", documented, facts{
		"ImageUpdate":                  strings.Join(captures(schemaRevision, help(t, "crd")), " "),
		"ConfigMap INSTANCE-inbox":     strings.Join(captures(keyPrefix, source(t, "internal/store")), " "),
		"ConfigMap INSTANCE-baselines": strings.Join(captures(baselinePrefix, source(t, "internal/store")), " "),
	})
}

func TestTheKeysThatTheCodeSpellsOutAreSettingsOrListedAsWritten(t *testing.T) {
	var documented []string
	for _, r := range rows(t, "compatibility.md", "Key", "On") {
		documented = append(documented, unquote(r["Key"]))
	}
	for _, r := range rows(t, "settings.md", "Key", "Values") {
		documented = append(documented, "skeg.dev/"+unquote(r["Key"]))
	}
	for _, key := range captures(keyInSource, source(t, "api", "internal", "provider")) {
		if !slices.Contains(documented, key) {
			t.Errorf("neither compatibility.md nor settings.md has %s", key)
		}
	}
}
