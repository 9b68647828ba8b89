package kubernetes

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
)

// Event is something to show on a workload.
type Event struct {
	Warning bool
	Reason  string
	Message string
}

// Events writes Events on workloads.
type Events struct {
	// Instance names the installation. Several may watch one Namespace, and each has to tell its own receivers about it.
	Instance string

	client   typedcorev1.EventsGetter
	recorder record.EventRecorder
}

// Events returns a writer that works in the background until the context ends.
func (c *Client) Events(ctx context.Context) *Events {
	// The default filter drops all but one Event in five minutes after the first 25, verdicts included.
	limits := record.CorrelatorOptions{BurstSize: 100, QPS: 1, LRUCacheSize: 256}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(limits))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: c.api.CoreV1().Events("")})
	return &Events{client: c.api.CoreV1(), recorder: broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: ManagerDaemon})}
}

// Add queues an Event and returns at once.
func (e *Events) Add(w *Workload, event Event) {
	e.recorder.Event(w.reference(), event.eventType(), event.Reason, event.Message)
}

// AddOnce writes an Event unless the workload has it already, from this process
// or an earlier one. It reports whether it wrote.
func (e *Events) AddOnce(ctx context.Context, w *Workload, event Event) (bool, error) {
	return e.addOnce(ctx, w.reference(), "", event)
}

// AddOnceToNamespace is AddOnce for a Namespace. The Event is stored in that namespace, where its users look and where a Role can allow it.
func (e *Events) AddOnceToNamespace(ctx context.Context, n *Namespace, event Event) (bool, error) {
	object := &corev1.ObjectReference{APIVersion: "v1", Kind: "Namespace", Namespace: n.Name, Name: n.Name, UID: n.uid}
	return e.addOnce(ctx, object, e.Instance, event)
}

func (e *Events) addOnce(ctx context.Context, object *corev1.ObjectReference, instance string, event Event) (bool, error) {
	sum := sha256.Sum256([]byte(instance + string(object.UID) + event.Reason + event.Message))
	name := fmt.Sprintf("%s.%x", strings.TrimRight(object.Name[:min(len(object.Name), 200)], ".-"), sum[:8])
	events, now := e.client.Events(object.Namespace), metav1.Now()
	if _, err := events.Get(ctx, name, metav1.GetOptions{}); err == nil {
		return false, nil
	}
	_, err := events.Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: name}, InvolvedObject: *object,
		Type: event.eventType(), Reason: event.Reason, Message: event.Message,
		Source: corev1.EventSource{Component: ManagerDaemon}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return false, fmt.Errorf("write an Event on %s %s/%s: %w", object.Kind, object.Namespace, object.Name, err)
	}
	return err == nil, nil
}

func (e Event) eventType() string {
	if e.Warning {
		return corev1.EventTypeWarning
	}
	return corev1.EventTypeNormal
}

func (w *Workload) reference() *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: w.APIVersion(), Kind: string(w.Key.Kind), Namespace: w.Key.Namespace, Name: w.Key.Name, UID: w.UID}
}
