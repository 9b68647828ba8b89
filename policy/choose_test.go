package policy

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// ruleOf parses a policy, under skeg.dev/ unless it begins with "keel ".
func ruleOf(t testing.TB, policy string, more ...string) Rule {
	t.Helper()
	key := "skeg.dev/policy"
	if rest, ok := strings.CutPrefix(policy, "keel "); ok {
		key, policy = "keel.sh/policy", rest
	}
	rule, ok := mustParse(t, append([]string{key + "=" + policy}, more...)...).Rule("app")
	if !ok {
		t.Fatalf("policy %q tracks nothing", policy)
	}
	return rule
}

// best is the tag that a workload is on after one choice.
func best(r Rule, current string, tags, webhookTags []string) string {
	return append(r.Choose(current, tags, webhookTags).Candidates, current)[0]
}

type choiceCase struct{ policy, current, tags, want string }

func checkChoices(t *testing.T, cases []choiceCase, more ...string) {
	t.Helper()
	for _, c := range cases {
		tags := append(strings.Fields(c.tags), c.current)
		if got := best(ruleOf(t, c.policy, more...), c.current, tags, nil); got != c.want {
			t.Errorf("%s %v on %s with [%s]: got %s, want %s", c.policy, more, c.current, c.tags, got, c.want)
		}
	}
}

func TestVersionPoliciesTakeTheHighestAllowed(t *testing.T) {
	checkChoices(t, []choiceCase{
		{"keel patch", "1.2.3", "1.2.4 1.2.10 1.3.0", "1.2.10"},
		{"keel minor", "1.0.0", "1.0.2 1.0.1 latest 2.0.0 1.0.3", "1.0.3"},
		{"keel minor", "0.0.1", "0.0.3 0.0.5-dev", "0.0.3"},
		{"keel major", "v1.0.0", "v1.0.1-64.abc1234", "v1.0.0"},
		{"keel all", "1.0.0", "1.0.1-rc1", "1.0.1-rc1"},
		{"keel patch", "1.2", "v1.2.1", "v1.2.1"},
		{"keel minor", "1.12-alpine", "1.15 1.15-alpine 1.16-alpine-perl", "1.15-alpine"},
		{"keel minor", "1.10.6", "1.11 1.11.0 1.12", "1.11.0"},
		{"keel major", "1.0.0-rc1", "1.0.0-rc2 1.0.0", "1.0.0-rc1"},
		{"keel force", "7.9.1-1-ubi8", "3.0.0", "7.9.1-1-ubi8"},
		{"keel force", "7.9.1-1-ubi8", "8.0.0-2-ubi8 9.0.0 latest", "8.0.0-2-ubi8"},
		{"force", "latest", "1.0.0 nightly", "latest"},
		{"minor", "1.5.0", "1.3.0 1.4.0", "1.5.0"},
		{"minor", "1.2", "1.2.0 v1.2", "1.2"},
		{"minor", "1.2", "1.3.0 v1.3 1.3", "1.3"},
		{"minor", "3.0.3.624-ls135", "3.0.3.624-ls136 3.0.4.2-ls140 4.0.0.1-ls150", "3.0.4.2-ls140"},
		{"patch", "1.0.0-rc.9", "1.0.0-rc.10", "1.0.0-rc.10"},
		{"patch", "1.0.99999999999999999999", "1.0.100000000000000000000", "1.0.100000000000000000000"},
		{"major", "16", "17 18beta1 20260101", "17"},
		{"major", "20251231", "20260101", "20260101"},
		{"patch", "v1.30.4-k3s1", "v1.30.5-k3s1 v1.30.6-rc1-k3s1", "v1.30.5-k3s1"},
		{"minor", "1.0.0-amd64", "1.0.1-amd64 1.1.0-arm64", "1.0.1-amd64"},
		{"minor", "22.9.0-alpine3.20", "22.11.0-alpine3.21 22.12.0-alpine", "22.11.0-alpine3.21"},
		{"major", "99", "100 1234567", "100"},
		{"major", "22.04", "22.10 24.04", "24.04"},
		{"all", "16", "93abc12 93abc12-dirty", "16"},
		{"all", "1.0.0-alpha1", "1.0.0-beta1 1.0.0-RC1", "1.0.0-RC1"},
		{"all", "1.0.0-rc1", "1.0.0 1.0.0-rc2", "1.0.0"},
		{"semver:>=1.2 <1.5", "1.2.0", "1.4.9 1.5.0", "1.4.9"},
		{"semver:~1.2", "1.2.0-alpine", "1.2.5-alpine 1.2.6 1.3.0-alpine", "1.2.5-alpine"},
		{"semver:<1.5", "2.0.0", "1.4.9", "2.0.0"},
		{"semver:*", "1.0.0", "1.0.100000000000000000000", "1.0.0"},
	})
}

func TestLeavingATagThatIsNoVersion(t *testing.T) {
	checkChoices(t, []choiceCase{
		{"keel major", "latest", "1.0.0 2.0.0 3.0.0-rc1 nightly", "2.0.0"},
		{"patch", "latest", "2 2.0 2.0.0 812 20260101 20260101.1 3.0.0-latest", "2.0.0"},
		{"major", "latest", "16 17 1234567", "17"},
		{"major", "latest", "2024.12.1 0.118.0", "2024.12.1"},
		{"semver:1.x", "latest", "1.9.0 2.0.0", "1.9.0"},
		{"minor", "alpine", "1.28.0 1.27.4-alpine", "1.27.4-alpine"},
		{"minor", "alpine3.19", "1.27.4-alpine3.19 1.28.0-alpine3.21", "1.27.4-alpine3.19"},
		{"patch", "latest-pg16", "2.17.2-pg16 2.18.0-pg17", "2.17.2-pg16"},
		{"major", "ubuntu-22.04", "ubuntu-24.04 1.2.3-ubuntu-22.04", "1.2.3-ubuntu-22.04"},
		{"major", "latest", "1.0.0 chart-2.0.0", "1.0.0"},
		{"all", "stable-alpine-slim", "1.29.0-slim 1.28.0 1.27.4-alpine-slim", "1.27.4-alpine-slim"},
	})
}

func TestPatternsTakeTheHighestMatch(t *testing.T) {
	signature := "sha256-" + strings.Repeat("ab", 32)
	const byBuild = `regexp:^main-[0-9a-f]+-(?P<compare>\d+)$`
	checkChoices(t, []choiceCase{
		{"glob:b-*", "b-9", "b-10 b-8", "b-10"},
		{"glob:3.*", "3.0.3.624-ls135", "3.0.3.624-ls136 3.0.3.1001-ls140", "3.0.3.1001-ls140"},
		{"glob:1.*", "1.0.0", "1.0.0-rc1 1.0.0b2", "1.0.0"},
		{"glob:1.*", "1.0.0-rc1", "1.0.0", "1.0.0"},
		{"glob:1.*", "latest", "1.9 1.10", "1.10"},
		{"glob:1.*", "2.0", "1.9", "2.0"},
		{"glob:b-0*", "b-10", "b-09", "b-10"},
		{"glob:dev-*", "main-5", "dev-1", "dev-1"},
		{"glob:*", "2.0.0", "v1.0.0", "2.0.0"},
		{"glob:a*a", "latest", "a", "latest"},
		{"glob:*", "a", "b/c b@c b:c", "a"},
		{"regexp:^.*-devel$", "225-devel", "26-devel 226-devel", "226-devel"},
		{`regexp:^\d+\.\d+\.\d+$`, "1.0.1898", "1.0.999", "1.0.1898"},
		{byBuild, "main-fff-99", "main-aaa-100 main-eee-98", "main-aaa-100"},
		{byBuild, "main-aaa-99", "main-fff-99", "main-aaa-99"},
		{byBuild, "main-9ff", "main-1aa-1", "main-1aa-1"},
		{`regexp:^b(-(?P<compare>\d+))?$`, "b", "b-1", "b-1"},
		{"regexp:.*", "main-1", signature + ".sig " + signature + ".att " + signature + " x.sbom", "main-1"},
	})
}

func TestSuffixAndIgnoreSettingsNarrowTheChoice(t *testing.T) {
	const tags = "1.1.0-alpine3.20 1.2.0-alpine3.21 1.3.0"
	checkChoices(t, []choiceCase{{"minor", "1.0.0-alpine3.20", tags, "1.1.0-alpine3.20"}}, "skeg.dev/match-pre-release=true")
	checkChoices(t, []choiceCase{{"keel minor", "1.0.0-alpine3.20", tags, "1.2.0-alpine3.21"}}, "keel.sh/matchPreRelease=variant")
	checkChoices(t, []choiceCase{{"minor", "1.0.0-alpine3.20", tags, "1.3.0"}}, "skeg.dev/match-pre-release.app=false")
	checkChoices(t, []choiceCase{{"major", "5.2.3", "5.2.4 20.04.1 6.0.0", "5.2.4"}}, "skeg.dev/ignore-tags=20.*, 6.0.0")
	checkChoices(t, []choiceCase{{"force", "1.0.0", "2.0.0", "1.0.0"}}, "keel.sh/matchTag=true")
}

func TestForceTakesTagsFromAuthenticatedWebhooks(t *testing.T) {
	for _, c := range []struct{ current, tags, webhookTags, want string }{
		{"abc1234", "", "def5678 0123abc", "def5678 0123abc"},
		{"def5678", "", "def5678 0123abc", ""},
		{"2.0.0", "", "1.0.0", ""},
		{"1.0.0", "", "1.0.0-rc1", ""},
		{"1.0.0", "", "0.9.1 1.1.0-alpine", "1.1.0-alpine"},
		{"1.0.0-fe12ab3", "", "1.0.0-0a1b2c3", "1.0.0-0a1b2c3"},
		{"1.0.0", "1.1.0 1.2.0", "1.1.0", "1.2.0 1.1.0"},
		{"1.0.0", "1.1.0", "nightly nightly", "nightly 1.1.0"},
		{"1.2.0", "1.2.0", "1.1.0 nightly", ""},
		{"2.17.2-pg17", "", "2.17.2-pg16", ""},
		{"8", "8.0.46 8.4.9", "8.0.46", "8.4.9"},
		{"app-1.2.0", "", "app-1.1.0", ""},
		{"app-1.2.0", "", "other-1.1.0", "other-1.1.0"},
		{"main", "", "x.sig skip-1 a/b", ""},
	} {
		got := ruleOf(t, "force", "skeg.dev/ignore-tags=skip-*").Choose(c.current, strings.Fields(c.tags), strings.Fields(c.webhookTags))
		if strings.Join(got.Candidates, " ") != c.want || got.Reason == "" {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
	if got := best(ruleOf(t, "minor"), "1.0.0", nil, []string{"nightly"}); got != "1.0.0" {
		t.Errorf("minor took the vouched tag %s", got)
	}
}

func TestAnImageWithoutATagStays(t *testing.T) {
	got := ruleOf(t, "force").Choose("", []string{"1.0.0"}, []string{"1.0.0"})
	if len(got.Candidates) != 0 || !strings.Contains(got.Reason, "no tag") {
		t.Errorf("got %+v", got)
	}
}

func TestPassedOverGivesEachReasonHighestFirst(t *testing.T) {
	tags := strings.Fields("latest 1.2.2 1.2.3 v1.2.3 1.2.4 1.2.5 1.2.6-rc1 1.3.0 1.4 2.0.0 2.0.0 20260101 x.sig")
	want := []Passed{
		{"20260101", "looks like a date or a hash"},
		{"2.0.0", "a new major version"},
		{"1.4", "has fewer numbers than the current tag"},
		{"1.3.0", "a new minor version"},
		{"1.2.6-rc1", "has another suffix than the current tag"},
		{"1.2.5", "matches ignore-tags"},
		{"v1.2.3", "ranks the same as the current tag"},
		{"1.2.2", "lower than the current tag"},
		{"x.sig", "a signature or other artifact"},
		{"latest", "not a version"},
	}
	if diff := cmp.Diff(want, ruleOf(t, "patch", "skeg.dev/ignore-tags=1.2.5").PassedOver("1.2.3", tags)); diff != "" {
		t.Error(diff)
	}
}

func TestLower(t *testing.T) {
	for _, c := range []struct {
		policy, a, b string
		want         bool
	}{
		{"patch", "1.9.0", "2.0.0", true},
		{"minor", "1.0", "1.0.0", false},
		{"minor", "1.0.0-rc1", "1.0.0", true},
		{"minor", "1.0.0-alpine", "1.0.0", false},
		{"minor", "1.0.0-ls9", "1.0.0-ls10", true},
		{"minor", "1.0.0-pg16", "1.0.0-pg17", false},
		{"minor", "1.0.0-pg17", "1.0.1-pg16", true},
		{"minor", "1.0.0-alpine3.9", "1.0.0-alpine3.20", true},
		{"minor", "1.0.0", "1.0.0-security-01", true},
		{"all", "1.0.0", "1.0.0-security-01", true},
		{"minor", "distroless-v1.9.0", "distroless-v1.10.0", true},
		{"minor", "distroless-v1.9.0", "v1.10.0", false},
		{"all", "distroless-v1.9.0", "v1.10.0", true},
		{"all", "distroless-v1.9.0", "debug-v1.10.0", false},
		{"minor", "latest", "1.0.0", false},
		{"force", "abc1234", "def5678", false},
		{"digest", "1.0.0", "2.0.0", false},
		{"glob:b-*", "b-9", "b-10", true},
		{"glob:b-*", "a", "b-10", false},
		{`regexp:-(?P<compare>\d+)$`, "z-1", "a-2", true},
	} {
		rule := ruleOf(t, c.policy)
		if rule.Lower(c.a, c.b) != c.want || rule.Lower(c.b, c.a) {
			t.Errorf("%+v: got %v, and reversed %v", c, rule.Lower(c.a, c.b), rule.Lower(c.b, c.a))
		}
	}
}

func TestIsStrayNeedsAnOldAndPlausibleBuildDate(t *testing.T) {
	running := at(t, "2025-06-01T00:00:00Z")
	for built, want := range map[string]bool{
		"2021-01-01T00:00:00Z": true, "2024-05-31T00:00:00Z": true, "2024-06-01T00:00:00Z": false,
		"2026-01-01T00:00:00Z": false, "0001-01-01T00:00:00Z": false, "1970-01-01T00:00:01Z": false,
		"1980-01-01T00:00:01Z": false, "2000-01-01T00:00:00Z": false,
	} {
		if IsStray(running, at(t, built)) != want || IsStray(time.Time{}, at(t, built)) {
			t.Errorf("built %s: want stray %v, and never beside an undated image", built, want)
		}
	}
}

func TestKeelChoiceIsWhatKeelWouldPoll(t *testing.T) {
	for _, c := range []choiceCase{
		{"patch", "1.2", "v1.2.1 1.3.0", "v1.2.1"},
		{"minor", "1.2.3", "2.0.0", ""},
		{"major", "1.2.3", "2", ""},
		{"minor", "1.10.6", "1.11.0 1.12", "1.12"},
		{"minor", "1.2.0-alpine", "1.3.0-alpine 1.4.0", "1.3.0-alpine"},
		{"major", "1.0.0-rc1", "1.0.0-rc2 1.0.0", ""},
		{"all", "1.0.0", "1.0.1-rc1", "1.0.1-rc1"},
		{"patch", "latest", "3.0.0 4.0.0-rc1", "4.0.0-rc1"},
		{"patch", "main", "3.0.0", ""},
		{"force", "2.0.0", "1.0.0 2.0.0 nightly", ""},
		{"force", "main", "dev main", "dev"},
		{"glob:b-*", "b-9", "b-10", ""},
		{"glob:b-*", "b-10", "b-9", "b-9"},
		{"regexp:^b-", "b-9", "b-1 b-9", ""},
		{"regexp:^b-", "b-9", "b-1", "b-1"},
		{"semver:*", "1.0.0", "2.0.0", ""},
		{"digest", "1.0.0", "2.0.0", ""},
	} {
		if got := ruleOf(t, "keel "+c.policy).KeelChoice(c.current, strings.Fields(c.tags)); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestTheManualsCommonImages(t *testing.T) {
	page, err := os.ReadFile("../docs/tags.md")
	if err != nil {
		t.Fatal(err)
	}
	var cases []choiceCase
	for line := range strings.Lines(strings.ReplaceAll(string(page), "`", "")) {
		if cells := strings.Split(strings.Trim(line, "| \r\n"), " | "); len(cells) == 5 && cells[0] != "Image" {
			cases = append(cases, choiceCase{cells[1], cells[2], cells[3], cells[4]})
		}
	}
	if len(cases) < 10 {
		t.Fatalf("found only %d rows", len(cases))
	}
	checkChoices(t, cases)
}

func manyTags(n int) []string {
	suffixes := []string{"", "-alpine3.20", "-rc1", "-bookworm"}
	tags := make([]string, n)
	for i := range tags {
		tags[i] = fmt.Sprintf("1.%d.%d%s", i/40, i/4%10, suffixes[i%4])
	}
	return tags
}

func TestRefusedTagsCostNoAllocation(t *testing.T) {
	tags := slices.Concat(manyTags(2000), []string{"latest", "93abc12", "2.0.0-rc1"})
	for _, policy := range []string{"patch", "minor", "force", "semver:1.x", "glob:1.*"} {
		rule := ruleOf(t, policy)
		// The one allocation is the reason.
		if n := testing.AllocsPerRun(5, func() { rule.Choose("1.999.0", tags, nil) }); n > 1 {
			t.Errorf("%s: %v allocations", policy, n)
		}
	}
}

func BenchmarkChoose(b *testing.B) {
	for _, policy := range []string{"minor", "semver:1.x", "glob:1.*", `regexp:^1\.\d+\.\d+$`} {
		for _, c := range []struct {
			name, current string
			tags          int
		}{{"current", "1.4.9", 200}, {"current", "1.1249.9", 50000}, {"behind", "1.0.0", 50000}} {
			rule, tags := ruleOf(b, policy), manyTags(c.tags)
			name, _, _ := strings.Cut(policy, ":")
			b.Run(fmt.Sprintf("%s/%s/%d", name, c.name, c.tags), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					rule.Choose(c.current, tags, nil)
				}
			})
		}
	}
}
