package kubernetes

import (
	"cmp"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/provider/rollout"
)

// node is the part of a node that is kept.
type node struct {
	rollout.Node
	resourceVersion string
	labels          map[string]string
	taints          []corev1.Taint
}

func (n *node) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Name: n.Name, ResourceVersion: n.resourceVersion}
}

func convertNode(from *corev1.Node) *node {
	n := &node{resourceVersion: from.ResourceVersion, labels: from.Labels, taints: from.Spec.Taints}
	n.Name, n.Created = from.Name, from.CreationTimestamp.Time
	n.Platform = image.Platform{
		OS:           cmp.Or(from.Labels[corev1.LabelOSStable], from.Status.NodeInfo.OperatingSystem),
		Architecture: cmp.Or(from.Labels[corev1.LabelArchStable], from.Status.NodeInfo.Architecture),
	}
	n.Ready = slices.ContainsFunc(from.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	return n
}

// placement is what limits the nodes that a workload's pods can run on. A nil one limits nothing.
type placement struct {
	affinity    nodeaffinity.RequiredNodeAffinity
	tolerations []corev1.Toleration
	nodeName    string
}

func placementOf(spec *corev1.PodSpec) *placement {
	if spec.NodeSelector == nil && spec.Affinity == nil && spec.Tolerations == nil && spec.NodeName == "" {
		return nil
	}
	return &placement{
		affinity:    nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *spec}),
		tolerations: spec.Tolerations,
		nodeName:    spec.NodeName,
	}
}

func (p *placement) allows(n *node) bool {
	if p == nil {
		p = &placement{}
	}
	if p.nodeName != "" {
		return p.nodeName == n.Name
	}
	_, untolerated := scheduling.FindMatchingUntoleratedTaint(klog.Logger{}, n.taints, p.tolerations, func(t *corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule
	}, true)
	matches, _ := p.affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.labels}})
	return matches && !untolerated
}

// nodeSet is the set of known nodes, grouped so that a large cluster with few platforms is quick to ask.
type nodeSet struct {
	mu         sync.RWMutex
	byName     map[string]*node
	byPlatform map[image.Platform]map[string]*node
}

func newNodeSet() *nodeSet {
	return &nodeSet{byName: map[string]*node{}, byPlatform: map[image.Platform]map[string]*node{}}
}

func (s *nodeSet) put(n *node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removeLocked(n.Name)
	s.byName[n.Name] = n
	if n.Platform.OS == "" || n.Platform.Architecture == "" {
		return
	}
	if s.byPlatform[n.Platform] == nil {
		s.byPlatform[n.Platform] = map[string]*node{}
	}
	s.byPlatform[n.Platform][n.Name] = n
}

func (s *nodeSet) remove(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removeLocked(name)
}

func (s *nodeSet) removeLocked(name string) {
	if old, ok := s.byName[name]; ok {
		delete(s.byPlatform[old.Platform], name)
		delete(s.byName, name)
	}
}

func (s *nodeSet) get(name string) *rollout.Node {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if n, ok := s.byName[name]; ok {
		return &n.Node
	}
	return nil
}

func (s *nodeSet) platformsFor(p *placement) []image.Platform {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var platforms []image.Platform
	for platform, group := range s.byPlatform {
		for _, n := range group {
			if p.allows(n) {
				platforms = append(platforms, platform)
				break
			}
		}
	}
	slices.SortFunc(platforms, func(a, b image.Platform) int {
		return cmp.Or(cmp.Compare(a.OS, b.OS), cmp.Compare(a.Architecture, b.Architecture))
	})
	return platforms
}
