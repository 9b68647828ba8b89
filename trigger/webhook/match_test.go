package webhook

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"skeg.dev/skeg/image"
)

const nexusBody = `{"action":"CREATED","component":{"format":"docker","name":"acme/web","version":"2"}}`

func TestTheResponseDescribesEachEvent(t *testing.T) {
	w := newFixture(t, Options{}, web, "registry.example.com/other/web", "quay.io/acme/api")
	expectResponse(t, w.post("harbor", exampleBody(t, "harbor-push")), http.StatusOK,
		`{"outcome":"accepted","events":[{"outcome":"accepted","image":"`+web+`","tag":"1.2.3","digest":"`+digest+`","workloads":2}]}`)
	for _, name := range []string{"harbor.example.com/acme/web", "registry.example.com:5050/acme/web"} {
		expectResponse(t, w.post("native", `{"name":"`+name+`","tag":"2"}`), http.StatusOK,
			`{"outcome":"unmatched","image":"`+name+`","tag":"2","reason":"no workload matched","nearMiss":"`+web+`"}`)
	}
	expectResponse(t, w.post("native", `{"name":"redis","tag":"2"}`), http.StatusOK, `"reason":"no workload matched"}`)
	w.expectStored(t, web+":1.2.3@"+digest)
}

func TestAliasesRenameTheLongestWholePrefix(t *testing.T) {
	aliases := map[string]string{
		" HTTPS://Harbor.example.com/": "registry.example.com",
		"harbor.example.com/old":       "registry.example.com/acme",
		"registry":                     "registry.example.com",
		"docker.io":                    "mirror.example.com/hub",
	}
	for name, want := range map[string]string{
		"harbor.example.com/acme/web":      "harbor.example.com/acme/web:2 " + web + ":2",
		"harbor.example.com/old/web":       web + ":2",
		"registry/acme/web":                web + ":2",
		"nginx":                            "mirror.example.com/hub/library/nginx:2",
		"harbor.example.com:8443/acme/web": "",
		"harbor.example.com/older/web":     "",
	} {
		w := newFixture(t, Options{Aliases: aliases}, web, "harbor.example.com/acme/web", "mirror.example.com/hub/library/nginx")
		w.post("native", `{"name":"`+name+`","tag":"2"}`)
		w.expectStored(t, want)
	}
}

func TestAnECRPushMatchesEveryHostOfItsRegistryAndNoOther(t *testing.T) {
	for region, hosts := range map[string][]string{
		"us-gov-west-1": {
			"dkr-ecr-fips.us-gov-west-1.on.aws", "dkr-ecr.us-gov-west-1.on.aws",
			"dkr.ecr-fips.us-gov-west-1.amazonaws.com", "dkr.ecr.us-gov-west-1.amazonaws.com",
		},
		"cn-north-1":     {"dkr-ecr.cn-north-1.on.amazonwebservices.com.cn"},
		"eusc-de-east-1": {"dkr-ecr.eusc-de-east-1.amazonwebservices.eu"},
	} {
		tracked := []image.Repository{"111122223333.dkr-ecr.us-east-1.on.aws/acme/web"}
		var want []string
		for _, host := range hosts {
			own := "111122223333." + host + "/acme/web"
			tracked = append(tracked, image.Repository(own), image.Repository(own+"2"), image.Repository("444455556666."+host+"/acme/web"))
			want = append(want, own+":1.2.3@"+digest)
		}
		w := newFixture(t, Options{}, tracked...)
		answer := w.post("ecr", strings.ReplaceAll(exampleBody(t, "ecr-push"), "eu-west-1", region))
		expectResponse(t, answer, http.StatusOK, `{"outcome":"accepted"`)
		w.expectStored(t, strings.Join(want, " "))
	}
}

func TestAPushWithNoHostMatchesByPath(t *testing.T) {
	const virtual, subdomain = "art.example.com/docker/acme/web", "local.art.example.com/acme/web"
	const jfrog = `{"data":{"image_name":"acme/web","tag":"2"}}`
	for _, c := range []struct{ route, body, artifactoryHost, want string }{
		{"nexus", nexusBody, "art.example.com", virtual + ":2 " + subdomain + ":2"},
		{"nexus?host=Local.Art.example.com", nexusBody, "", subdomain + ":2"},
		{"nexus?host=art.example.co", nexusBody, "", ""},
		{"jfrog", jfrog, "", virtual + ":2 " + subdomain + ":2"},
		{"jfrog", jfrog, "art.example.com", virtual + ":2"},
		{"jfrog", jfrog, "art.example.com/docker/", virtual + ":2"},
		{"jfrog?host=local.art.example.com", jfrog, "art.example.com", subdomain + ":2"},
	} {
		w := newFixture(t, Options{ArtifactoryHost: c.artifactoryHost}, virtual, subdomain, "art.example.com/not-acme/web")
		expectResponse(t, w.post(c.route, c.body), http.StatusOK, "")
		w.expectStored(t, c.want)
	}
}

func TestAPushWithNoHostSeesARepositoryThatWasJustAdded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture(t, Options{})
		w.post("nexus", nexusBody)
		w.tracked = append(w.tracked, web)
		time.Sleep(time.Nanosecond)
		w.post("nexus", nexusBody)
		w.expectStored(t, web+":2")
	})
}

func TestInvalidCallsCauseFewListingsAndFewLogLines(t *testing.T) {
	const seconds = 5
	for route, perSecond := range map[string]int{"native": 1, "nexus": 10} {
		synctest.Test(t, func(t *testing.T) {
			w := newFixture(t, Options{}, "quay.io/acme/api")
			body := map[string]string{"native": nativeBody, "nexus": nexusBody}[route]
			var group sync.WaitGroup
			for range 200 * seconds {
				group.Go(func() {
					began := time.Now()
					w.post(route, body)
					w.post(route, "junk")
					if waited := time.Since(began); waited > minListInterval {
						t.Errorf("a call waited %v", waited)
					}
				})
				time.Sleep(5 * time.Millisecond)
			}
			group.Wait()
			if lines := len(w.logs.AllEntries()); w.listings > perSecond*seconds+1 || lines > 2*logBurst+1 {
				t.Errorf("%s caused %d listings and %d log lines", route, w.listings, lines)
			}
		})
	}
}
