package kubernetes

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// Warning is a Warning Event from one of Kubernetes' own parts.
type Warning struct {
	Reason  string
	Message string
	At      time.Time
}

// Warnings returns the Warning Events on the object with this UID, oldest
// first. Failed mounts, probes and pod creations show nowhere else.
func (c *Client) Warnings(ctx context.Context, namespace, uid string) ([]Warning, error) {
	selector := fields.Set{"involvedObject.uid": uid, "type": corev1.EventTypeWarning}
	list, err := c.api.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil {
		return nil, fmt.Errorf("list events in %q: %w", namespace, err)
	}
	var warnings []Warning
	for i := range list.Items {
		event := &list.Items[i]
		if event.Source.Component == ManagerDaemon {
			continue
		}
		warning := Warning{Reason: event.Reason, Message: event.Message, At: event.LastTimestamp.Time}
		if event.Series != nil {
			warning.At = event.Series.LastObservedTime.Time
		} else if warning.At.IsZero() {
			warning.At = event.EventTime.Time
		}
		warnings = append(warnings, warning)
	}
	slices.SortStableFunc(warnings, func(a, b Warning) int { return a.At.Compare(b.At) })
	return warnings, nil
}

// LogTail returns a container's last lines: of its present run, else of the one before.
func (c *Client) LogTail(ctx context.Context, namespace, pod, container string, lines int64) (string, error) {
	const maxBytes = 64 << 10
	var err error
	for _, previous := range []bool{false, true} {
		options := &corev1.PodLogOptions{Container: container, TailLines: &lines, LimitBytes: new(int64(maxBytes)), Previous: previous}
		var text []byte
		text, err = c.api.CoreV1().Pods(namespace).GetLogs(pod, options).Do(ctx).Raw()
		// The kubelet answers 200 with these words once it has removed the container.
		if tail := strings.TrimSpace(string(text)); err == nil && tail != "" && !strings.HasPrefix(tail, "unable to retrieve container logs") {
			return tail, nil
		}
	}
	if err != nil {
		return "", fmt.Errorf("read the log of pod %s/%s: %w", namespace, pod, err)
	}
	return "", nil
}

// ClaimIsExclusive reports whether a volume claim can be mounted on one node or by one pod only.
func (c *Client) ClaimIsExclusive(ctx context.Context, namespace, claim string) (bool, error) {
	found, err := c.api.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, claim, metav1.GetOptions{})
	if err != nil {
		return false, fmt.Errorf("read volume claim %s/%s: %w", namespace, claim, err)
	}
	modes := found.Spec.AccessModes
	return !slices.Contains(modes, corev1.ReadWriteMany) && !slices.Contains(modes, corev1.ReadOnlyMany), nil
}
