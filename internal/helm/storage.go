package helm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"skeg.dev/skeg/internal/deliver"
)

// keptRevisions is Helm's default for --history-max. Skeg deletes only its own revisions among the older ones.
const keptRevisions = 10

// storage is the Secrets of one release.
type storage struct {
	core typedcorev1.CoreV1Interface
	types.NamespacedName
}

// revisions returns the numbers and statuses of the stored revisions, newest first. It reads only their metadata.
func (s storage) revisions(ctx context.Context) ([]revision, error) {
	result := s.core.RESTClient().Get().Namespace(s.Namespace).Resource("secrets").
		Param("labelSelector", labels.Set{"owner": "helm", "name": s.Name}.String()).
		SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1").Do(ctx)
	body, _ := result.Raw()
	var list metav1.PartialObjectMetadataList
	if err := cmp.Or(result.Error(), json.Unmarshal(body, &list)); err != nil {
		return nil, fmt.Errorf("list the Secrets of Helm release %s: %w", s.NamespacedName, err)
	}
	var all []revision
	for _, item := range list.Items {
		if number, err := strconv.Atoi(item.Labels["version"]); err == nil {
			all = append(all, revision{number, item.Labels["status"]})
		}
	}
	slices.SortFunc(all, func(a, b revision) int { return b.number - a.number })
	return all, nil
}

type revision struct {
	number int
	status string
}

func (s storage) get(ctx context.Context, number int) (*release, error) {
	secret, err := s.core.Secrets(s.Namespace).Get(ctx, secretName(s.Name, number), metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read revision %d of Helm release %s: %w", number, s.NamespacedName, err)
	}
	r, err := decodeRelease(secret)
	if err != nil {
		return nil, deliver.Refused(err)
	}
	return r, nil
}

// latest returns the newest revision, if it is deployed.
func (s storage) latest(ctx context.Context) (*release, error) {
	all, err := s.revisions(ctx)
	switch {
	case err != nil:
		return nil, err
	case len(all) == 0:
		return nil, deliver.Refused(fmt.Errorf("no Secret holds Helm release %s; Skeg reads only Helm's default storage", s.NamespacedName))
	case all[0].status == statusDeployed:
		return s.get(ctx, all[0].number)
	case strings.HasPrefix(all[0].status, "pending-"), all[0].status == "uninstalling":
		return nil, &deliver.WaitError{Message: fmt.Sprintf("revision %d of Helm release %s is %s", all[0].number, s.NamespacedName, all[0].status)}
	}
	return nil, deliver.Refused(fmt.Errorf("revision %d of Helm release %s is %s; run helm upgrade or helm rollback first", all[0].number, s.NamespacedName, all[0].status))
}

// supersedeBefore marks the revisions before this one as superseded, and deletes Skeg's old ones.
func (s storage) supersedeBefore(ctx context.Context, current int) error {
	all, err := s.revisions(ctx)
	if err != nil {
		return err
	}
	// Earlier calls have seen the revisions that are further back.
	for i, old := range all[:min(len(all), 2*keptRevisions)] {
		isStale := old.status == statusDeployed && old.number < current
		if !isStale && i < keptRevisions {
			continue
		}
		if err := s.retire(ctx, old.number, isStale); err != nil {
			return err
		}
	}
	return nil
}

// retire marks a revision as superseded if it is stale, and otherwise deletes it if Skeg has stored it.
func (s storage) retire(ctx context.Context, number int, isStale bool) error {
	r, err := s.get(ctx, number)
	switch secrets := s.core.Secrets(s.Namespace); {
	case err != nil:
	case isStale:
		var secret *corev1.Secret
		if secret, err = r.superseded(time.Now()); err == nil {
			_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{FieldManager: fieldManager})
		}
	case strings.HasPrefix(r.Info.Description, descriptionPrefix):
		err = secrets.Delete(ctx, r.secret.Name, metav1.DeleteOptions{})
	}
	return err
}
