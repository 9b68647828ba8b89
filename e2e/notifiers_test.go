package e2e

import (
	"strings"
	"testing"
)

func TestAnUnusableShoutrrrURLStopsNoDaemonAndShowsInDoctor(t *testing.T) {
	const secret = "hunter2"
	w := cluster.World(t)
	release := w.Release()

	release.Install(`extraEnv: [{name: SHOUTRRR_URLS, value: "mqtt://127.0.0.1:1/deploys teams://?host=` + secret + `"}]`)

	doctor := shell{t, w}.run("doctor", "--daemon-namespace", release.Home).Output()
	log := release.Kubectl("logs", release.Leader())
	for _, want := range []string{"shoutrrr-teams-1 is skipped", "shoutrrr-mqtt-1 is set up"} {
		if !strings.Contains(doctor, want) {
			t.Errorf("doctor does not say %q:\n%s", want, doctor)
		}
	}
	if !strings.Contains(log, "has a URL, number 2") || strings.Contains(log+doctor, secret) {
		t.Errorf("want a warning in the log, and the secret nowhere:\n%s\n%s", log, doctor)
	}
}
