package cli

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/provider/rollout"
)

func run(t *testing.T, stdin string, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, errOut strings.Builder
	code = Main(t.Context(), append([]string{"skeg"}, args...), strings.NewReader(stdin), &out, &errOut)
	return code, out.String(), errOut.String()
}

func TestAUsageErrorIsOneLineWithACodeOfItsOwn(t *testing.T) {
	for command, words := range map[string]string{
		"stauts":                             "did you mean status",
		"--no-incluster":                     "put run before the flags",
		"--kubeconfig x":                     "put run before the flags",
		"run --nonsense":                     "see skeg run --help",
		"status":                             "name one workload",
		"status deploy/web --timeout 5":      "with a unit",
		"get -o table":                       "want wide, json, yaml",
		"wait":                               "--image",
		"wait --image nginx":                 "needs a tag or a digest",
		"pause":                              "--all",
		"freeze":                             "--until 2h",
		"freeze prod --until 2h":             "with -n",
		"unfreeze -A -n prod":                "not both",
		"unfreeze --namespace=":              "is empty",
		"history --since=":                   "want a duration",
		"history --since 2999-01-01":         "in the future",
		"rollback -A":                        "--image",
		"pause deploy/web --image nginx":     "not both",
		"check --image nginx:1":              "no tag",
		"approve deploy/web --digest abc":    "64 hex digits",
		"approve deploy/web --digest=":       "--digest is empty",
		"retry -A --image=":                  "--image is empty",
		"resume -A --selector=":              "--selector is empty",
		"plan --image nginx:1":               "go together",
		"plan --image nginx:1 --policy mayb": "want patch",
		"plan -f /no/such/file":              "no such file",
	} {
		code, _, stderr := run(t, "", strings.Fields(command)...)
		if code != exitUsage || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, words) {
			t.Errorf("skeg %s: exit code %d and %q, want %d and one line with %q", command, code, stderr, exitUsage, words)
		}
	}
}

func TestHelpHasExamplesAndFitsEightyColumns(t *testing.T) {
	for _, cmd := range rootCommand().Commands() {
		if cmd.GroupID == "" || cmd.Name() == "run" {
			continue
		}
		_, help, _ := run(t, "", cmd.Name(), "--help")
		if long := regexp.MustCompile(`.{81,}`).FindString(help); long != "" || !strings.Contains(help, "Examples:") {
			t.Errorf("the help of %s has no example, or the long line %q", cmd.Name(), long)
		}
	}
}

func TestWorkloadsAreNamedAsForKubectl(t *testing.T) {
	for _, text := range []string{"sts/db", "StatefulSet/DB", "statefulsets.apps/db", "statefulset db"} {
		if key, err := parseTarget(strings.Fields(text), client.UpdatableKinds()); err != nil || key.Kind != rollout.KindStatefulSet || key.Name != "db" {
			t.Errorf("%q gave %v, %v", text, key, err)
		}
	}
	for text, want := range map[string]string{"po/a": "pod/a", "jobs/a": "job/a", "cronjob/a": "cj/a", "imageupdates.skeg.dev/a": "iu/a"} {
		if key, err := parseTarget([]string{text}, append(client.StatusKinds(), kindRecord)); err != nil || resourceName(key.Kind, key.Name) != want {
			t.Errorf("%q gave %v, %v, want %s", text, key, err, want)
		}
	}
	for _, text := range []string{"pod/db", "/db", "sts/", "sts/a sts/b", "sts/../db"} {
		if key, err := parseTarget(strings.Fields(text), client.UpdatableKinds()); err == nil {
			t.Errorf("%q gave %v, want an error", text, key)
		}
	}
}

func TestPlanChecksTheSettingsInManifests(t *testing.T) {
	manifest := func(own, template string) string {
		return "kind: Deployment\nmetadata: {name: web, annotations: {" + own + "}}\nspec:\n  template:\n" +
			"    metadata: {annotations: {" + template + "}}\n    spec: {containers: [{name: app, image: 'nginx:1.0'}]}\n"
	}
	good := manifest("skeg.dev/policy: minor", "")
	for name, c := range map[string]struct {
		text, words string
		code        int
	}{
		"good, among others":   {"# note\n---\nkind: Service\n---\n" + good, "minor", 0},
		"from Windows":         {"\uFEFF" + strings.ReplaceAll("kind: Service\n---\n"+good, "\n", "\r\n"), "minor", 0},
		"in a list":            {"kind: List\nitems:\n- " + strings.ReplaceAll(good, "\n", "\n  "), "minor", 0},
		"in flow style":        {"{kind: Deployment, metadata: {annotations: {skeg.dev/policy: minor}}, spec: {template: {spec: {containers: [{name: a, image: b}]}}}}", "minor", 0},
		"two JSON objects":     {`{"kind": "Service"} {"kind": "Deployment"}`, "document 1", exitFailed},
		"a spec of text":       {"kind: Deployment\nspec: none", "spec is not an object", exitFailed},
		"a number further in":  {manifest("skeg.dev/policy: minor", "port: 80"), "spec.template.metadata.annotations", exitFailed},
		"misspelt":             {manifest("skeg.dev/polcy: minor", ""), "did you mean policy", exitFailed},
		"a bare number":        {manifest("skeg.dev/policy: minor, skeg.dev/approvals: 2", ""), "in quotes", exitFailed},
		"on the template":      {manifest("", "keel.sh/policy: minor"), "pod template", exitFailed},
		"on a Job":             {strings.Replace(good, "Deployment", "Job", 1), "cannot be updated", exitFailed},
		"on a misspelt kind":   {strings.Replace(good, "Deployment", "deployment", 1), `kind "deployment"`, exitFailed},
		"on a Service too":     {"kind: Service\nmetadata: {annotations: {skeg.dev/policy: minor}}\n---\n" + good, "minor", 0},
		"broken, then good":    {"a: [\n---\n" + good, "minor", exitFailed},
		"with an escape in it": {strings.Replace(good, "name: web", `name: "w\e[2Jeb"`, 1), "deploy/web", 0},
	} {
		if code, stdout, _ := run(t, c.text, "plan", "-f", "-", "-o", "wide"); code != c.code || !strings.Contains(stdout, c.words) {
			t.Errorf("%s: exit code %d, want %d and %q in:\n%s", name, code, c.code, c.words, stdout)
		}
	}
}

func TestPlanFindsThePodTemplateOfEveryKind(t *testing.T) {
	for _, kind := range client.UpdatableKinds() {
		known, _ := client.Kind(kind)
		body := "spec: {containers: [{name: app, image: 'web:1.0'}]}"
		for _, field := range slices.Backward(known.TemplatePath) {
			body = field + ": {" + body + "}"
		}
		rest := "\nmetadata: {name: web, annotations: {skeg.dev/policy: minor}}\n" + body
		code, stdout, _ := run(t, "kind: "+string(kind)+rest, "plan", "-f", "-")
		if code != 0 || !strings.Contains(stdout, resourceName(kind, "web")+", container app") {
			t.Errorf("a %s gave exit code %d and:\n%s", kind, code, stdout)
		}
		code, stdout, _ = run(t, "kind: Misspelt"+rest, "plan", "-f", "-")
		if code != exitFailed || !strings.Contains(stdout, string(kind)) {
			t.Errorf("a misspelt %s gave exit code %d and:\n%s", kind, code, stdout)
		}
	}
}

func TestProseGoesBelowItsRowOnlyWhereATerminalHasNoRoom(t *testing.T) {
	rows := [][]cell{cells("NAME", "WHY"), cells("deploy/web", "the tag is not in the registry")}
	for width, want := range map[int]string{
		0:  "NAME        WHY\ndeploy/web  the tag is not in the registry\n",
		24: "NAME        WHY\ndeploy/web\n  the tag is not in the\n  registry\n",
	} {
		var out strings.Builder
		(&printer{out: &out, width: width}).table("", rows)
		if out.String() != want {
			t.Errorf("at width %d got:\n%swant:\n%s", width, out.String(), want)
		}
	}
}

func TestFlagsMayStandBeforeTheCommand(t *testing.T) {
	for typed, want := range map[string]string{
		"-q status web":                "status -q web",
		"--fail-fast -n x status web":  "status --fail-fast -n x web",
		"-n status get":                "get -n status",
		"--context=run --quiet status": "status --context=run --quiet",
		"get plan":                     "get plan",
		"--no-incluster":               "--no-incluster",
	} {
		if got := strings.Join(commandFirst(rootCommand(), strings.Fields(typed)), " "); got != want {
			t.Errorf("%q gave %q, want %q", typed, got, want)
		}
	}
}

func TestALogCannotMoveTheCursor(t *testing.T) {
	const text = "a\x1b[2J\x1b]0;title\a\r\u009b2Jb"
	var out strings.Builder
	printEvidence(&printer{out: &out, width: 80}, client.WorkloadReport{Events: []string{text}, Log: &client.Log{Lines: []string{text}}})
	if strings.ContainsAny(out.String(), "\x1b\a\r\u009b") || strings.Count(out.String(), "\n") != 4 {
		t.Errorf("got %q, want four lines of plain text", out.String())
	}
}

func TestAFailedRolloutWithOldPodsDoesNotReadAsAnOutage(t *testing.T) {
	var out strings.Builder
	printVerdict(&printer{out: &out}, client.Report{Workloads: []client.WorkloadReport{{
		Kind: rollout.KindDeployment, Name: "web", Result: client.Failed, Record: "web-1", From: "1.2.1", To: "1.3.0", Wanted: 2, OldServing: 2,
	}}}, &progressPrinter{}, false)
	expectMention(t, out.String(), "Failed: deploy/web, 1.2.1 -> 1.3.0, 2 old pods serving, 0 of 2 new ready")
}
