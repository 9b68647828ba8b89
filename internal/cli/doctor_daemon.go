package cli

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"skeg.dev/skeg/internal/daemon"
	"skeg.dev/skeg/internal/kube"
)

func (d doctor) checkDaemons(ctx context.Context, found installations) []finding {
	var findings []finding
	switch {
	case found.err != nil:
		findings = findingf("daemon", resultUnchecked, "%v", found.err)
	case len(found.skeg) == 0 && found.namespace != "":
		findings = findingf("daemon", resultUnchecked, "not in namespace %s, and no other was searched", found.namespace)
	case len(found.skeg) == 0:
		findings = findingf("daemon", resultWarning, "no Deployment has the label %s=skeg; unless skeg run runs outside the cluster, nothing is updated", nameLabel)
	}
	if findings != nil {
		return slices.Concat(findings, findingf("permissions", resultUnchecked, "no daemon was found"), findingf("notifiers", resultUnchecked, "no daemon was found"))
	}
	for _, deployment := range found.skeg {
		findings = append(findings, d.checkDaemon(ctx, deployment)...)
	}
	return findings
}

func (d doctor) checkDaemon(ctx context.Context, deployment appsv1.Deployment) []finding {
	ready, wanted, result := deployment.Status.ReadyReplicas, ptr.Deref(deployment.Spec.Replicas, 1), resultOK
	if ready == 0 {
		result = resultProblem
	} else if ready < wanted {
		result = resultWarning
	}
	findings := findingf("daemon", result, "%s/%s has %d of %d replicas ready", deployment.Namespace, deployment.Name, ready, wanted)
	setup, port, err := readSetup(deployment)
	if err != nil {
		return slices.Concat(findings, findingf("permissions", resultUnchecked, "read the daemon's flags: %v", err), d.checkNotifiers(ctx, deployment, port))
	}
	if setup.DryRun {
		findings = append(findings, findingf("daemon", resultWarning, "it runs with --dry-run, and updates nothing")...)
	} else if setup.LeaderElect {
		findings = append(findings, d.checkLease(ctx, setup)...)
	}
	return slices.Concat(findings, d.checkPermissions(ctx, deployment, setup), d.checkNotifiers(ctx, deployment, port))
}

// daemonContainer returns the container that runs the daemon, among any sidecars.
func daemonContainer(deployment appsv1.Deployment) corev1.Container {
	containers := deployment.Spec.Template.Spec.Containers
	return containers[max(0, slices.IndexFunc(containers, func(c corev1.Container) bool { return slices.Contains(c.Args, "run") }))]
}

// readSetup reads the daemon's flags and literal variables as the daemon does.
func readSetup(deployment appsv1.Deployment) (setup kube.Setup, port string, err error) {
	container := daemonContainer(deployment)
	var environ []string
	for _, v := range container.Env {
		if from := v.ValueFrom; from != nil && from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace" {
			v.Value = deployment.Namespace
		}
		environ = append(environ, v.Name+"="+v.Value)
	}
	var config daemon.Config
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true // The daemon may be of another version.
	config.Flags(flags)
	if err = flags.Parse(container.Args); err == nil {
		err = config.ReadEnvironment(flags, environ)
	}
	// These two flags require credentials, which come from Secrets that are not read here. Neither affects the setup.
	err = errors.Join(err, flags.Set("ui-listen", ""), flags.Set("authenticated-webhooks", "false"))
	_, port, _ = net.SplitHostPort(flags.Lookup("listen").Value.String())
	if err == nil {
		setup, err = config.Setup(deployment.Namespace)
	}
	return setup, port, err
}

func (d doctor) checkLease(ctx context.Context, setup kube.Setup) []finding {
	lease, err := d.api.CoordinationV1().Leases(setup.Home).Get(ctx, setup.Instance, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return findingf("leader", resultProblem, "no replica has taken Lease %s/%s, so nothing is updated", setup.Home, setup.Instance)
	} else if err != nil {
		return findingf("leader", resultUnchecked, "%v", err)
	}
	holder := ptr.Deref(lease.Spec.HolderIdentity, "")
	// The margin is for a caller whose clock is ahead.
	if holder == "" || lease.Spec.RenewTime == nil || time.Since(lease.Spec.RenewTime.Time) > time.Minute {
		return findingf("leader", resultProblem, "no replica holds Lease %s/%s, so nothing is updated", setup.Home, setup.Instance)
	}
	return findingf("leader", resultOK, "%s holds the Lease", holder)
}
