package harness

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Daemon is a `skeg run` that watches one world. Its log is shown if the test fails.
type Daemon struct {
	// URL is where it serves, across restarts.
	URL string

	w         *World
	program   string
	env, args []string
	log       string
	cmd       *exec.Cmd
	exited    chan struct{}
}

// Start launches a daemon and waits until it is ready.
func (w *World) Start(options ...string) *Daemon {
	w.t.Helper()
	return w.StartProgram(w.Skeg(), options...)
}

// StartProgram is Start for another build of Skeg.
func (w *World) StartProgram(program string, options ...string) *Daemon {
	w.t.Helper()
	d := w.launchProgram(program, options)
	d.awaitReady()
	return d
}

// Launch starts a daemon without waiting. Each option is a flag
// ("--dry-run", "--name=value") or a variable ("NAME=value").
func (w *World) Launch(options ...string) *Daemon {
	w.t.Helper()
	return w.launchProgram(w.Skeg(), options)
}

func (w *World) launchProgram(program string, options []string) *Daemon {
	w.t.Helper()
	address := w.FreeAddress()
	d := &Daemon{
		URL: "http://" + address, w: w, program: program, log: filepath.Join(w.t.TempDir(), "skeg.log"),
		args: []string{"run", "--listen", address},
		env: []string{
			"KUBERNETES_CONFIG=" + w.Kubeconfig, "RESTRICTED_NAMESPACE=" + w.Namespace,
			"WEBHOOK_ENDPOINT=" + w.Sink.URL, "INSECURE_REGISTRY=true",
		},
	}
	for _, option := range options {
		if strings.HasPrefix(option, "-") {
			d.args = append(d.args, option)
		} else {
			d.env = append(d.env, option)
		}
	}
	d.launch()
	w.t.Cleanup(func() {
		d.Kill()
		if w.t.Failed() {
			w.t.Logf("log of skeg %s:\n%s", strings.Join(d.args, " "), d.Log())
		}
	})
	return d
}

// FreeAddress returns a loopback address where nothing listens. Its port is
// below those that the kernel hands out, so it stays free while a daemon is down.
func (w *World) FreeAddress() string {
	w.t.Helper()
	var address string
	w.Eventually("a port is free", func() bool {
		address = fmt.Sprintf("127.0.0.1:%d", 20000+rand.IntN(12000))
		listener, err := new(net.ListenConfig).Listen(w.t.Context(), "tcp", address)
		return err == nil && listener.Close() == nil
	})
	return address
}

func (d *Daemon) launch() {
	d.w.t.Helper()
	log, err := os.OpenFile(d.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	d.w.Must(err)
	cmd, exited := d.w.command(d.w.t.Context(), d.env, d.program, d.args...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	d.w.Must(cmd.Start())
	d.w.Must(log.Close())
	d.cmd, d.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // ExitCode reports it.
		close(exited)
	}()
}

func (d *Daemon) awaitReady() {
	d.w.t.Helper()
	d.w.Eventually("skeg is ready", func() bool {
		if !d.Running() {
			d.w.t.Fatalf("skeg ended at its start: %s", d.cmd.ProcessState)
		}
		return d.Get("/readyz").Status == http.StatusOK
	})
}

// Running reports whether the process is alive.
func (d *Daemon) Running() bool {
	select {
	case <-d.exited:
		return false
	default:
		return true
	}
}

// PID returns the id of the current process.
func (d *Daemon) PID() int { return d.cmd.Process.Pid }

// Kill ends the daemon as `kill -9` does.
func (d *Daemon) Kill() {
	_ = d.cmd.Process.Kill() // It may have ended already.
	<-d.exited
}

// Restart kills the daemon if it runs, starts it again and waits until it is ready.
func (d *Daemon) Restart() {
	d.w.t.Helper()
	d.Kill()
	d.launch()
	d.awaitReady()
}

// Signal sends the daemon a signal, such as SIGTERM or SIGSTOP.
func (d *Daemon) Signal(signal syscall.Signal) {
	d.w.t.Helper()
	d.w.Must(d.cmd.Process.Signal(signal))
}

// ExitCode waits for the daemon's end, as long as Kubernetes would after SIGTERM.
func (d *Daemon) ExitCode() int {
	d.w.t.Helper()
	select {
	case <-d.exited:
	case <-time.After(30 * time.Second):
		d.w.t.Fatal("skeg still runs after 30s")
	}
	return d.cmd.ProcessState.ExitCode()
}

// Log returns all that the daemon has printed, across restarts.
func (d *Daemon) Log() string {
	d.w.t.Helper()
	text, err := os.ReadFile(d.log)
	d.w.Must(err)
	return string(text)
}

// Get requests one of the daemon's routes.
func (d *Daemon) Get(path string) Reply {
	return Request(d.w.t.Context(), http.MethodGet, d.URL+path, "")
}

// Webhook posts a sender's JSON payload, which must be accepted.
func (d *Daemon) Webhook(sender, payload string, headers ...string) Reply {
	d.w.t.Helper()
	headers = append([]string{"Content-Type: application/json"}, headers...)
	reply := Request(d.w.t.Context(), http.MethodPost, d.URL+"/v1/webhooks/"+sender, payload, headers...)
	if reply.Status/100 != 2 {
		d.w.t.Fatalf("the %s webhook got %d: %s", sender, reply.Status, reply.Body)
	}
	return reply
}

// Announce sends the native webhook for a tag. The digest may be empty.
func (d *Daemon) Announce(r *Repository, tag, digest string) {
	d.w.t.Helper()
	d.Webhook("native", fmt.Sprintf(`{"name": %q, "tag": %q, "digest": %q}`, r.Image, tag, digest))
}
