package kubernetes

import (
	"iter"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// kind is all that differs between workload kinds.
type kind struct {
	name rollout.Kind
	// shortNames has the ShortNames, with spaces between.
	shortNames string
	resource   schema.GroupVersionResource
	newObject  func() runtime.Object
	// read fills in the kind's own part of a Workload, and returns the parts that all kinds have.
	read func(runtime.Object, *Workload) commonFields
	// templatePath leads to the pod template. It is nil for a kind that is only judged.
	templatePath []string
	// revisions is the resource that tells the workload's templates apart, if there is one.
	revisions string
	// pods finds the workload's pods and marks the current ones. It is nil for a kind with none to judge.
	pods func(*Workload, ownerIndex) []rollout.Pod
}

type commonFields struct {
	meta     *metav1.ObjectMeta
	template *corev1.PodTemplateSpec
	selector *metav1.LabelSelector
}

// kinds builds each kind only when it is reached, since every read and write of a workload looks its kind up.
func kinds() iter.Seq[kind] {
	return func(yield func(kind) bool) {
		for _, build := range [...]func() kind{deploymentKind, statefulSetKind, daemonSetKind, cronJobKind, jobKind, podKind} {
			if !yield(build()) {
				return
			}
		}
	}
}

// KindInfo describes a kind of workload to a command line or an RBAC rule.
type KindInfo struct {
	Name rollout.Kind
	// ShortNames are what kubectl's users type, such as "deploy". The first is the one to print.
	ShortNames []string
	Resource   schema.GroupVersionResource
	// Updatable is false for a kind that is only judged.
	Updatable bool
	// TemplatePath has the fields that lead to an updatable kind's pod template, such as "spec" and "template".
	TemplatePath []string
}

// Kinds returns every kind that a Client can read.
func Kinds() []KindInfo {
	var all []KindInfo
	for k := range kinds() {
		all = append(all, KindInfo{
			Name: k.name, ShortNames: strings.Fields(k.shortNames), Resource: k.resource, Updatable: k.updatable(), TemplatePath: k.templatePath,
		})
	}
	return all
}

// kindOf returns the zero kind for a name that it does not know.
func kindOf(name rollout.Kind) kind {
	for k := range kinds() {
		if k.name == name {
			return k
		}
	}
	return kind{}
}

func (k kind) updatable() bool { return k.templatePath != nil }

func (k kind) convert(object runtime.Object, namespace *Namespace, defaults policy.Defaults) (*Workload, commonFields) {
	w := &Workload{Key: Key{Kind: k.name}, State: rollout.Workload{Kind: k.name}}
	common := k.read(object, w)
	if !k.updatable() {
		namespace = nil
	}
	w.readTemplate(common.meta, common.template, namespace.settings(), defaults)
	return w, common
}

// resolveIntOrPercent turns a number or a percentage into a count. The API server has validated it.
func resolveIntOrPercent(value *intstr.IntOrString, total int32, roundUp bool) int32 {
	n, _ := intstr.GetScaledValueFromIntOrPercent(value, int(total), roundUp)
	return int32(n) //nolint:gosec // It comes from 32-bit fields.
}
