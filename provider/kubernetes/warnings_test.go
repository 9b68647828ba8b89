package kubernetes

import (
	"strings"
	"testing"

	"skeg.dev/skeg/provider/rollout"
)

// cachedWarnings returns the warnings of a Deployment as the cache holds it, one on each line.
func cachedWarnings(t *testing.T, annotations, podSpec string) string {
	t.Helper()
	text := `{metadata: {annotations: {` + annotations + `}}, spec: {template: {spec: {` + podSpec + `}}}}`
	w := workloadOf(t, rollout.KindDeployment, text).trim()
	if w.Invalid != nil || !w.HasSettings() {
		t.Fatalf("%s: invalid: %v, has settings: %t", annotations, w.Invalid, w.HasSettings())
	}
	return strings.Join(w.Settings.Warnings, "\n")
}

func TestTheWarningOfAnUntrackedInitContainerOutlastsAnUpdate(t *testing.T) {
	const want = `init container migrate uses the same repository as container app but is not tracked, so updates leave it behind: ` +
		`set skeg.dev/init-containers: "true" or skeg.dev/policy.migrate: "minor" to track it, ` +
		`or skeg.dev/policy.migrate: "never" to leave it as it is`
	for _, image := range []string{"web:1.0", "web:1.1", "docker.io/library/web:1.1@sha256:" + strings.Repeat("a", 64)} {
		podSpec := `containers: [{name: app, image: "` + image + `"}], initContainers: [{name: migrate, image: "web:1.0"}]`
		expectSame(t, image, cachedWarnings(t, "skeg.dev/policy: minor", podSpec), want)
	}
}

func TestOnlyAContainerThatIsUntrackedByDefaultIsWarnedOf(t *testing.T) {
	const (
		minor    = "skeg.dev/policy: minor, "
		app      = `containers: [{name: app, image: "web:1"}], `
		withInit = app + `initContainers: [{name: x, image: "web:1"}]`
		sidecar  = app + `initContainers: [{name: x, image: "web:1", restartPolicy: Always}]`
		volume   = app + `volumes: [{name: x, image: {reference: "web:1"}}]`
		two      = `containers: [{name: app, image: "web:1"}, {name: x, image: "web:1"}]`
	)
	for name, c := range map[string]struct{ annotations, podSpec, want string }{
		"a sidecar under Keel's key": {"keel.sh/policy: minor", sidecar, `set skeg.dev/init-containers: "true" or`},
		"an image volume":            {minor, volume, `set skeg.dev/image-volumes: "true" or`},
		"no policy for the workload": {"skeg.dev/policy.app: patch", two, `set skeg.dev/policy.x: "patch" to`},
		"no switch would help":       {"skeg.dev/policy.app: patch", withInit, `set skeg.dev/policy.x: "patch" to`},
		"monitored, but init":        {minor + `skeg.dev/monitor-containers: "app|x"`, withInit, "init container x uses"},
		"tracked by the switch":      {minor + `skeg.dev/init-containers: "true"`, withInit, ""},
		"tracked by its own policy":  {minor + "skeg.dev/policy.x: minor", withInit, ""},
		"its own policy is never":    {minor + "skeg.dev/policy.x: never", withInit, ""},
		"the switch is off":          {minor + `keel.sh/initContainers: "false"`, withInit, ""},
		"not monitored":              {minor + "skeg.dev/monitor-containers: app", two, ""},
		"the workload's is never":    {"skeg.dev/policy: never, skeg.dev/policy.app: minor", two, ""},
		"another repository":         {minor, app + `initContainers: [{name: x, image: "setup:1"}]`, ""},
		"two invalid images":         {minor, `containers: [{name: app, image: "$A"}], initContainers: [{name: x, image: "$A"}]`, ""},
	} {
		got := cachedWarnings(t, c.annotations, c.podSpec)
		if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestSettingsThatTrackNothingAreWarnedOf(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	const noTag = "container app is never updated, because its image has a digest and no tag to follow: " +
		"write the image as web:TAG@DIGEST"
	for _, c := range []struct{ annotations, image, want string }{
		{"skeg.dev/policy: minor", "web" + digest, noTag},
		{"skeg.dev/policy: digest", "web" + digest, noTag},
		{"keel.sh/policy: force", "web" + digest, noTag},
		{"skeg.dev/policy: digest", "web:1" + digest, ""},
		{"skeg.dev/policy: digest", "web", ""},
		{"keel.sh/polcy: minor", "web" + digest, "annotation keel.sh/polcy is ignored: unknown key; did you mean policy?"},
		{
			"skeg.dev/policy: minor, skeg.dev/monitor-containers: nope", "web:1",
			"annotation skeg.dev/monitor-containers matches no container that the policy could track",
		},
		{
			"skeg.dev/policy.app: minor, skeg.dev/monitor-containers: nope", "web:1",
			"annotation skeg.dev/monitor-containers has no effect: it narrows the workload's policy, and only single containers have one",
		},
	} {
		got := cachedWarnings(t, c.annotations, `containers: [{name: app, image: "`+c.image+`"}]`)
		expectSame(t, c.annotations+" on "+c.image, got, c.want)
	}
}
