package harness

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Result is the exit code and output of a command. Code is -1 if it did not start or was killed.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Output returns all that the command printed.
func (r Result) Output() string { return r.Stdout + r.Stderr }

// Run runs a program, such as Skeg() or helm, to its end as the cluster's administrator.
func (w *World) Run(program string, args ...string) Result {
	return w.run(w.t.Context(), program, args...)
}

// Kubectl runs kubectl in the world's namespace and returns what it printed. It must succeed.
func (w *World) Kubectl(args ...string) string {
	w.t.Helper()
	r := w.Run("kubectl", w.kubectlArgs(args...)...)
	if r.Code != 0 {
		w.t.Fatalf("kubectl %s: %s", strings.Join(args, " "), r.Output())
	}
	return r.Stdout
}

// Await runs `kubectl wait` for an object, without the 30 seconds' limit that it has by default.
func (w *World) Await(object, condition string) {
	w.t.Helper()
	w.Kubectl("wait", object, "--for="+condition, "--timeout="+DefaultTimeout.String())
}

// Apply creates or updates the objects of a YAML manifest in the world's namespace.
func (w *World) Apply(manifest string) {
	w.t.Helper()
	file := filepath.Join(w.t.TempDir(), "manifest.yaml")
	w.Must(os.WriteFile(file, []byte(manifest), 0o600))
	w.Kubectl("apply", "--validate=false", "-f", file)
}

// KubeconfigFor creates a ServiceAccount with no permissions and returns the path of a kubeconfig for it.
func (w *World) KubeconfigFor(serviceAccount string) string {
	w.t.Helper()
	w.Kubectl("create", "serviceaccount", serviceAccount)
	token := strings.TrimSpace(w.Kubectl("create", "token", serviceAccount))
	return w.EditKubeconfig(func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) { user.Token = token })
}

// EditKubeconfig returns the path of a changed copy of the kubeconfig, set to the world's namespace.
func (w *World) EditKubeconfig(edit func(*clientcmdapi.Cluster, *clientcmdapi.AuthInfo)) string {
	w.t.Helper()
	config, err := clientcmd.LoadFromFile(w.Kubeconfig)
	w.Must(err)
	current := config.Contexts[config.CurrentContext]
	current.Namespace = w.Namespace
	edit(config.Clusters[current.Cluster], config.AuthInfos[current.AuthInfo])
	file := filepath.Join(w.t.TempDir(), "kubeconfig")
	w.Must(clientcmd.WriteToFile(*config, file))
	return file
}

func (w *World) kubectlArgs(args ...string) []string {
	return append([]string{"--namespace", w.Namespace}, args...)
}

func (w *World) run(ctx context.Context, program string, args ...string) Result {
	ctx, cancel := context.WithTimeout(ctx, DefaultTimeout)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := w.command(ctx, nil, program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		stderr.WriteString(err.Error())
	}
	return Result{Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

// command returns a command that inherits only PATH, so that the developer's proxy, cloud identity and other settings
// cannot affect a test.
func (w *World) command(ctx context.Context, env []string, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	home := filepath.Join(filepath.Dir(w.Kubeconfig), "home")
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "KUBECONFIG=" + w.Kubeconfig}, env...)
	return cmd
}
