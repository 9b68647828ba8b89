package cli

import (
	"context"
	"path"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"skeg.dev/skeg/image"
)

const nameLabel = "app.kubernetes.io/name"

// installations are the Deployments of Skeg and of Keel that the caller may see.
type installations struct {
	skeg, keel []appsv1.Deployment
	// namespace is the one that was searched. It is empty if all were.
	namespace string
	err       error
}

func (d doctor) findInstallations(ctx context.Context) installations {
	found := d.searchNamespace(ctx, d.daemonNamespace)
	if apierrors.IsForbidden(found.err) && d.daemonNamespace == "" && d.scope.Namespace != "" {
		return d.searchNamespace(ctx, d.scope.Namespace)
	}
	return found
}

func (d doctor) searchNamespace(ctx context.Context, namespace string) installations {
	found := installations{namespace: namespace}
	for options := (metav1.ListOptions{Limit: 500}); ; {
		list, err := d.api.AppsV1().Deployments(namespace).List(ctx, options)
		if err != nil {
			return installations{err: err}
		}
		for _, deployment := range list.Items {
			// A chart that replaces Keel's in place keeps Keel's name, so the image decides.
			switch label := deployment.Labels[nameLabel]; {
			case label == "skeg" || runsImage(deployment, "skeg"):
				found.skeg = append(found.skeg, deployment)
			case runsImage(deployment, "keel") && ptr.Deref(deployment.Spec.Replicas, 1) > 0:
				found.keel = append(found.keel, deployment)
			}
		}
		if options.Continue = list.Continue; options.Continue == "" {
			return found
		}
	}
}

// runningPods returns the Deployment's pods that are running and not terminating.
func (s *session) runningPods(ctx context.Context, deployment appsv1.Deployment) ([]corev1.Pod, error) {
	options := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(deployment.Spec.Selector)}
	pods, err := s.api.CoreV1().Pods(deployment.Namespace).List(ctx, options)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil
	}), nil
}

func runsImage(deployment appsv1.Deployment, program string) bool {
	return slices.ContainsFunc(deployment.Spec.Template.Spec.Containers, func(c corev1.Container) bool {
		ref, err := image.Parse(c.Image)
		return err == nil && path.Base(ref.Repository.Path()) == program
	})
}

func (i installations) checkKeel() []finding {
	var findings []finding
	for _, keel := range i.keel {
		findings = append(findings, findingf("keel", resultWarning, "Keel still runs, and acts on keel.sh/ settings too; to stop it: kubectl -n %s scale deployment %s --replicas 0",
			keel.Namespace, keel.Name)...)
	}
	switch {
	case findings != nil:
		return findings
	case i.err != nil:
		return findingf("keel", resultUnchecked, "%v", i.err)
	case i.namespace != "":
		return findingf("keel", resultUnchecked, "not in namespace %s, and no other was searched", i.namespace)
	}
	return findingf("keel", resultOK, "no Deployment runs Keel")
}
