package harness

import (
	"crypto/rand"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// SecondCluster is another real API server on loopback, with its own etcd. It has no nodes and no controllers.
type SecondCluster struct {
	// Kubeconfig is the path of its administrator's kubeconfig.
	Kubeconfig string

	w    *World
	args []string
	stop func()
}

// SecondCluster starts one that has a namespace with the name of the world's. It runs until the test ends.
func (w *World) SecondCluster() *SecondCluster {
	w.t.Helper()
	dir, token := w.t.TempDir(), rand.Text()
	tokens, key, etcd, address := filepath.Join(dir, "tokens.csv"), filepath.Join(dir, "sa.key"), "http://"+w.FreeAddress(), w.FreeAddress()
	w.Must(os.WriteFile(tokens, []byte(token+",admin,admin,system:masters\n"), 0o600))
	if r := w.Run("openssl", "genrsa", "-out", key, "2048"); r.Code != 0 {
		w.t.Fatalf("openssl: %s", r.Output())
	}
	w.startProcess("etcd", "--data-dir", filepath.Join(dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", "http://"+w.FreeAddress())
	host, port, _ := net.SplitHostPort(address)
	c := &SecondCluster{Kubeconfig: filepath.Join(dir, "kubeconfig"), w: w, args: []string{
		"--etcd-servers", etcd, "--bind-address", host, "--secure-port", port, "--cert-dir", dir,
		"--advertise-address", w.HostIP, "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.79.0.0/24",
		"--token-auth-file", tokens, "--authorization-mode", "RBAC", "--service-account-issuer", "https://kubernetes.default.svc",
		"--service-account-key-file", key, "--service-account-signing-key-file", key,
	}}
	w.Must(clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "second",
		Clusters:       map[string]*clientcmdapi.Cluster{"second": {Server: "https://" + address, CertificateAuthority: filepath.Join(dir, "apiserver.crt")}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"second": {Cluster: "second", AuthInfo: "admin"}},
	}, c.Kubeconfig))
	c.Start()
	c.Kubectl("create", "namespace", w.Namespace)
	return c
}

// Start starts the API server after Stop, and waits until it is ready.
func (c *SecondCluster) Start() {
	c.w.t.Helper()
	c.stop = c.w.startProcess("kube-apiserver", c.args...)
	c.w.Eventually("the second API server is ready", func() bool {
		return c.w.Run("kubectl", "--kubeconfig", c.Kubeconfig, "get", "--raw", "/readyz").Code == 0
	})
}

// Stop kills the API server.
func (c *SecondCluster) Stop() { c.stop() }

// Kubectl runs kubectl in this cluster's namespace and returns what it printed. It must succeed.
func (c *SecondCluster) Kubectl(args ...string) string {
	c.w.t.Helper()
	return c.w.Kubectl(append([]string{"--kubeconfig", c.Kubeconfig}, args...)...)
}

// startProcess runs a program until the test ends or stop is called. The end of its output is shown if the test fails.
func (w *World) startProcess(program string, args ...string) (stop func()) {
	w.t.Helper()
	var output strings.Builder
	cmd := w.command(w.t.Context(), nil, program, args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	w.Must(cmd.Start())
	stop = sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // The end of the test's context may have killed it already.
		_ = cmd.Wait()
	})
	w.t.Cleanup(func() {
		if stop(); w.t.Failed() {
			w.t.Logf("%s: %s", program, output.String()[max(0, output.Len()-2000):])
		}
	})
	return stop
}
