package e2e

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"skeg.dev/skeg/e2e/harness"
)

func TestKubectlCanWaitForAnUpdateAndShowIt(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: []string{followMinor, pollOften}})
	w.Start()
	app.Push("1.1.0", "new", harness.Slow(3))
	w.Eventually("there is a record", func() bool { return len(w.Records()) > 0 })

	w.Kubectl("wait", "--for=condition=Succeeded", "imageupdates", "--all", "--timeout", harness.DefaultTimeout.String())

	if !app.Serves("new") {
		t.Errorf("kubectl wait returned while the pods served %q", app.Serving())
	}
	header, row, _ := strings.Cut(w.Kubectl("get", "imageupdates"), "\n")
	expectMention(t, header, "WORKLOAD", "FROM", "TO", "READY", "AGE")
	expectMention(t, row, "web", "1.0.0", "1.1.0", "Succeeded", "1/1")
	w.Eventually("an Event on the workload reports the success", func() bool {
		for _, event := range app.Events(corev1.EventTypeNormal) {
			if strings.Contains(event.Reason, "Succeeded") && strings.Contains(event.Message, "1.1.0") {
				return true
			}
		}
		return false
	})
}

func TestTheSuccessNoticeHasKeelsFields(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: []string{followMinor, pollOften}})
	w.Start("NOTIFICATION_LEVEL=success")
	began := time.Now().Truncate(time.Second)

	digest := app.Push("1.1.0", "new", harness.Good)

	notice := app.ExpectSuccess("new")
	expectEqual(t, "notices at or above the level", len(w.Sink.Notices()), 1)
	expectEqual(t, "name", notice.Name, "update resource")
	expectEqual(t, "type", notice.Type, "deployment update")
	expectEqual(t, "resourceKind", notice.ResourceKind, "deployment")
	expectEqual(t, "identifier", notice.Identifier, "deployment/"+w.Namespace+"/web")
	expectMention(t, notice.Message, w.Namespace+"/web", "1.0.0", "1.1.0")
	for key, want := range map[string]string{
		"provider": "kubernetes", "namespace": w.Namespace, "name": "web", "previousDigest": app.Old, "newDigest": digest,
	} {
		expectEqual(t, "metadata."+key, notice.Metadata[key], want)
	}
	if notice.CreatedAt.Before(began) || notice.CreatedAt.After(time.Now()) {
		t.Errorf("createdAt is %s, want between %s and now", notice.CreatedAt, began)
	}
}

func TestABadSettingWarnsOnceAndStopsThatWorkloadAlone(t *testing.T) {
	w := cluster.World(t)
	bad := w.Deploy(harness.Workload{Name: "bad", Idle: true, Tag: "1.0.0", Settings: []string{"skeg.dev/policy=minr", pollOften}})
	good := w.Deploy(harness.Workload{Name: "good", Idle: true, Tag: "1.0.0", Settings: []string{followMinor, pollOften}})
	bad.Push("1.1.0", "new", harness.Good)
	good.Push("1.1.0", "new", harness.Good)

	w.Start()

	w.Eventually("the good workload is updated", func() bool { return good.SpecImage() == good.Image+":1.1.0" })
	w.Eventually("the bad one has a Warning", func() bool { return len(bad.Events(corev1.EventTypeWarning)) > 0 })
	w.Consistently("it has one Warning and its old image", harness.QuietPeriod, func() bool {
		warnings := bad.Events(corev1.EventTypeWarning)
		return len(warnings) == 1 && warnings[0].Count <= 1 && bad.SpecImage() == bad.Image+":1.0.0"
	})
	expectMention(t, bad.Events(corev1.EventTypeWarning)[0].Message, "skeg.dev/policy", "minr", "minor")
}
