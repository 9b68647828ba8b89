package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/policy"
)

// PublicKey returns one entry of a Secret or ConfigMap: the named one, else
// cosign.pub, else the only one. It returns nil if there is no such entry.
func (c *Client) PublicKey(ctx context.Context, namespace string, key policy.KeyRef) ([]byte, error) {
	entries, err := c.readEntries(ctx, namespace, key)
	if err != nil {
		return nil, fmt.Errorf("read %s %s/%s: %w", key.Kind, namespace, key.Name, err)
	}
	wanted := cmp.Or(key.Key, "cosign.pub")
	for name, value := range entries {
		if name == wanted || key.Key == "" && len(entries) == 1 {
			return append([]byte{}, value...), nil // An empty entry is not a missing one.
		}
	}
	return nil, nil
}

func (c *Client) readEntries(ctx context.Context, namespace string, key policy.KeyRef) (map[string][]byte, error) {
	if key.Kind == "Secret" {
		secret, err := c.api.CoreV1().Secrets(namespace).Get(ctx, key.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return secret.Data, nil
	}
	configMap, err := c.api.CoreV1().ConfigMaps(namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	entries := map[string][]byte{}
	maps.Copy(entries, configMap.BinaryData)
	for name, value := range configMap.Data {
		entries[name] = []byte(value)
	}
	return entries, nil
}
