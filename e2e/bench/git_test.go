package bench

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"skeg.dev/skeg/internal/git/gittest"
)

// maxCommits is how many commits a burst of updates may take.
const maxCommits = 3

// BenchmarkGit measures a burst of updates, each of its own repository, that are written back to one branch.
func BenchmarkGit(b *testing.B) {
	s := newBench(b).newFixture()
	groups, files := make([]group, s.count("UPDATES", 100, 1)), gittest.Files{}
	for i := range groups {
		g := group{repository: fmt.Sprintf("bench/service-%d", i), size: 1, policy: "minor", trigger: "webhook"}
		manifest := g.deployment(0, s.registry.image(g.repository, newestTag))
		manifest.APIVersion, manifest.Kind = "apps/v1", "Deployment"
		text, err := yaml.Marshal(manifest)
		s.Must(err)
		groups[i], files["apps/"+manifest.Name+".yaml"] = g, string(text)
	}
	printHeading("git: %d updates at once, written back to one branch", len(groups))
	server := gittest.NewServer(b, gittest.Options{Username: "bot", Password: "example-password"})
	repo := server.Create("team/fleet", files)
	s.CreateSecret("git", server.Secret())
	s.create(groups, func(d *appsv1.Deployment) {
		d.Annotations["skeg.dev/write-back"], d.Annotations["skeg.dev/git-url"], d.Annotations["skeg.dev/git-secret"] = "git", repo.URL, "git"
	})
	skeg := s.Start()
	idle := s.usage(skeg)

	first, began := repo.Head("main"), time.Now()
	s.forEach(groups, func(_ context.Context, g group, _ int) error {
		s.pushAndAnnounce(skeg, g, "1.1.0")
		return nil
	})
	s.Eventually("every file has the new tag", func() bool { return strings.Count(repo.Git("diff", first, "main"), ":1.1.0") == len(groups) })

	printResult("time until all are committed", time.Since(began).Seconds(), "s")
	commits := len(repo.Log("main")) - 1
	printResult("commits", commits, "")
	printResult("fetches", server.Fetches(), "")
	printMemoryComparison("burst", idle, s.usage(skeg))
	if commits > maxCommits {
		b.Errorf("%d commits, want at most %d", commits, maxCommits)
	}
}
