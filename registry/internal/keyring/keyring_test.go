package keyring

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestKeysMatchAsInTheKubelet(t *testing.T) {
	for _, c := range []struct {
		key, repository string
		want            bool
	}{
		{"https://index.docker.io/v1/", "docker.io/library/nginx", true},
		{"registry-1.docker.io", "docker.io/example/app", true},
		{" HTTPS://Registry.Example.com/v2/ ", "registry.example.com/app", true},
		{"Registry.Hub.Docker.com", "docker.io/example/app", true},
		{"registry.example.com", "docker.io/example/app", false},
		{"registry", "docker.io/registry/app", false},
		{"my_registry.example.com", "docker.io/example/app", false},
		{"registry.example.com", "registry.example.com:5000/app", false},
		{"registry.example.com:5000", "registry.example.com/app", false},
		{"registry.example.com", "registry.example.com.example.org/app", false},
		{"*.example.com", "a.example.com/app", true},
		{"*.example.com:5000", "a.example.com:5000/app", true},
		{"*.com", "a.example.com/app", false},
		{"ghcr.io/team-a", "ghcr.io/team-a/app", true},
		{"ghcr.io/team-a", "ghcr.io/team-b/app", false},
		{"ghcr.io/v2/team-a", "ghcr.io/team-a/app", true},
		{"[::1]:5000", "[::1]:5000/app", true},
	} {
		ring, err := Parse(fmt.Appendf(nil, `{"auths":{%q:{"username":"u","password":"p"}}}`, c.key))
		if err != nil {
			t.Fatal(err)
		}
		host, path, _ := strings.Cut(c.repository, "/")
		if got := ring[0].Matches(host, path); got != c.want {
			t.Errorf("key %q for %s: got %t", c.key, c.repository, got)
		}
	}
}

func TestEverySpellingGivesTheSameLogin(t *testing.T) {
	for _, config := range []string{
		`{"auths":{"r.example":{"username":"u","password":"p"}}}`,
		`{"auths":{"r.example":{"auth":"dTpw"}},"credsStore":"desktop"}`,
		`{"r.example":{"auth":"dTpw","email":""}}`,
		`{"auths":{"r.example":{"auth":"dTpwCg=="}}}`,
		"\ufeff{\r\n\"auths\":{\"r.example\":{\"auth\":\"dTpw\"},\"empty.example\":{}}}\r\n",
	} {
		ring, err := Parse([]byte(config))
		if err != nil || len(ring) != 1 || ring[0].Login.Username != "u" || ring[0].Login.Password != "p" {
			t.Errorf("%s: got %+v, %v", config, ring, err)
		}
	}
}

func TestSpecificKeysComeFirstAndABadEntryHarmsNoOther(t *testing.T) {
	ring, err := Parse([]byte(`{"auths":{"*.example":{"auth":"dTpw"},"r.example":{"auth":"hunter2!"},"r.example/team":{"auth":"dTpw"}}}`))
	var got []string
	for _, entry := range ring {
		got = append(got, fmt.Sprint(entry.Host, "/", entry.Path, " ", entry.Err == nil))
	}
	if want := []string{"r.example/team true", "r.example/ false", "*.example/ true"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}
