package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"

	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/internal/version"
)

const (
	versionTimeout  = 10 * time.Second
	maxVersionBytes = 100
)

// versions is the answer of skeg version.
type versions struct {
	Client  string          `json:"client"`
	Daemons []daemonVersion `json:"daemons"`
}

type daemonVersion struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Image is the one in the pod template.
	Image string `json:"image"`
	// Versions are what the running pods answer. There are two during an upgrade, and none if no pod could be asked.
	Versions []string `json:"versions"`
}

type versionOptions struct {
	configFlags
	output          outputFormat
	clientOnly      bool
	daemonNamespace string
}

func versionCommand() *cobra.Command {
	var o versionOptions
	cmd := &cobra.Command{
		Use: "version", Short: "Print the version of this program and of each daemon",
		Example: "  skeg version\n  skeg version --client",
		Args:    cobra.NoArgs, RunE: o.run,
	}
	o.bind(cmd)
	o.output.bind(cmd)
	cmd.Flags().BoolVar(&o.clientOnly, "client", false, "do not ask the cluster")
	cmd.Flags().StringVar(&o.daemonNamespace, "daemon-namespace", "", "look for the daemon only in this namespace")
	return cmd
}

// run succeeds without a cluster, since people run it to see whether the program is installed.
func (o *versionOptions) run(cmd *cobra.Command, _ []string) error {
	answer := versions{Client: version.String(), Daemons: []daemonVersion{}}
	var unknown error
	if !o.clientOnly {
		var daemons []daemonVersion
		daemons, unknown = o.daemonVersions(cmd.Context())
		answer.Daemons = append(answer.Daemons, daemons...)
	}
	err := o.output.print(cmd, answer, func(out *printer) { printVersions(out, answer) })
	if unknown != nil {
		printNote(cmd, "The daemon's version is unknown: %v", classify(unknown).cause)
	}
	return err
}

func (o *versionOptions) daemonVersions(ctx context.Context) ([]daemonVersion, error) {
	s, err := o.connect()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	found := doctor{session: s, daemonNamespace: o.daemonNamespace}.findInstallations(ctx)
	switch {
	case found.err != nil:
		return nil, found.err
	case len(found.skeg) == 0 && found.namespace != "":
		return nil, fmt.Errorf("no Deployment in namespace %s runs it; --daemon-namespace names another", found.namespace)
	case len(found.skeg) == 0:
		return nil, fmt.Errorf("no Deployment has the label %s=skeg", nameLabel)
	}
	var daemons []daemonVersion
	for _, deployment := range found.skeg {
		daemons = append(daemons, daemonVersion{
			Namespace: deployment.Namespace, Name: deployment.Name,
			Image: sanitize.Line(daemonContainer(deployment).Image), Versions: s.runningVersions(ctx, deployment),
		})
	}
	return daemons, nil
}

// runningVersions asks each pod through the API server's proxy, which not every caller may use.
func (s *session) runningVersions(ctx context.Context, deployment appsv1.Deployment) []string {
	found, pods := []string{}, s.api.CoreV1().Pods(deployment.Namespace)
	_, port, _ := readSetup(deployment) // The port is known even if another flag is not.
	running, err := s.runningPods(ctx, deployment)
	if err != nil {
		return found
	}
	for _, pod := range running {
		var answer struct{ Version string }
		body, err := pods.ProxyGet("http", pod.Name, port, "/version", nil).DoRaw(ctx)
		if err == nil && json.Unmarshal(body, &answer) == nil && answer.Version != "" {
			found = append(found, sanitize.Cut(sanitize.Line(answer.Version), maxVersionBytes))
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func printVersions(out *printer, v versions) {
	out.wrap("Client: ", v.Client)
	for _, d := range v.Daemons {
		for _, running := range d.Versions {
			out.wrap("Daemon: ", fmt.Sprintf("%s (%s/%s)", running, d.Namespace, d.Name))
		}
		if len(d.Versions) == 0 {
			out.wrap("Daemon: ", fmt.Sprintf("image %s (%s/%s; no pod could be asked)", d.Image, d.Namespace, d.Name))
		}
	}
}
