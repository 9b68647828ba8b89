package image

import (
	"strings"
	"testing"

	"github.com/distribution/reference"
)

const (
	hex    = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	digest = "sha256:" + hex
)

func TestAReferenceKeepsItsSpellingAndKnowsItsRepository(t *testing.T) {
	for text, want := range map[string]Reference{
		"nginx":                           {"nginx", "docker.io/library/nginx", "", ""},
		"library/nginx:1.27":              {"library/nginx", "docker.io/library/nginx", "1.27", ""},
		"docker.io/nginx:1":               {"docker.io/nginx", "docker.io/library/nginx", "1", ""},
		"index.docker.io/team/app":        {"index.docker.io/team/app", "docker.io/team/app", "", ""},
		"registry-1.docker.io/nginx":      {"registry-1.docker.io/nginx", "docker.io/library/nginx", "", ""},
		"registry.hub.docker.com/a/b":     {"registry.hub.docker.com/a/b", "docker.io/a/b", "", ""},
		"localhost/app":                   {"localhost/app", "localhost/app", "", ""},
		"localhost:5000/app":              {"localhost:5000/app", "localhost:5000/app", "", ""},
		"example.com:5000/app:5000":       {"example.com:5000/app", "example.com:5000/app", "5000", ""},
		"my_host.local/a/b:1":             {"my_host.local/a/b", "my_host.local/a/b", "1", ""},
		"[::1]:5000/app:v1":               {"[::1]:5000/app", "[::1]:5000/app", "v1", ""},
		"Example.COM/a/b/c:RC_1":          {"Example.COM/a/b/c", "example.com/a/b/c", "RC_1", ""},
		"example.com/app@" + digest:       {"example.com/app", "example.com/app", "", digest},
		"example.com/app:1.0.0@" + digest: {"example.com/app", "example.com/app", "1.0.0", digest},
	} {
		for _, typed := range []string{text, " " + text + "\r\n"} {
			if got, err := Parse(typed); err != nil || got != want || got.String() != text {
				t.Errorf("Parse(%q) = %#v, %v; want %#v", typed, got, err, want)
			}
		}
	}
}

func TestAMalformedReferenceIsRefusedByName(t *testing.T) {
	for _, text := range []string{
		"", "Nginx", "app:", "app:a b", "app:1+2", "app:-x", "https://example.com/app", "example.com//app", "${IMAGE}",
		"app@", "app@sha256:abc", "app@md5:" + hex, "app@" + digest + "@" + digest, "app:" + strings.Repeat("1", 129),
	} {
		if got, err := Parse(text); err == nil || !strings.Contains(err.Error(), `"`+text+`"`) || got != (Reference{}) {
			t.Errorf("Parse(%q) = %#v, %v; want an error that quotes it", text, got, err)
		}
	}
}

func TestOnlyAReferenceWithNeitherTagNorPinMeansLatest(t *testing.T) {
	for ref, want := range map[Reference]string{{}: "latest", {Tag: "1"}: "1", {Digest: digest}: "", {Tag: "1", Digest: digest}: "1"} {
		if got := ref.EffectiveTag(); got != want {
			t.Errorf("%#v stands for %q, want %q", ref, got, want)
		}
	}
}

func TestANewTagKeepsTheNameAndNeverTheOldPin(t *testing.T) {
	ref := Reference{Name: "nginx", Repository: "docker.io/library/nginx", Tag: "1", Digest: digest}
	if got := ref.With("2", "").String(); got != "nginx:2" {
		t.Errorf("got %q, want nginx:2", got)
	}
}

func TestARepositorySplitsAtItsFirstSlash(t *testing.T) {
	if r := Repository("example.com:5000/a/b"); r.Host() != "example.com:5000" || r.Path() != "a/b" {
		t.Errorf("got host %q and path %q", r.Host(), r.Path())
	}
}

func TestADigestMustHaveItsFullLength(t *testing.T) {
	for text, want := range map[string]Digest{
		digest: digest, " " + strings.ToUpper(digest) + "\n": digest, "sha512:" + hex + hex: "sha512:" + hex + hex,
		"": "", hex: "", digest[:70]: "", digest + "0": "", "sha512:" + hex: "", digest[:30] + "g" + digest[31:]: "",
	} {
		if got, err := ParseDigest(text); got != want || (err != nil) != (want == "") {
			t.Errorf("ParseDigest(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
	for d, want := range map[Digest]string{digest: "sha256:0123456789ab", "": ""} {
		if got := d.Short(); got != want {
			t.Errorf("%q is shortened to %q, want %q", d, got, want)
		}
	}
}

func TestEachRuntimesImageIDGivesItsDigest(t *testing.T) {
	for id, want := range map[string]Digest{
		"docker.io/library/nginx@" + digest: digest, "localhost:5000/app@" + digest: digest, "docker-pullable://nginx@" + digest: digest,
		"docker://" + digest: digest, digest: digest, hex: digest,
		"": "", "example.com/app:1.0": "", "example.com/app": "",
	} {
		if got := DigestOfImageID(id); got != want {
			t.Errorf("DigestOfImageID(%q) = %q, want %q", id, got, want)
		}
	}
}

func TestValidTagAgreesWithTheKubeletsGrammar(t *testing.T) {
	tags := []string{"", "1.2.3-rc.1_x", "é", strings.Repeat("a", 128), strings.Repeat("a", 129)}
	for c := range 256 {
		one := string([]byte{byte(c)})
		tags = append(tags, one, "a"+one, one+"a")
	}
	for _, tag := range tags {
		if want := tag != "" && reference.TagRegexp.FindString(tag) == tag; ValidTag(tag) != want {
			t.Errorf("ValidTag(%q) is not %t", tag, want)
		}
	}
}

func TestSplitTakesAnyTextApart(t *testing.T) {
	for text, want := range map[string][3]string{
		"":                            {"", "", ""},
		"nginx":                       {"nginx", "", ""},
		"nginx:1.27":                  {"nginx", "1.27", ""},
		"localhost:5000/app":          {"localhost:5000/app", "", ""},
		"localhost:5000/app:v1":       {"localhost:5000/app", "v1", ""},
		"[::1]:5000/app@" + digest:    {"[::1]:5000/app", "", digest},
		"Not Valid:no tag@not-digest": {"Not Valid", "no tag", "not-digest"},
	} {
		if name, tag, pin := Split(text); [3]string{name, tag, pin} != want {
			t.Errorf("%q: got %q, %q and %q, want %q", text, name, tag, pin, want)
		}
	}
}
