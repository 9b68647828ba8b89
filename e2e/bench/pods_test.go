package bench

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

const (
	podsPerWorkload = 10
	sidecar         = "platform/mesh-proxy"
)

// BenchmarkPods starts the daemon on the same workloads twice: with no replicas, and with ten each.
func BenchmarkPods(b *testing.B) {
	s := newBench(b).newFixture()
	groups := versionedGroups(s.count("PODS", 30000, podsPerWorkload*workloadsPerRepository) / podsPerWorkload)
	for i := 1; i < len(groups); i += 2 {
		groups[i].policy = "digest"
	}
	workloads := len(groups) * workloadsPerRepository
	printHeading("pods: %d pods of %d workloads, half of which follow a digest", workloads*podsPerWorkload, workloads)
	s.create(groups, func(d *appsv1.Deployment) { addRealisticPodSpec(d, s.registry.image(sidecar, newestTag)) })

	repositories := len(groups) + 1 // The sidecar has a repository too.
	without := s.measureStart(repositories)
	s.runPods(groups, podsPerWorkload)
	with := s.measureStart(repositories)

	printMemoryComparison("pods", without, with)
	if _, available := s.countDeployments(); available != workloads*podsPerWorkload {
		b.Errorf("only %d pods are left, so the figures are void", available)
	}
	if records := s.Records(); len(records) > 0 {
		b.Errorf("%d updates began though no image changed, such as %s", len(records), records[0].Name)
	}
}

// runPods scales the workloads up, so that Kubernetes itself creates the pods. They are never scheduled, so runPods
// sets their status to Running as a kubelet would.
func (s *fixture) runPods(groups []group, replicas int) {
	total := len(groups) * workloadsPerRepository * replicas
	var running atomic.Int64
	pending := make(chan *corev1.Pod, total)
	s.watch(s.Kube.CoreV1().RESTClient(), "pods", &corev1.Pod{}, func(object runtime.Object) {
		if pod := object.(*corev1.Pod); pod.Status.Phase == corev1.PodPending {
			pending <- pod
		} else {
			running.Add(1)
		}
	})
	ctx, stop := context.WithCancel(s.b.Context())
	var kubelet errgroup.Group
	for range setupConcurrency {
		kubelet.Go(func() error { return s.reportRunning(ctx, pending) })
	}
	defer func() {
		stop()
		s.Must(kubelet.Wait())
	}()
	scale := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)
	s.forEach(groups, func(ctx context.Context, g group, n int) error {
		_, err := s.deploymentsOf(g).Patch(ctx, g.workloadName(n), types.MergePatchType, scale, metav1.PatchOptions{})
		return err
	})
	s.awaitCount("pods are running", total, func() int { return int(running.Load()) })
	s.awaitCount("pods are available", total, func() int {
		_, available := s.countDeployments()
		return available
	})
	s.awaitQuietCluster()
}

func (s *fixture) reportRunning(ctx context.Context, pending <-chan *corev1.Pod) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case pod := <-pending:
			pod.ResourceVersion, pod.Status = "", runningStatus(pod, s.registry)
			_, err := s.Kube.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{FieldManager: "kubelet"})
			if err != nil {
				return fmt.Errorf("report pod %q running: %w", pod.Name, err)
			}
		}
	}
}
