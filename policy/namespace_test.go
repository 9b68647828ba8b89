package policy

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

// annotationsOf reads "a=1; b=2". A key with no prefix gets skeg.dev/.
func annotationsOf(text string) map[string]string {
	annotations := map[string]string{}
	for setting := range strings.SplitSeq(text, "; ") {
		key, value, found := strings.Cut(setting, "=")
		if !strings.Contains(key, "/") {
			key = "skeg.dev/" + key
		}
		if found {
			annotations[key] = value
		}
	}
	return annotations
}

// inNamespace describes deployment/web, which has the containers app and proxy.
func inNamespace(namespace, own string) Metadata {
	return Metadata{
		Annotations: annotationsOf(own), Namespace: ParseNamespace(annotationsOf(namespace)),
		Containers: []Container{{"app", RoleMain}, {"proxy", RoleMain}},
		Self:       Upstream{Namespace: "prod", Kind: "Deployment", Name: "web"},
	}
}

func mustParseMetadata(t *testing.T, m Metadata) Settings {
	t.Helper()
	s, err := Parse(m, Defaults{})
	if err != nil {
		t.Fatalf("%v, %v: %v", m.Annotations, m.Labels, err)
	}
	return s
}

func policiesOf(s Settings) string {
	var texts []string
	for _, rule := range s.Rules {
		texts = append(texts, rule.Container+"="+rule.String())
	}
	return strings.Join(texts, " ")
}

func TestANamespacesPolicyIsADefault(t *testing.T) {
	for _, c := range []struct{ namespace, own, want string }{
		{"policy=minor", "", "app=minor proxy=minor"},
		{"Skeg.dev/Policy= Minor\n", "", "app=minor proxy=minor"},
		{"policy=minor", "policy=patch", "app=patch proxy=patch"},
		{"policy=minor", "keel.sh/policy=patch", "app=patch proxy=patch"},
		{"policy=minor", "policy=never", ""},
		{"policy=minor", "keel.sh/policy=never", ""},
		{"policy=minor", "policy=", ""},
		{"policy=minor", "policy.proxy=never", "app=minor"},
		{"policy=minor; policy.proxy=never", "policy=patch", "app=patch"},
		{"policy=minor; policy.proxy=never", "policy.proxy=patch", "app=minor proxy=patch"},
		{"policy.app=minor", "policy=never", ""},
		{"policy.app=minor; policy.other=major", "", "app=minor"},
		{"policy=never", "policy=patch", "app=patch proxy=patch"},
		{"keel.sh/policy=minor", "", ""},
		{"approvals=2", "", ""},
	} {
		if got := policiesOf(mustParseMetadata(t, inNamespace(c.namespace, c.own))); got != c.want {
			t.Errorf("%q under %q gave %q, want %q", c.own, c.namespace, got, c.want)
		}
	}
}

func TestAnOwnedWorkloadTakesItsNamespacesGatesAndNotItsPolicy(t *testing.T) {
	m := inNamespace("policy=minor; policy.app=major; approvals=2", "")
	m.Owned = true
	if s := mustParseMetadata(t, m); s.Managed() {
		t.Errorf("it has %s", policiesOf(s))
	}
	m.Annotations = annotationsOf("policy=patch")
	if got := mustParseMetadata(t, m).Gates.Approvals(); got != 2 {
		t.Errorf("with its own policy it needs %d approvals", got)
	}
}

// ownSpellings returns a workload for each place in which it can have a setting.
func ownSpellings(namespace string, k key, value string) []Metadata {
	var all []Metadata
	for _, written := range []string{"skeg.dev/" + string(k), "skeg.dev/" + normalizeKey(string(k)), "keel.sh/" + string(k)} {
		annotated, labelled := inNamespace(namespace, ""), inNamespace(namespace, "")
		annotated.Annotations[written], labelled.Labels = value, map[string]string{written: value}
		all = append(all, annotated, labelled)
	}
	return all
}

func TestNoWorkloadCanWeakenAGateOfItsNamespace(t *testing.T) {
	now := at(t, "2026-01-05T08:00:00Z")
	candidate := Candidate{FirstSeen: now.Add(-time.Hour), Approvers: []string{"a"}, Unverified: "no"}
	cases := map[key]struct {
		namespace string
		own       []string
		// want is part of the hold's message, or of the gate's spelling.
		want string
	}{
		keyPaused:           {"paused=true", []string{"false", "FALSE"}, "updates are paused"},
		keyNotifyOnly:       {"notify-only=True", []string{"false"}, "announced and not applied"},
		keyApprovals:        {"approvals=2", []string{"0", "1"}, "1 of 2 approvals"},
		keyApprovalDeadline: {"approvals=2; approval-deadline=30m", []string{"48", "0"}, "expired"},
		keyMinAge:           {"min-age=1d", []string{"0", "1m"}, "minimum age of 1d"},
		keyWindow:           {"window=12:00-13:00 UTC", []string{"07:00-14:00 UTC"}, "opens at 2026-01-05 12:00"},
		keyVerify:           {"verify=platform", []string{"mine"}, "secret/platform"},
		keyAfter:            {"after=staging/deploy/web", []string{"deploy/mine", "deploy/web"}, "staging/deployment/web"},
	}
	for _, kind := range gateKinds() {
		for _, k := range kind.keys {
			if _, tested := cases[k]; !tested && !slices.Contains(freezeKind().keys, k) {
				t.Errorf("there is no case for %s", k)
			}
		}
	}
	for k, c := range cases {
		for _, value := range append(c.own, "") {
			for _, m := range ownSpellings("policy=minor; "+c.namespace, k, value) {
				gates := mustParseMetadata(t, m).Gates
				hold, held := gates.Hold(candidate, now)
				held = held || len(gates.After()) > 0
				if got := hold.Message + strings.Join(gates.List(), ", "); !held || !strings.Contains(got, c.want) {
					t.Errorf("%v %v under %q gave %q, want %q", m.Annotations, m.Labels, c.namespace, got, c.want)
				}
			}
		}
	}
}

func TestAWorkloadCanTightenAGateOfItsNamespace(t *testing.T) {
	for _, c := range []struct{ namespace, own, want string }{
		{"paused=false", "paused=true", "paused"},
		{"notify-only=false", "notify-only=true", "notify-only"},
		{"approvals=1", "approvals=3", "approvals 3"},
		{"min-age=1h", "min-age=2d", "min-age 2d"},
		{"verify=platform", "verify=mine", "verify secret/mine and secret/platform"},
		{"verify=platform", "verify=secret/platform", "verify secret/platform"},
		{"after=deploy/api", "after=deploy/db", "after deployment/db, deployment/api"},
		{"after=deploy/web", "", ""},
		{"after=prod/deploy/web, deploy/api", "", "after deployment/api"},
	} {
		s := mustParseMetadata(t, inNamespace("policy=minor; "+c.namespace, c.own))
		if got := strings.Join(s.Gates.List(), ", "); got != c.want || len(s.Warnings) > 0 {
			t.Errorf("%q under %q gave %q and %q, want %q", c.own, c.namespace, got, s.Warnings, c.want)
		}
	}
}

func TestTwoWindowsAreOpenOnlyTogether(t *testing.T) {
	now := at(t, "2026-01-05T08:00:00Z")
	for own, want := range map[string]string{
		"12:30-18:00 UTC":     "opens at 2026-01-05 12:30",
		"Wed 00:00-23:00 UTC": "opens at 2026-01-07 12:00",
		"07:00-09:00 UTC":     "never open together",
	} {
		gates := mustParseMetadata(t, inNamespace("policy=minor; window=12:00-13:00 UTC", "window="+own)).Gates
		if hold, held := gates.Hold(Candidate{}, now); !held || !strings.Contains(hold.Message, want) {
			t.Errorf("%q gave %+v, want %q", own, hold, want)
		}
	}
}

func TestAnOverruledGateGetsAWarningAndAnInvalidOneAnError(t *testing.T) {
	s := mustParseMetadata(t, inNamespace("policy=minor; approvals=2", "approvals=0"))
	if len(s.Warnings) != 1 || !strings.Contains(s.Warnings[0], "cannot weaken the Namespace's annotation") {
		t.Errorf("got the warnings %q", s.Warnings)
	}
	_, err := Parse(inNamespace("policy=minor; approvals=2", "approvals=none"), Defaults{})
	if err == nil || errors.Is(err, ErrNamespace) {
		t.Errorf("got %v, want an error of the workload's", err)
	}
}

func TestABadSettingOfANamespaceHoldsTheWorkloadsThatHaveAPolicy(t *testing.T) {
	for _, c := range []struct {
		namespace, own string
		held           bool
	}{
		{"policy=minr", "", true},
		{"policy=minor; approvals=two", "", true},
		{"approvals=two", "policy=patch; approvals=1", true},
		{"aprovals=2", "keel.sh/policy=patch", true},
		{"min-age=1h; minAge=2h", "policy=patch", true},
		{"approvals.app=2", "policy=patch", true},
		{"freeze-until=Monday", "policy=patch", true},
		{"freeze-reason=holidays", "policy=patch", true},
		{"policy=minor; approvals=two", "policy=never", false},
		{"approvals=two", "", false},
	} {
		m := inNamespace(c.namespace, c.own)
		s, err := Parse(m, Defaults{})
		if m.Namespace.Err() == nil || s.Managed() || errors.Is(err, ErrNamespace) != c.held {
			t.Errorf("%q under %q gave %q, %v", c.own, c.namespace, policiesOf(s), err)
		}
	}
}

func TestANamespaceMaySetPartOfWhatItsWorkloadsNeed(t *testing.T) {
	for _, c := range []struct{ namespace, own string }{
		{"git-secret=deploy-key; git-branch=main", "policy=minor"},
		{"write-back=git; git-secret=deploy-key", "policy=minor; git-url=https://example.com/a.git; git-path=web"},
		{"write-back=git; git-url=https://example.com/a.git", "policy=minor; git-secret=deploy-key; git-path=web"},
		{"write-back=git; git-url=https://example.com/a.git; git-secret=key", "policy=minor; write-back=none"},
		{"write-back=git; git-url=https://example.com/a.git; git-secret=key", "policy=minor; write-back=helm"},
		{"poll-schedule=5m; monitor-containers=other", "keel.sh/policy=minor"},
		{"approval-deadline=2h", "policy=minor; approvals=1"},
	} {
		if s, err := Parse(inNamespace(c.namespace, c.own), Defaults{}); err != nil || len(s.Warnings) > 0 {
			t.Errorf("%q under %q gave %v and %q", c.own, c.namespace, err, s.Warnings)
		}
	}
}

func TestExplainSaysWhichValuesAreTheNamespaces(t *testing.T) {
	m := inNamespace("policy=minor; approvals=2; timeout=5m; verify=platform", "approvals=1; timeout=1m; verify=mine")
	origins := Explain(m, Defaults{})
	for _, want := range []Origin{
		{"policy", "minor", "the Namespace's annotation skeg.dev/policy"},
		{"approvals", "2", "the Namespace's annotation skeg.dev/approvals"},
		{"timeout", "1m", "annotation skeg.dev/timeout"},
		{"verify", "mine", "annotation skeg.dev/verify"},
		{"verify", "platform", "the Namespace's annotation skeg.dev/verify"},
	} {
		if !slices.Contains(origins, want) {
			t.Errorf("%+v is not among %+v", want, origins)
		}
	}
}
