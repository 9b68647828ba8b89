package policy

import (
	"strings"
	"testing"
)

func TestANumberInASuffixIsPartOfTheFlavour(t *testing.T) {
	for pair := range strings.FieldsSeq(`
		-pg16,-pg17 -jre8,-jre25 -php8.2,-php8.3 -ubuntu-20.04,-ubuntu-22.04 -debian-11-r9,-debian-12-r9
		-arm32v6,-arm32v7 -nanoserver-1809,-nanoserver-1909 -ltsc2019,-ltsc2022 -scala_2.12,-scala_2.13
		-3.4,-3.5 -32bit,-64bit -r4.3,-r4.4 -1-ubi8,-1-ubi9 -cudnn8-runtime,-cudnn9-runtime -temurin-17,-temurin-21
		-alpine3.20,-alpine4.0 -jdk17-alpine3.20,-jdk21-alpine3.20 -a1b2c3d,-a2b3c4d -al2,-al2023 -x86_32,-x86_64
		-1809,-2022 -2019,-2022 -20241008-1809,-20241112-2004 -u2004,-u2204 -p39,-p310 -a100,-a800`) {
		own, other, _ := strings.Cut(pair, ",")
		current, tags := "1.2.3"+own, "1.2.3"+other+" 1.2.4"+own+" 1.2.5"+other
		for _, policy := range []string{"patch", "minor", "major", "semver:1.x", "force"} {
			checkChoices(t, []choiceCase{{policy, current, tags, "1.2.4" + own}})
		}
		checkChoices(t, []choiceCase{{"all", current, tags, "1.2.5" + other}})
		checkChoices(t, []choiceCase{{"patch", current, tags, "1.2.5" + other}}, "skeg.dev/match-pre-release=false")
	}
}

func TestABuildCounterMayRiseAndResetsWithARelease(t *testing.T) {
	for pair := range strings.FieldsSeq(`
		-debian-12-r9,-debian-12-r10 -r0-ls99,-r0-ls135 _7-jre,_11-jre -b05,-b10 -k3s1,-k3s2 -rke2r1,-rke2r2
		-rc1,-rc2 -rc.2.24473.5,-rc.2.24474.1 b1,b2 -M9,-M10 -3,-10 -1-ubi8,-2-ubi8 -ce.0,-ce.1 -eksbuild.1,-eksbuild.2
		-alpine-20241001,-alpine-20250101 -2024-10-31,-2024-11-01 -1214.1726694543,-1227.1726694542
		-p9,-p10 p1,p2 a1,a2 -947,-1214 -1214,-1227 -2024-12-31,-2025-01-01 -20241001-0915,-20241001-1200 .v20240826,.v20241219`) {
		low, high, _ := strings.Cut(pair, ",")
		checkChoices(t, []choiceCase{
			{"patch", "1.2.3" + low, "1.2.3" + high, "1.2.3" + high},
			{"patch", "1.2.3" + high, "1.2.3" + low, "1.2.3" + high},
			{"patch", "1.2.3" + high, "1.2.4" + low, "1.2.4" + low},
		})
	}
	checkChoices(t, []choiceCase{
		{"patch", "8u392-b08-jre", "8u402-b06-jre 8u402-b06-jdk", "8u402-b06-jre"},
		{"major", "2024-10-13T13-34-11Z", "2024-11-07T00-52-20Z", "2024-11-07T00-52-20Z"},
		{"patch", "1.2.3-alpine-3.20", "1.2.3-alpine-3.21", "1.2.3-alpine-3.21"},
		{"patch", "1.2.3-alpine3.21", "1.2.4-alpine3.20", "1.2.3-alpine3.21"},
	})
}

func TestAPrefixIsPartOfTheFlavour(t *testing.T) {
	checkChoices(t, []choiceCase{
		{"patch", "distroless-v1.30.1", "distroless-v1.30.2 distroless-v2.1.0 v1.30.3 debug-v1.30.4", "distroless-v1.30.2"},
		{"keel minor", "arm64v8-1.0.0", "arm64v8-1.1.0 arm64v8-v1.1.0 arm32v7-1.2.0", "arm64v8-1.1.0"},
		{"major", "ubuntu-22.04-v1.2.3", "ubuntu-24.04-v1.2.3 ubuntu-22.04-v1.2.4", "ubuntu-22.04-v1.2.4"},
		{"patch", "stable-2.14.9", "stable-2.14.10 edge-2.14.11", "stable-2.14.10"},
		{"patch", "app-1.2.3-alpine3.20", "app-1.2.4-alpine3.21", "app-1.2.4-alpine3.21"},
		{"force", "distroless-v1.30.1", "distroless-v1.30.2", "distroless-v1.30.2"},
		{"force", "cuda-12.1.0", "cuda-12.4.0", "cuda-12.1.0"},
		{"major", "pr-123", "pr-124 1.0.0", "pr-123"},
		{"all", "distroless-v1.30.1", "v2.1.0 debug-v3.0.0", "v2.1.0"},
		{"all", "distroless-v1.30.1", "v2.1.0 distroless-v2.1.0", "distroless-v2.1.0"},
		{"all", "1.0.0", "chart-2.0.0", "1.0.0"},
	})
}

func TestALongerVersionOrAFixMovesOnToTheNextRelease(t *testing.T) {
	checkChoices(t, []choiceCase{
		{"patch", "17.0.8.1_1-jre", "17.0.9_9-jre 21.0.1_12-jre", "17.0.9_9-jre"},
		{"patch", "11.2.2-security-01", "11.2.2 11.2.10 11.2.11-ubuntu", "11.2.10"},
		{"patch", "11.2.2-security-01-ubuntu", "11.2.10 11.2.9-ubuntu", "11.2.9-ubuntu"},
		{"patch", "11.2.2-security-01", "11.2.2 11.2.2-security-02", "11.2.2-security-02"},
		{"all", "11.2.2-security-01", "11.2.2", "11.2.2-security-01"},
		{"patch", "1.2.3", "1.2.3-hotfix.1 1.2.4-hotfix.1", "1.2.3"},
		{"all", "1.2.3", "1.2.3-hotfix.1", "1.2.3"},
		{"minor", "2.479.1", "2.480", "2.479.1"},
	})
	checkChoices(t, []choiceCase{{"patch", "4.0.9.2332", "4.0.10 4.0.10.2544", "4.0.9.2332"}}, "skeg.dev/ignore-tags=*.2544")
}

func TestAShortTagNeverGoesBelowWhatItMayServe(t *testing.T) {
	const tags = "8.0 8.0.46 8.4 8.4.8 8.4.9"
	for _, c := range []choiceCase{
		{"patch", "8", tags, ""},
		{"patch", "8-alpine3.19", "8-alpine3.21", ""},
		{"patch", "8.4", tags, "8.4.9"},
		{"minor", "2", "2.0.22 2.1.2-alpine", ""},
		{"minor", "9-slim", "9.8.4-slim 9.14.1-slim-bookworm", ""},
		{"minor", "2", "2.0.22 2.1.0-rc1 chart-2.5.0", "2.0.22"},
		{"minor", "8", tags, "8.4.9"},
		{"major", "8", tags + " 9.1.0", "9.1.0 8.4.9"},
		{"semver:~8.0", "8", tags, ""},
		{"all", "8", tags + " 8.5.0-rc1", "8.5.0-rc1 8.4.9"},
		{"minor", "21_35-jre", "21.0.1_12-jre 21.0.2_13-jre", "21.0.2_13-jre 21.0.1_12-jre"},
	} {
		if got := ruleOf(t, c.policy).Choose(c.current, strings.Fields(c.tags), nil); strings.Join(got.Candidates, " ") != c.want {
			t.Errorf("%+v: got %q", c, got.Candidates)
		}
	}
	checkChoices(t, []choiceCase{{"minor", "8", tags, "8"}}, "skeg.dev/ignore-tags=8.4.9")
}

func TestAnUnclearChoiceGivesItsReason(t *testing.T) {
	const line, stopped = "may name a release line: use policy digest", "have stopped getting releases, while others go on to "
	for _, c := range []choiceCase{
		{"minor", "lts-alpine", "24.19.0-alpine 26.7.0-alpine", line},
		{"major", "bookworm-slim", "12.8-slim 13.1-slim", line},
		{"semver:*", "stable", "1.0.0", line},
		{"patch", "stable", "1.0.0-stable 2.0.0", line},
		{"minor", "lts-jdk17", "9.9.0-lts-jdk17", line},
		{"minor", "2", "2.0.22 2.1.2-alpine", "2 is a floating tag"},
		{"minor", "nightly", "1.0.0 2.0.0-nightly", line},
		{"patch", "8", "8.0.46 8.4.9", "8 is a floating tag, and names no minor version"},
		{"patch", "21_35-jre", "21.0.1_12-jre", "use policy minor"},
		{"minor", "17-jre", "17.0.9_9-jre", "17-jre is a floating tag"},
		{"patch", "7.4.1-debian-11-r9", "7.4.2-debian-12-r0 7.4.3-debian-12-r0 7.6.0", stopped + "7.4.3-debian-12-r0"},
		{"patch", "1.0.0-rc1", "1.0.1", stopped + "1.0.1"},
		{"minor", "alpine-v1.0.0", "alpine-v1.1.0-slim", stopped + "alpine-v1.1.0-slim"},
		{"patch", "psmdb-8.0.29", "8.0.46", ""},
		{"minor", "3.13.1", "3.14.0-95.2.beta 3.14.0-ea 3.14.0-ea-jdk 3.14.0-M1", ""},
		{"patch", "1.0.0-pg16", "1.0.0-pg17 1.0.1-rc1 1.0.1-pg16-rc 1.1.0-pg17 chart-1.0.5", ""},
		{"minor", "16.4", "16 16.3 17.2", ""},
		{"force", "main", "1.0.0", ""},
	} {
		got := ruleOf(t, c.policy).Choose(c.current, append(strings.Fields(c.tags), c.current), nil)
		if len(got.Candidates) > 0 || got.Unclear != (c.want != "") || !strings.Contains(got.Reason, c.want) {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestARuntimesNumberAfterAPrefixIsNoVersion(t *testing.T) {
	for row := range strings.FieldsSeq(`
		lts-ubuntu-22.04,lts-ubuntu-24.04 python-3.11,python-3.13 latest-kafka-3.7.0,latest-kafka-3.9.0
		stable-php-8.2,stable-php-8.4 stable-php-8.2.1,stable-php-8.4.1 x86_64-ubuntu-22.04,x86_64-ubuntu-24.04
		app-1.2-ubuntu-22.04.1,app-1.2-ubuntu-24.04.1 app1.2-cuda-12.1.0,app1.2-cuda-12.4.0
		python-3.11.9-app-1.2,python-3.13.1-app-1.2 arm64-kafka-3.7.0,arm64-kafka-3.9.0,1.0.0-kafka-3.7.0`) {
		tags := strings.Split(row, ",")
		for policy, why := range map[string]string{"minor": "is no version", "major": "is no version", "force": "webhook"} {
			if got := ruleOf(t, policy).Choose(tags[0], tags, nil); len(got.Candidates) > 0 || !strings.Contains(got.Reason, why) {
				t.Errorf("%s on %v: got %+v", policy, tags, got)
			}
		}
	}
}

func TestABareNumberThatRepeatsWithoutRestartingIsAFlavour(t *testing.T) {
	checkChoices(t, []choiceCase{
		{"patch", "1.0.2-18", "1.0.1-18 1.0.2-20", "1.0.2-18"},
		{"patch", "1.0.2-18-alpine", "1.0-18-alpine 1.0.2-20-alpine", "1.0.2-18-alpine"},
		{"patch", "1.0.2-18", "1.0.3-18 1.0.3-20", "1.0.3-18"},
		{"patch", "1.0.2-18", "1.0.1-1 1.0.1-18 1.0.2-20", "1.0.2-20"},
		{"patch", "1.0.2-18", "1.0.1-17 1.0.3-19", "1.0.3-19"},
		{"patch", "1.0.2-2", "1.0.1-2 1.0.2-3", "1.0.2-3"},
		{"patch", "17.0.8_9", "17.0.7_9 17.0.9_11", "17.0.9_11"},
	})
}

func TestATagThatDiffersOnlyInAFlavoursNumberIsNamed(t *testing.T) {
	for pair := range strings.FieldsSeq(`3.11-7.3.22,3.11-7.3.23 2019-CU28-ubuntu-20.04,2019-CU29-ubuntu-20.04
		16-3.4,16-3.5 v1.11.3-rancher1,v1.11.3-rancher2`) {
		tags, rule := strings.Split(pair, ","), ruleOf(t, "minor")
		if got := rule.Choose(tags[0], tags, nil); !strings.Contains(got.Reason, tags[1]+" may be another flavour: to take it") {
			t.Errorf("%s: got %+v", pair, got)
		}
		if got := rule.Choose(tags[1], tags, nil); strings.Contains(got.Reason, tags[0]) {
			t.Errorf("%s: the lower tag is named in %+v", pair, got)
		}
	}
}
