package cli

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"skeg.dev/skeg/internal/update"
)

const minor = "skeg.dev/policy=minor"

func TestGetExplainsACurrentImageOnlyIfItsOwnerShouldAct(t *testing.T) {
	var out strings.Builder
	printStatuses(&printer{out: &out}, []update.ImageStatus{
		{Name: "web", State: update.StateCurrent, Why: "nothing is newer", Result: &update.Result{}},
		{Name: "db", State: update.StateCurrent, Reason: update.ReasonUnclearTag, Why: "8 is a floating tag", Result: &update.Result{}},
	}, false, false)
	if got := out.String(); !strings.Contains(got, "8 is a floating tag") || strings.Contains(got, "nothing is newer") {
		t.Errorf("got:\n%s", got)
	}
}

func TestGetSaysThatANewerTagWaitsForAWebhook(t *testing.T) {
	c := newFakeCluster(t)
	c.deploy("web", minor, "skeg.dev/trigger=webhook")
	c.push("1.1.0", "amd64")

	stdout, _ := c.run("get", 0)

	expectMention(t, stdout, "Available", "1.1.0 is available; waiting for a webhook")
}

func TestGetPassesOverATagThatTheNodesCannotRun(t *testing.T) {
	c := newFakeCluster(t)
	c.push("1.1.0", "s390x")
	// With a running image of the same platform, only the nodes show that the new one is of no use.
	c.push("1.0.0", "s390x")
	c.deploy("web", minor)

	for _, command := range []string{"get", "get deploy/web"} {
		stdout, _ := c.run(command, 0)
		expectMention(t, stdout, "Current", "1.1.0 is", "linux/amd64")
	}
}

func TestSettingsThatHaveNoEffectAreShownAndChangeNothing(t *testing.T) {
	c := newFakeCluster(t)
	c.deploy("misspelt", "keel.sh/polcy=minor")
	c.deploy("unmatched", minor, "skeg.dev/monitor-containers=other")

	for _, command := range []string{"get", "plan", "doctor"} {
		stdout, stderr := c.run(command, 0)
		expectMention(t, stdout, "did you mean policy", "matches no container")
		if stderr != "" {
			t.Errorf("%s repeats itself on stderr: %s", command, stderr)
		}
	}
	for _, command := range []string{"get deploy/misspelt", "plan deploy/misspelt", "explain deploy/misspelt"} {
		stdout, _ := c.run(command, 0)
		expectMention(t, stdout, "did you mean policy")
	}
	for _, command := range []string{"pause -A", "check --all", "pause deploy/misspelt"} {
		c.run(command, exitNoMatch)
	}
}

func TestAnImageWithNoTagIsShownAsUntracked(t *testing.T) {
	c := newFakeCluster(t)
	c.deploy("web", minor).Containers[0].Image = c.repository + "@" + c.push("1.0.0", "amd64")

	for command, label := range map[string]string{"get": "Untracked", "plan": "warning", "doctor": "warning"} {
		stdout, _ := c.run(command, 0)
		expectMention(t, stdout, label, "no tag")
	}
}

func TestAnInitContainerThatWouldBeLeftBehindGetsAWarning(t *testing.T) {
	const warning = "init container migrate"
	c := newFakeCluster(t)
	c.deploy("web", minor).InitContainers = []corev1.Container{{Name: "migrate", Image: c.repository + ":1.0.0"}}

	stdout, stderr := c.run("get", 0)
	expectMention(t, stderr, "Warning: deploy/web: ", warning)
	if strings.Contains(stdout, warning) {
		t.Errorf("the warning is in the table:\n%s", stdout)
	}
	for _, command := range []string{"get -o json", "plan", "doctor"} {
		stdout, _ := c.run(command, 0)
		expectMention(t, stdout, warning)
	}
}
