package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
	"skeg.dev/skeg/internal/git/gittest"
)

func annotate(w *harness.World, app *harness.App, settings ...string) {
	args := []string{"annotate", "--overwrite", app.Ref()}
	for _, setting := range settings {
		args = append(args, "skeg.dev/"+setting)
	}
	w.Kubectl(args...)
}

// inGit puts the app's kustomization in a repository on a real Git server, and turns write-back on.
func inGit(t *testing.T, w *harness.World, app *harness.App, options gittest.Options, settings ...string) (*gittest.Server, *gittest.Repository) {
	t.Helper()
	options.Username, options.Password = "bot", "example-password"
	server := gittest.NewServer(t, options)
	repo := server.Create("team/fleet", app.Kustomization("1.0.0"))
	w.CreateSecret("git", server.Secret())
	annotate(w, app, append([]string{"policy=minor", "poll-schedule=@every 1s", "write-back=git", "git-url=" + repo.URL, "git-secret=git"}, settings...)...)
	return server, repo
}

func expectTagInGit(t *testing.T, app *harness.App, repo *gittest.Repository, tag string, commits int) {
	t.Helper()
	const file = "apps/web/kustomization.yaml"
	if got, log := repo.Read("main", file), repo.Log("main"); got != app.Kustomization(tag)[file] || len(log) != commits {
		t.Fatalf("want tag %s after %d commits, got:\n%s\n%v", tag, commits, got, log)
	}
}

func TestAPushBecomesAPullRequestWhoseMergeGetsThePodsVerdict(t *testing.T) {
	w := cluster.World(t)
	app, gitea := w.Deploy(harness.Workload{Tag: "1.0.0", Replicas: 2}), gittest.NewGitea(t)
	repo := gitea.Create("fleet", app.Kustomization("1.0.0"))
	repo.Protect("main")
	w.CreateSecret("git", gitea.Secret())
	annotate(w, app, "policy=minor", "poll-schedule=@every 1s", "write-back=pull-request", "git-url="+repo.URL, "git-secret=git")
	app.Sync(repo.Repository)
	skeg := w.Start()

	app.Push("1.1.0", "unwanted", harness.Good)
	app.AwaitUpdate(1, v1alpha1.PhasePending, "AwaitingMerge")
	repo.Close(1)
	app.AwaitUpdate(1, v1alpha1.PhaseRejected, "PullRequestClosed")

	app.Push("1.2.0", "skipped", harness.Good)
	app.AwaitUpdate(2, v1alpha1.PhasePending, "AwaitingMerge")
	skeg.Restart()
	app.Push("1.3.0", "new", harness.Good)
	app.AwaitUpdate(3, v1alpha1.PhasePending, "AwaitingMerge")
	app.AwaitUpdate(2, v1alpha1.PhaseSuperseded, "NewerImage")
	requests := repo.PullRequests()
	if len(requests) != 2 || !strings.HasSuffix(requests[0].Title, "to 1.3.0") || !app.Serves("old") {
		t.Fatalf("the requests are %+v, and the pods serve %v", requests, app.Serving())
	}
	expectMention(t, w.Run(w.Skeg(), "status", "-n", w.Namespace, app.Ref()).Output(), "pull request #2 is open")

	repo.Merge(2, "squash")
	expectMention(t, app.ExpectSuccess("new").Message, requests[0].URL)
	w.Eventually("the verdict is on the request", func() bool { return len(repo.Comments(2)) > 0 })
	app.AwaitDelivered()
	if comments := repo.Comments(2); len(comments) != 1 || !strings.Contains(comments[0], "Update succeeded") {
		t.Errorf("the comments are %q", comments)
	}
	expectTagInGit(t, app, repo.Repository, "1.3.0", 2)
}

func TestACrashingImageIsRevertedInGitAndAPersonsRevertStands(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0"})
	server, repo := inGit(t, w, app, gittest.Options{}, "on-failure=rollback", "max-restarts=1", "on-revert=reapply")
	app.Sync(repo)
	w.Start()

	app.Push("1.1.0", "bad", harness.Crash)
	app.AwaitUpdate(1, v1alpha1.PhaseFailed, "ContainerCrashing")
	app.AwaitUpdate(2, v1alpha1.PhaseSucceeded, "")
	app.AwaitServing("old")
	expectTagInGit(t, app, repo, "1.0.0", 3)
	expectMention(t, repo.Log("main")[0].Message, "Roll back", "exit code 1")

	app.Push("1.2.0", "new", harness.Good)
	app.AwaitUpdate(3, v1alpha1.PhaseSucceeded, "")
	repo.Commit("main", "Revert", app.Kustomization("1.0.0"))
	app.AwaitNotice("Reverted")
	requests := server.Requests()
	w.Consistently("the idle daemon leaves Git alone", harness.QuietPeriod, func() bool { return server.Requests() == requests })
	expectTagInGit(t, app, repo, "1.0.0", 5)
}

func TestADaemonThatIsKilledAroundItsPushCommitsOnce(t *testing.T) {
	w := cluster.World(t)
	app := w.Create(harness.Workload{Tag: "1.0.0", Idle: true}, harness.Good)
	var pushes atomic.Int32
	reached, killed := make(chan struct{}), make(chan struct{})
	// The first push never reaches Git, and the second gets no answer.
	_, repo := inGit(t, w, app, gittest.Options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "receive-pack") || pushes.Add(1) > 2 {
				next.ServeHTTP(reply, r)
				return
			}
			if pushes.Load() == 2 {
				next.ServeHTTP(httptest.NewRecorder(), r)
			}
			reached <- struct{}{}
			<-killed
		})
	}}, "sync-timeout=1s")
	skeg := w.Start()

	app.Push("1.1.0", "new", harness.Good)
	for range 2 {
		<-reached
		skeg.Kill()
		killed <- struct{}{}
		skeg.Restart()
	}

	record := app.AwaitUpdate(1, v1alpha1.PhaseRolling, "NotSynced")
	expectMention(t, record.Status.Message, fmt.Sprintf("committed as %.7s, not synced after 1s", repo.Head("main")))
	expectTagInGit(t, app, repo, "1.1.0", 2)
	app.Sync(repo)
	app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	if errors := w.Sink.Notices("error"); len(errors) > 0 {
		t.Errorf("a slow sync counts as a failure: %v", errors)
	}
}

func TestFluxsObjectsLeadToTheSourceAndItIsAskedToSync(t *testing.T) {
	w := cluster.World(t)
	export := w.Run("flux", "install", "--export", "--components=source-controller,kustomize-controller")
	for document := range strings.SplitSeq(export.Stdout, "\n---\n") {
		if strings.Contains(document, "\n  name: gitrepositories.") || strings.Contains(document, "\n  name: kustomizations.") {
			w.Apply(document)
		}
	}
	w.Await("crd/gitrepositories.source.toolkit.fluxcd.io", "condition=Established")
	w.Await("crd/kustomizations.kustomize.toolkit.fluxcd.io", "condition=Established")
	app := w.Create(harness.Workload{Tag: "1.0.0", Idle: true}, harness.Good)
	_, repo := inGit(t, w, app, gittest.Options{}, "git-url=")
	repo.Commit("prod", "Branch", gittest.Files{"apps/staging/kustomization.yaml": "resources: []"})
	w.Apply(fmt.Sprintf(`
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: fleet}
spec: {url: %q, ref: {branch: prod}, interval: 1h, secretRef: {name: not-for-skeg}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: apps}
spec: {sourceRef: {kind: GitRepository, name: fleet}, path: ./apps/web, prune: true, interval: 1h}
`, repo.URL))
	w.Kubectl("label", app.Ref(), "kustomize.toolkit.fluxcd.io/name=apps", "kustomize.toolkit.fluxcd.io/namespace="+w.Namespace)
	app.Push("1.1.0", "new", harness.Good)

	expectMention(t, w.Run(w.Skeg(), "plan", "-n", w.Namespace, "--insecure-registry").Output(),
		"git to branch prod of "+repo.URL, "apps/web/kustomization.yaml:images", "-    newTag: 1.0.0 # Skeg", "+    newTag: 1.1.0 # Skeg")
	expectMention(t, w.Run(w.Skeg(), "doctor", "-n", w.Namespace, "--insecure-registry").Output(), "Git grants write access")
	w.Start()

	app.AwaitUpdate(1, v1alpha1.PhaseRolling, "AwaitingSync")
	expectMention(t, repo.Read("prod", "apps/web/kustomization.yaml"), "1.1.0")
	expectTagInGit(t, app, repo, "1.0.0", 1)
	expectMention(t, w.Kubectl("get", "gitrepository/fleet", "-o", "jsonpath={.metadata.annotations}"), `"reconcile.fluxcd.io/requestedAt":"skeg-`+repo.Head("prod"))
}

func TestAWriteBackThatIsRefusedSaysWhyAndGoesOnOnceItIsAllowed(t *testing.T) {
	w := cluster.World(t)
	app := w.Create(harness.Workload{Tag: "1.0.0", Idle: true}, harness.Good)
	_, repo := inGit(t, w, app, gittest.Options{})
	repo.Hook("pre-receive", "echo main is protected; exit 1")
	skeg := w.Start()

	app.Push("1.1.0", "new", harness.Good)
	app.AwaitUpdate(1, v1alpha1.PhaseRolling, "WriteBackFailed")
	expectMention(t, app.AwaitNotice("Warning").Message, "main is protected")
	expectMention(t, w.Run(w.Skeg(), "get", "-n", w.Namespace, "--insecure-registry").Output(), "Stalled", "main is protected")
	if !strings.HasSuffix(app.SpecImage(), ":1.0.0") || strings.Contains(skeg.Log(), "example-password") {
		t.Errorf("the image is %s, and the log:\n%s", app.SpecImage(), skeg.Log())
	}

	repo.Hook("pre-receive", "exit 0")
	app.AwaitUpdate(1, v1alpha1.PhaseRolling, "AwaitingSync")
	expectTagInGit(t, app, repo, "1.1.0", 2)
}
