package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"skeg.dev/skeg/e2e/harness"
)

// shell runs the command line in one world's namespace.
type shell struct {
	t *testing.T
	w *harness.World
}

func (s shell) run(args ...string) harness.Result {
	return s.w.Run(s.w.Skeg(), slices.Concat(args, []string{"-n", s.w.Namespace, "--insecure-registry"})...)
}

// expect runs a command, whose words are separated by spaces, and checks its exit code and output.
func (s shell) expect(command string, code int, words ...string) harness.Result {
	s.t.Helper()
	return s.check(command, s.run(strings.Fields(command)...), code, words...)
}

// start runs a command in the background. The function that it returns waits for it, and checks it.
func (s shell) start(command string) func(code int, words ...string) harness.Result {
	done := make(chan harness.Result, 1)
	go func() { done <- s.run(strings.Fields(command)...) }()
	return func(code int, words ...string) harness.Result {
		s.t.Helper()
		return s.check(command, <-done, code, words...)
	}
}

func (s shell) check(command string, r harness.Result, code int, words ...string) harness.Result {
	s.t.Helper()
	s.t.Logf("$ skeg %s\n%s", command, r.Output())
	if r.Code != code {
		s.t.Fatalf("skeg %s: exit code %d, want %d", command, r.Code, code)
	}
	if strings.Contains(r.Output(), "\x1b") {
		s.t.Errorf("skeg %s sent an escape sequence through a pipe", command)
	}
	expectMention(s.t, r.Output(), words...)
	return r
}

func TestPlanGetAndExplainNeedNoDaemonAndChangeNothing(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	sh.expect("get", 0, "No workload")
	app := w.Create(harness.Workload{Idle: true, Tag: "1.0.0", Settings: []string{
		followMinor, "skeg.dev/min-age=2d", "meta.helm.sh/release-name=shop",
	}}, harness.Good)
	keel := w.Create(harness.Workload{
		Name: "api", Idle: true, Tag: "b-8", Settings: []string{"keel.sh/policy=glob:b-*"},
	}, harness.Good)
	w.Create(harness.Workload{Name: "plain", Idle: true}, harness.Good)
	digest := app.Push("1.1.0", "new", harness.Good)
	app.Retag("2.0.0", digest)
	keel.Retag("b-9", keel.Push("b-10", "new", harness.Good))

	sh.expect("plan", 0, "deploy/web", "1.1.0", "pin", "TooYoung", "Helm", "b-10", "would take b-9")
	sh.expect("explain deployments.apps/web", 0, "annotation skeg.dev/policy", "default", "anonymous", "2.0.0", "minimum age of 2d")
	sh.expect("explain plain", 0, "has no policy")
	sh.expect("plan deploy/plain", 5, "has no policy")
	sh.expect("history deploy web", 0, "No update")
	sh.expect("explain sts/web", 5, "no StatefulSet")
	sh.expect("plan --kubeconfig /none --policy major --image "+app.Image+":1.0.0", 0, "2.0.0")

	w.Kubectl("annotate", "deploy/plain", "skeg.dev/policy=mi\x1b[2Jnr")
	var rows struct {
		Items []struct{ Name, State, Available, Reason, HeldUntil string }
	}
	w.Must(json.Unmarshal([]byte(sh.expect("get -o json", 0).Stdout), &rows))
	r := rows.Items
	if len(r) != 3 || r[0].State != "Invalid" || r[1].Reason != "TooYoung" || r[1].HeldUntil == "" || r[2].Available != "b-10" {
		t.Errorf("want the invalid, the held and the available workload in that order, got %+v", r)
	}
	sh.expect("get -l app=api -o yaml", 0, "state: Available")
	sh.expect("get", 0, "Invalid", "skeg.dev/policy")
	sh.expect("plan", 1, "skeg.dev/policy")
	expectEqual(t, "image", app.SpecImage(), app.Image+":1.0.0")
}

func TestACommandThatGetsNoAnswerSaysSoWithACodeOfItsOwn(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	dead := w.EditKubeconfig(func(c *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) { c.Server = "https://" + w.FreeAddress() })
	nobody := w.KubeconfigFor("nobody")

	for _, command := range []string{"get", "status deploy/web", "wait --image shop/web:1", "pause --all"} {
		r := sh.expect(command+" --kubeconfig "+dead, 69, "cannot reach 127.0.0.1")
		expectEqual(t, "lines", strings.Count(r.Output(), "\n"), 1)
		sh.expect(command+" --kubeconfig "+nobody, 69, "forbidden")
	}
	sh.expect("doctor --kubeconfig "+nobody, 0, "unchecked")
}

func TestDoctorNamesWhatIsWrongWithAnInstallation(t *testing.T) {
	w := cluster.World(t)
	sh, doctor := shell{t, w}, "doctor --daemon-namespace "+w.Namespace
	w.Start() // It installs the CRD.
	w.Create(harness.Workload{Idle: true, Settings: []string{followDigest}}, harness.Good)
	sh.expect(doctor, 0, "ImageUpdate is installed", "anonymous", "no daemon was found")

	w.Create(harness.Workload{Name: "keel", Pod: func(pod *corev1.PodSpec) {
		pod.NodeSelector = map[string]string{"no": "node"}
	}}, harness.Good)
	w.Create(harness.Workload{Name: "skeg", Idle: true, Pod: func(pod *corev1.PodSpec) {
		pod.Containers[0].Args = []string{"run", "--leader-elect", "--namespace", w.Namespace}
	}}, harness.Good)
	w.Kubectl("annotate", "deploy/web", "skeg.dev/window=whenever")

	sh.expect(doctor, 1, "0 of 0 replicas ready", "Lease",
		"default may not get, list, watch, patch deployments in namespace "+w.Namespace,
		"no pod is running", "Keel still runs", "whenever")
}

func TestTheBinaryWorksAsAKubectlPlugin(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	w.Create(harness.Workload{Idle: true, Settings: []string{followDigest}}, harness.Good)
	folder := t.TempDir()
	for _, name := range []string{"kubectl-skeg", "kubectl_complete-skeg"} {
		w.Must(os.Symlink(w.Skeg(), filepath.Join(folder, name)))
	}
	kubectl := func(args ...string) harness.Result {
		return w.Run("env", append([]string{"PATH=" + folder + ":" + os.Getenv("PATH"), "kubectl"}, args...)...)
	}

	sh.check("get", kubectl("skeg", "-n", w.Namespace, "get", "--records-only"), 0, "deploy/web", "digest")
	sh.check("status", kubectl("skeg", "status", "deploy/none", "-n", w.Namespace), 5)
	sh.check("help", kubectl("skeg", "status", "--help"), 0, "kubectl skeg status WORKLOAD", "kubectl skeg status deploy/web")
	sh.check("completion", kubectl("__complete", "skeg", "status", "-n", w.Namespace, "deploy/"), 0, "deploy/web")
}
