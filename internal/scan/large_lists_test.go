package scan

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/registry"
)

// listingRegistry lists tags at once, and answers nothing else.
type listingRegistry struct {
	Registry
	large, small registry.Tags
}

func (r listingRegistry) Tags(_ context.Context, _ registry.Access, repo image.Repository, _ time.Time) (registry.Tags, error) {
	if repo.Path() == "small" {
		return r.small, nil
	}
	return r.large, nil
}

func (listingRegistry) Digest(ctx context.Context, _ registry.Access, _ image.Repository, _ string, _ time.Time) (image.Digest, error) {
	<-ctx.Done()
	return "", ctx.Err()
}

func TestSearchesThatWaitHoldABoundedAmountOfTags(t *testing.T) {
	tags := []string{"1.0.0", "1.0.1"}
	small := registry.NewTags(tags...)
	for i := range 20_000 {
		tags = append(tags, fmt.Sprintf("x%099d", i))
	}
	large := registry.NewTags(tags...)
	rule := must(policy.Parse(policy.Metadata{
		Annotations: map[string]string{"skeg.dev/policy": "minor"}, Containers: []policy.Container{{Name: "app", Role: policy.RoleMain}},
	}, policy.Defaults{})).Rules[0]

	synctest.Test(t, func(t *testing.T) {
		resolver := Resolver{Registry: listingRegistry{large: large, small: small}, largeLists: newLargeLists()}
		isRefused := func(timeout time.Duration, path string) bool {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			query := update.Query{Rule: rule, Current: must(image.Parse("registry.test/" + path + ":1.0.0")), List: true}
			_, err := resolver.Resolve(ctx, Request{Query: query})
			return errors.Is(err, errTooManyLists)
		}
		var waiting sync.WaitGroup
		for i := range maxHeldListBytes / large.Size() {
			waiting.Go(func() {
				if isRefused(time.Minute, fmt.Sprint("large-", i)) {
					t.Errorf("list %d is refused, though it is within the budget", i)
				}
			})
		}
		synctest.Wait()

		for path, want := range map[string]bool{"one-more": true, "large-0": false, "small": false} {
			if got := isRefused(time.Second, path); got != want {
				t.Errorf("%s: got refused %t, want %t", path, got, want)
			}
		}
		if waiting.Wait(); isRefused(time.Second, "one-more") || resolver.largeLists.heldBytes != 0 {
			t.Errorf("%d bytes are still held after the searches have ended", resolver.largeLists.heldBytes)
		}
	})
}
