package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"skeg.dev/skeg/e2e/harness"
)

func TestPullSecretsOpenAPrivateRegistryForTheirWorkloadAlone(t *testing.T) {
	const password = "correct-horse-battery"
	w := cluster.World(t)
	private := w.OwnFront(harness.BasicAuth("robot", password))
	w.Kubectl("create", "secret", "docker-registry", "pull",
		"--docker-server", private.Host, "--docker-username", "robot", "--docker-password", password)
	settings := []string{followMinor, pollOften}
	app := w.Deploy(harness.Workload{Front: private, Tag: "1.0.0", Settings: settings, Pod: func(pod *corev1.PodSpec) {
		pod.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "absent"}, {Name: "pull"}}
	}})
	withoutSecret := w.Deploy(harness.Workload{Name: "stranger", Idle: true, Front: private, Tag: "1.0.0", Settings: settings})
	skeg := w.Start()

	withoutSecret.Push("1.1.0", "new", harness.Good)
	app.Push("1.1.0", "new", harness.Good)

	app.ExpectSuccess("new")
	expectEqual(t, "image of the workload without the secret", withoutSecret.SpecImage(), withoutSecret.Image+":1.0.0")
	if strings.Contains(skeg.Log()+w.Kubectl("get", "imageupdates,events", "-o", "yaml"), password) {
		t.Error("the password is in the log, a record or an Event")
	}
}
