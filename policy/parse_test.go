package policy

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"skeg.dev/skeg/internal/times"
)

// metadataOf builds metadata from lines of "KEY=VALUE" or "label KEY=VALUE".
func metadataOf(lines ...string) Metadata {
	m := Metadata{
		Annotations: map[string]string{"example.com/policy": "other"},
		Labels:      map[string]string{},
		Containers:  []Container{{"db-migrate", RoleInit}, {"proxy", RoleSidecar}, {"app", RoleMain}, {"model", RoleVolume}},
	}
	for _, line := range lines {
		key, value, _ := strings.Cut(line, "=")
		if label, ok := strings.CutPrefix(key, "label "); ok {
			m.Labels[label] = value
		} else {
			m.Annotations[key] = value
		}
	}
	return m
}

func mustParse(t testing.TB, lines ...string) Settings {
	t.Helper()
	s, err := Parse(metadataOf(lines...), Defaults{})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func diffSettings(want, got Settings) string {
	return cmp.Diff(want, got, cmp.AllowUnexported(Rule{}, Gates{}, afterGate{}, signatureGate{}, approvalsGate{}, ageGate{}, windowGate{}),
		cmp.Transformer("schedule", Schedule.String), cmp.Transformer("windows", func(w windows) string { return w.text }))
}

func everySetting() []string {
	return []string{
		"skeg.dev/policy=force", "skeg.dev/match-tag=true", "skeg.dev/match-pre-release=false", "skeg.dev/ignore-tags=1.*",
		"skeg.dev/allow-tags=2.*",
		"skeg.dev/monitor-containers=^app$", "skeg.dev/init-containers=true", "skeg.dev/image-volumes=true",
		"skeg.dev/trigger=webhook", "skeg.dev/poll-schedule=@every 5m", "skeg.dev/image-pull-secret=pull", "skeg.dev/check=now",
		"skeg.dev/strategy=pin", "skeg.dev/timeout=25s", "skeg.dev/max-restarts=2", "skeg.dev/fail-fast=true",
		"skeg.dev/soak=1h", "skeg.dev/after=deployment/api, staging:shop/sts/db",
		"skeg.dev/on-failure=rollback", "skeg.dev/on-revert=reapply", "skeg.dev/paused=true", "skeg.dev/notify-only=true",
		"skeg.dev/verify=configmap/keys/ci.pub", "skeg.dev/approvals=2", "skeg.dev/approval-deadline=48", "skeg.dev/min-age=7d",
		"skeg.dev/window=Mon-Fri 09:00-17:00 Europe/Berlin", "skeg.dev/notify=ops, #dev,", "skeg.dev/release-notes=https://example.com/notes",
		"skeg.dev/write-back=Pull-Request", "skeg.dev/write-back-key=values.yaml:image.tag", "skeg.dev/git-url=https://example.com/fleet.git",
		"skeg.dev/git-branch=main", "skeg.dev/git-path=./apps/web/", "skeg.dev/git-secret=git", "skeg.dev/git-signing-secret=key",
		"skeg.dev/git-author=Bot <bot@example.com>", "skeg.dev/git-forge=Gitea", "skeg.dev/git-forge-url=https://example.com:3000", "skeg.dev/sync-timeout=1h",
	}
}

func TestEverySettingIsRead(t *testing.T) {
	// Only a Namespace can have the keys of a freeze.
	if len(everySetting())+len(freezeKind().keys) != len(allKeys()) {
		t.Fatal("everySetting lacks a key")
	}
	want := Settings{
		Rules: []Rule{{
			Container: "app", Role: RoleMain, text: "force", kind: kindForce,
			matchTag: true, suffix: suffixVariant, allow: []glob{{"2.", ""}}, ignore: []glob{{"1.", ""}},
		}},
		Schedule: Schedule{text: "@every 5m"}, Strategy: StrategyPin, Timeout: 25 * time.Second, MaxRestarts: 2, FailFast: true,
		Soak: time.Hour, OnFailure: OnFailureRollback, OnRevert: OnRevertReapply, PullSecret: "pull", Check: "now",
		Notify: []string{"ops", "#dev"}, ReleaseNotes: "https://example.com/notes",
		WriteBack: &WriteBack{
			Method: WriteBackPullRequest, Key: "values.yaml:image.tag", URL: "https://example.com/fleet.git", Branch: "main", Path: "apps/web",
			Secret: "git", SigningSecret: "key", Author: "Bot <bot@example.com>", Forge: "gitea", ForgeURL: "https://example.com:3000",
			SyncTimeout: time.Hour, ContainerKeys: map[string]string{},
		},
		Gates: Gates{[]gate{
			afterGate{[]Upstream{{Kind: "Deployment", Name: "api"}, {Cluster: "staging", Namespace: "shop", Kind: "StatefulSet", Name: "db"}}},
			pausedGate(true),
			notifyOnlyGate{},
			flappingGate{},
			signatureGate{[]KeyRef{{"ConfigMap", "keys", "ci.pub"}}},
			approvalsGate{2, 2 * day},
			ageGate{7 * day},
			windowGate{[]windows{{text: "Mon-Fri 09:00-17:00 Europe/Berlin"}}},
		}},
	}
	for name, retype := range map[string]func(key, value string) string{
		"clean":  func(k, v string) string { return k + "=" + v },
		"labels": func(k, v string) string { return "label " + k + "=" + v },
		"Keel": func(k, v string) string {
			return strings.NewReplacer("skeg.dev", "keel.sh", "-", "").Replace(k) + "=" + v
		},
		"upper case": func(k, v string) string { return strings.ToUpper(k) + "=" + v },
		"pasted":     func(k, v string) string { return k + "=\uFEFF " + v + "\u00A0\r\n" },
	} {
		var lines []string
		for _, line := range everySetting() {
			key, value, _ := strings.Cut(line, "=")
			lines = append(lines, retype(key, value))
		}
		if diff := diffSettings(want, mustParse(t, lines...)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestDefaultsFollowThePolicysPrefix(t *testing.T) {
	for key, keel := range map[string]bool{"skeg.dev/policy": false, "skeg.dev/policy.app": false, "keel.sh/policy": true, "keel.observer/policy": true} {
		s := mustParse(t, key+"=Minor ", "keel.sh/pollSchedule=", "skeg.dev/timeout= ", "keel.sh/approvalDeadline=0")
		want := Settings{Poll: true, Strategy: StrategyAuto, MaxRestarts: 5, Soak: 10 * time.Minute, OnRevert: OnRevertHold}
		want.Gates = Gates{[]gate{flappingGate{}}}
		if keel {
			want.Poll, want.OnRevert = false, OnRevertReapply
		}
		s.Rules = nil
		if diff := diffSettings(want, s); diff != "" {
			t.Errorf("%s: %s", key, diff)
		}
	}
}

func TestTheDaemonsDefaultsApply(t *testing.T) {
	defaults := Defaults{Schedule: scheduleOf(t, "@hourly"), NoPolling: true}
	s, err := Parse(metadataOf("keel.sh/policy=minor", "keel.sh/trigger=poll"), defaults)
	if err != nil || s.Poll || s.Schedule != defaults.Schedule {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestWhichContainersAreTrackedAndHow(t *testing.T) {
	for lines, want := range map[string]string{
		"": "",
		"skeg.dev/policy=never;skeg.dev/timeout=soon":                                         "",
		"skeg.dev/policy=;keel.sh/policy=minor":                                               "",
		"skeg.dev/policy=minor":                                                               "proxy=minor app=minor",
		"skeg.dev/policy=minor;skeg.dev/init-containers=FALSE":                                "app=minor",
		"keel.sh/policy=minor":                                                                "app=minor",
		"keel.sh/policy=all;keel.sh/initContainers=true;label keel.sh/imagevolumes=true":      "db-migrate=all proxy=all app=all model=all",
		"keel.sh/policy=all;keel.sh/initContainers=true;keel.sh/monitorContainers=migr|model": "db-migrate=all",
		"skeg.dev/policy=all;skeg.dev/policy.proxy=never;skeg.dev/policy.app=":                "app=all",
		"skeg.dev/policy.DB-migrate=patch;skeg.dev/policy.model=GLOB: V*":                     "db-migrate=patch model=glob:V*",
		"keel.sh/policy=all;label keel.sh/policy=patch;keel.observer/policy=major":            "app=all",
		"keel.sh/policy=all;label skeg.dev/policy=patch":                                      "proxy=patch app=patch",
	} {
		s := mustParse(t, strings.Split(lines, ";")...)
		var got []string
		for _, rule := range s.Rules {
			got = append(got, rule.Container+"="+rule.String())
		}
		if strings.Join(got, " ") != want || s.Managed() != (want != "") {
			t.Errorf("%s: got %v, want %s", lines, got, want)
		}
	}
}

func TestFollowsDigestAndChoosesTags(t *testing.T) {
	for _, c := range []struct {
		rule         Rule
		digest, tags bool
	}{
		{Rule{}, false, false},
		{ruleOf(t, "digest"), true, false},
		{ruleOf(t, "force"), true, true},
		{ruleOf(t, "keel force", "keel.sh/match-tag=true"), true, false},
		{ruleOf(t, "keel force", "keel.sh/match-tag=true", "keel.sh/matchTag=false"), true, true},
		{ruleOf(t, "keel minor", "keel.sh/matchTag=true"), false, true},
	} {
		if c.rule.FollowsDigest() != c.digest || c.rule.ChoosesTags() != c.tags {
			t.Errorf("%s: want digest %v, tags %v", c.rule, c.digest, c.tags)
		}
	}
}

func TestTheHighestApprovalCountWins(t *testing.T) {
	if s := mustParse(t, "skeg.dev/policy=all", "skeg.dev/approvals=0", "keel.sh/approvals=1", "label keel.sh/approvals=3"); s.Gates.Approvals() != 3 {
		t.Errorf("got %d", s.Gates.Approvals())
	}
}

func TestErrorsNameTheKeyTheValueAndWhatIsAllowed(t *testing.T) {
	for lines, want := range map[string]string{
		"skeg.dev/policy=;skeg.dev/polcy=minor":            `annotation skeg.dev/polcy: "minor": unknown key; did you mean policy?`,
		"label skeg.dev/colour=red":                        `label skeg.dev/colour: "red": unknown key; want policy, match-tag,`,
		"skeg.dev/policy=newest":                           `"newest": want patch, minor,`,
		"skeg.dev/policy=regexp:[":                         `"regexp:[": want an RE2 regular expression: missing closing ]`,
		"skeg.dev/policy=regexp:(abc){1000}":               "at most 2000 steps",
		"skeg.dev/policy=regexp:":                          "want an RE2",
		"skeg.dev/policy=glob:v[0-9]*":                     "* as the only wildcard",
		"skeg.dev/policy=semver:":                          "want a range",
		"skeg.dev/policy.ap=all":                           `no container or image volume is named "ap"; want db-migrate, proxy, app or model`,
		"skeg.dev/timeout.app=1m":                          "can be set for one container",
		"skeg.dev/timeout=30":                              `"30": want a duration with a unit`,
		"skeg.dev/timeout=0s":                              "at least 1s",
		"skeg.dev/soak=10":                                 "want a duration with a unit",
		"skeg.dev/after=api":                               "want [CLUSTER:][NAMESPACE/]KIND/NAME",
		"skeg.dev/after=,":                                 "want [CLUSTER:][NAMESPACE/]KIND/NAME",
		"skeg.dev/after=:deploy/api":                       "want [CLUSTER:][NAMESPACE/]KIND/NAME",
		"skeg.dev/after=cronjob/report":                    `"cronjob" is not deployment, statefulset or daemonset`,
		"skeg.dev/after=staging/api":                       `"staging" is not deployment, statefulset or daemonset`,
		"skeg.dev/max-restarts=0":                          "from 1 to",
		"skeg.dev/strategy=delete":                         "want auto, terminate, restart or pin",
		"keel.sh/matchTag=yes":                             "want true or false",
		"keel.sh/imagePullSecret=a,b":                      "one Secret",
		"skeg.dev/approvals=1;label keel.sh/approvals=two": `label keel.sh/approvals: "two": want a whole number from 0 to 100`,
		"skeg.dev/fail-fast=true;skeg.dev/failFast=false":  "contradicts annotation skeg.dev/fail-fast",
		"skeg.dev/paused=x;skeg.dev/b=1;skeg.dev/a=1":      "annotation skeg.dev/a:",
		"skeg.dev/notify=" + strings.Repeat("x", 5000):     `xx"...: want at most 4096 bytes`,
	} {
		s, err := Parse(metadataOf(strings.Split("skeg.dev/policy=minor;"+lines, ";")...), Defaults{})
		if err == nil || !strings.Contains(err.Error(), want) || s.Managed() {
			t.Errorf("%.80s: got %v, want %s", lines, err, want)
		}
	}
}

func TestSettingsWithoutEffectAreWarnedOf(t *testing.T) {
	for lines, want := range map[string]string{
		"keel.sh/policy=all;keel.sh/digest=x;keel.sh/update-time=y": "",
		"keel.sh/polciy=all":                                "annotation keel.sh/polciy is ignored: unknown key; did you mean policy?",
		"keel.sh/policy.app=all":                            "annotation keel.sh/policy.app is ignored: a key for one container begins with skeg.dev/",
		"keel.sh/policy=all;keel.sh/pollSchedule=@daily":    "annotation keel.sh/pollSchedule has no effect: under keel.sh/policy, polling needs trigger: poll",
		"keel.sh/policy=all;keel.sh/monitorContainers=nope": "annotation keel.sh/monitorContainers matches no container that the policy could track",
	} {
		if got := strings.Join(mustParse(t, strings.Split(lines, ";")...).Warnings, "\n"); got != want {
			t.Errorf("%s: got %q", lines, got)
		}
	}
}

func TestKeyReferences(t *testing.T) {
	for text, want := range map[string]KeyRef{
		"cosign": {"Secret", "cosign", ""}, "Secret: cosign": {"Secret", "cosign", ""},
		"configmap:keys/CI.pub": {"ConfigMap", "keys", "CI.pub"},
		"true":                  {}, "false": {}, "prod/cosign": {}, "secret/": {}, "secret/a/b/c": {}, "k8s://prod/cosign": {},
	} {
		if got, err := parseKeyRef(text); got != want || (err == nil) != (want.Kind != "") {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestUpstreamsAsPeopleTypeThem(t *testing.T) {
	for _, text := range []string{
		"staging:shop/deployment/web,statefulset/db", " Staging: shop / Deploy / web , sts/db,\n",
		"staging:shop/deployment.apps/web,\r\nstatefulsets/db, sts/db", "\ufeffstaging:shop/deployments/web,\u00a0StatefulSet/db\u200b",
	} {
		got := fmt.Sprint(mustParse(t, "skeg.dev/policy=minor", "skeg.dev/after="+text).Gates.After())
		if want := "[staging:shop/deployment/web statefulset/db]"; got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{"7d": 7 * day, "1d12h": 36 * time.Hour, " 1D 30 m": day + 30*time.Minute, "0.5d": day / 2, "0": 0} {
		got, err := ParseDuration(text)
		if again, _ := ParseDuration(times.FormatDuration(got)); err != nil || got != want || again != want {
			t.Errorf("%q: got %v, %v, read back as %v", text, got, err, again)
		}
	}
	for _, text := range []string{"", "7", "d", "-1h", "1d-1h", "1h2d", "1d5", "1 30m", "7 days", "1w", "999999d", "3650d1s"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestIsKey(t *testing.T) {
	for key, want := range map[string]bool{
		"skeg.dev/x": true, "Keel.SH/policy": true, "keel.observer/policy": true,
		"skeg.dev": false, "my.skeg.dev/x": false, "app": false,
	} {
		if IsKey(key) != want {
			t.Errorf("%s: want %v", key, want)
		}
	}
}

func TestExplainNamesEachSource(t *testing.T) {
	got := Explain(metadataOf("label keel.sh/policy=minor", "skeg.dev/policy.proxy=patch", "keel.sh/trigger=poll"), Defaults{NoPolling: true})
	for _, want := range []Origin{
		{"policy", "minor", "label keel.sh/policy"},
		{"policy.proxy", "patch", "annotation skeg.dev/policy.proxy"},
		{"match-pre-release", "true", "default"},
		{"match-pre-release.proxy", "variant", "default"},
		{"trigger", "webhook", "daemon"},
		{"poll-schedule", "@every 1m", "default"},
	} {
		if !slices.Contains(got, want) {
			t.Errorf("%v is missing from %v", want, got)
		}
	}
}

func TestTheManualListsEveryKey(t *testing.T) {
	page, err := os.ReadFile("../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	var documented []key
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z-]+)` \\|").FindAllSubmatch(page, -1) {
		documented = append(documented, key(row[1]))
	}
	if diff := cmp.Diff(allKeys(), documented); diff != "" {
		t.Error(diff)
	}
}

func TestWriteBackSettingsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{"/": ".", "./apps/": "apps", "/apps//web\n": "apps/web"} {
		if got := mustParse(t, "skeg.dev/policy=minor", "skeg.dev/writeBack=GIT", "skeg.dev/git-path="+text).WriteBack; got.Path != want || got.Method != WriteBackGit {
			t.Errorf("%q gives %+v", text, got)
		}
	}
	for _, bad := range []string{"git-path=../other", "write-back=true", "git-secret=flux-system/git", "from-helm-values=minor"} {
		if _, err := Parse(metadataOf("skeg.dev/policy=minor", "skeg.dev/"+bad), Defaults{}); err == nil {
			t.Errorf("%s is accepted", bad)
		}
	}
	if s := mustParse(t, "skeg.dev/policy=minor", "skeg.dev/git-secret=git"); s.WriteBackMethod() != "" || len(s.Warnings) != 1 {
		t.Errorf("a forgotten write-back gives %q", s.Warnings)
	}
}

func TestErrorsHideALoginInAURL(t *testing.T) {
	const url = "https://bot:s3cret@example.com/fleet.git"
	for _, lines := range [][]string{
		{"skeg.dev/git-uri=" + url},
		{"skeg.dev/write-back=git:" + url},
		{"skeg.dev/git-url.app=bot:s3cret@example.com/fleet.git"},
		{"skeg.dev/git-url=" + url, "skeg.dev/gitUrl=" + url + "/"},
	} {
		_, err := Parse(metadataOf(append(lines, "skeg.dev/policy=minor")...), Defaults{})
		if err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q gave %v, want an error without the password", lines, err)
		}
	}
}

func TestExplainHidesALoginInAGitURL(t *testing.T) {
	for url, want := range map[string]string{
		"https://bot:token@git.test/fleet": "…@git.test/fleet", "https://token@git.test/fleet": "…@git.test/fleet",
		"git@git.test:fleet": "git@git.test:fleet", "ssh://git@git.test/fleet": "ssh://git@git.test/fleet",
	} {
		if origins := Explain(metadataOf("skeg.dev/git-url="+url), Defaults{}); origins[len(origins)-1].Value != want {
			t.Errorf("%s is shown as %v", url, origins[len(origins)-1])
		}
	}
}
