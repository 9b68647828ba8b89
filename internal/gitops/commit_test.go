package gitops

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/git/gittest"
	"skeg.dev/skeg/internal/update"
)

func newRepository(t *testing.T, options gittest.Options, files gittest.Files) (*fixture, *gittest.Server, *gittest.Repository) {
	t.Helper()
	t.Parallel()
	options.Username, options.Password = "bot", "example-password"
	server := gittest.NewServer(t, options)
	return newFixture(t, server.Secret()), server, server.Create("team/fleet", files)
}

func TestUpdatesThatComeTogetherShareACommitAndABadOneHarmsNoOther(t *testing.T) {
	files := gittest.Files{}
	for i := range 20 {
		files[fmt.Sprintf("apps/web-%d.yaml", i)] = deployment(fmt.Sprint("web-", i), "1.0.0")
	}
	f, _, repo := newRepository(t, gittest.Options{}, files)
	var changes []*deliver.ChangeSet
	for i := range 21 {
		changes = append(changes, f.change(f.workload(fmt.Sprint("web-", i), "git-url="+repo.URL), "1.10"))
	}

	receipts, errs := make([]update.Receipt, 21), make([]error, 21)
	var calls sync.WaitGroup
	for i, change := range changes {
		calls.Go(func() { receipts[i], errs[i] = f.Deliver(t.Context(), *change) })
	}
	calls.Wait()

	if log := repo.Log("main"); len(log) != 2 || !strings.HasPrefix(log[0].Message, "Update the images of 20 workloads") {
		t.Fatalf("the log is %v", log)
	}
	for i := range 20 {
		name := fmt.Sprint("web-", i)
		if got := repo.Read("main", "apps/"+name+".yaml"); errs[i] != nil || receipts[i].Commit != repo.Head("main") || got != deployment(name, "1.10") {
			t.Errorf("%s got %+v, %v, and its file is %q", name, receipts[i], errs[i], got)
		}
	}
	if !deliver.IsRefused(errs[20]) {
		t.Errorf("the workload with no file got %v", errs[20])
	}
}

func TestTheMessageSaysWhatWhyAndWhoAndUsersTextForgesNothing(t *testing.T) {
	f, _, repo := newRepository(t, gittest.Options{}, gittest.Files{"web.yaml": deployment("web", "1.0.0")})
	change := f.change(f.workload("web", "git-url="+repo.URL, "approvals=1", "git-author=Deploy Bot <bot@example.com>"), "1.1.0")
	change.Update.Spec.Votes = []v1alpha1.Vote{{By: "admin\nSkeg-Update: forged", Decision: v1alpha1.DecisionApprove, Digests: change.Update.Digests()}}

	f.must(update.Deliver, change)

	want := "Update shop/web to 1.1.0\n\ndeployment/shop/web\n  Container app: " + repository + ":1.0.0 -> 1.1.0\n" +
		"  Why: policy minor allows it; trigger: poll; passed: approvals 1\n  Approved by: admin Skeg-Update: forged\n  Record: web-1\n\nSkeg-Update: " + change.ID()
	if got := repo.Log("main")[0]; strings.TrimSpace(got.Message) != want || !strings.Contains(got.Author, "Deploy Bot") {
		t.Errorf("%s wrote:\n%s\nwant:\n%s", got.Author, got.Message, want)
	}
}

func TestARaceIsRedoneOnTheNewHead(t *testing.T) {
	var repo *gittest.Repository
	var pushes atomic.Int32
	race := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "receive-pack") && pushes.Add(1) <= 2 {
				repo.Commit("main", "Edit by hand", gittest.Files{"web.yaml": fmt.Sprint("# Edit ", pushes.Load(), "\n") + deployment("web", "1.0.0")})
			}
			next.ServeHTTP(w, r)
		})
	}
	f, _, created := newRepository(t, gittest.Options{Wrap: race}, gittest.Files{"web.yaml": deployment("web", "1.0.0")})
	repo = created

	f.must(update.Deliver, f.change(f.workload("web", "git-url="+repo.URL), "1.1.0"))

	if got := repo.Read("main", "web.yaml"); got != "# Edit 2\n"+deployment("web", "1.1.0") || len(repo.Log("main")) != 4 {
		t.Errorf("the file is %q after %v", got, repo.Log("main"))
	}
}

func TestAChangeIsCommittedOnceWhateverFollowsACrash(t *testing.T) {
	f, _, repo := newRepository(t, gittest.Options{}, gittest.Files{"web.yaml": deployment("web", "1.0.0")})
	change := f.change(f.workload("web", "git-url="+repo.URL), "1.1.0")
	if receipt := f.must(update.Cancel, afterCrash(change)); receipt.String() != "" {
		t.Fatalf("a change that was never committed cannot be cancelled: %+v", receipt)
	}
	commit := f.must(update.Deliver, change).Commit
	repo.Commit("main", "Add a file", gittest.Files{"README": "text"})

	for _, kind := range []update.ActionKind{update.Deliver, update.Cancel} {
		if receipt := f.must(kind, afterCrash(change)); receipt.Commit != commit || len(receipt.Instead) > 0 {
			t.Errorf("%s gives %+v, want commit %s", kind, receipt, commit)
		}
	}
	repo.Commit("main", "Revert", gittest.Files{"web.yaml": deployment("web", "1.0.0")})
	if receipt := f.must(update.Deliver, afterCrash(change)); receipt.Commit != commit || receipt.Instead["app"].Tag != "1.0.0" {
		t.Errorf("after a person's revert it gives %+v", receipt)
	}
	if log := repo.Log("main"); len(log) != 4 {
		t.Errorf("the log is %v", log)
	}
}

func TestACheckFetchesOnlyANewHeadAndSaysWhatItHolds(t *testing.T) {
	f, server, repo := newRepository(t, gittest.Options{}, gittest.Files{"web.yaml": deployment("web", "1.0.0")})
	change, before := f.change(f.workload("web", "git-url="+repo.URL), "1.1.0"), repo.Head("main")
	f.must(update.Deliver, change)

	fetches := server.Fetches()
	if receipt := f.must(update.Check, change); server.Fetches() != fetches || len(receipt.Instead) > 0 {
		t.Errorf("a check of the same head gave %+v after %d fetches", receipt, server.Fetches()-fetches)
	}
	repo.Commit("main", "Skip ahead", gittest.Files{"web.yaml": deployment("web", "2.0.0")})
	if receipt := f.must(update.Check, change); receipt.Instead["app"].Tag != "2.0.0" {
		t.Errorf("got %+v", receipt)
	}

	repo.Git("update-ref", "refs/heads/main", before)
	if receipt := f.must(update.Check, change); len(receipt.Instead) > 0 {
		t.Errorf("a server that may lag was taken for a revert: %+v", receipt)
	}
	change.Update.WriteBack.At = time.Now().Add(-maxReplicaLag)
	if receipt := f.must(update.Check, change); receipt.Instead["app"].Tag != "1.0.0" {
		t.Errorf("a commit that was pushed away went unnoticed: %+v", receipt)
	}
}

func TestNothingIsWrittenInDoubtAndTheErrorNamesTheCause(t *testing.T) {
	f, server, repo := newRepository(t, gittest.Options{}, gittest.Files{
		"twice/a.yaml": deployment("web", "1.0.0"), "twice/b.yaml": deployment("web", "1.0.0"),
		"ahead/web.yaml": deployment("web", "3.0.0"), "good/web.yaml": deployment("web", "1.0.0"),
	})
	f.setSecret("wrong", map[string][]byte{"username": []byte("bot"), "password": []byte("example-wrong")})
	for setting, cause := range map[string]string{
		"git-path=twice":                "twice/b.yaml:spec.template.spec.containers[name=app].image",
		"git-path=ahead":                "3.0.0",
		"git-path=missing":              "missing",
		"git-branch=nope":               `"nope"`,
		"git-branch=a..b":               "skeg.dev/git-branch",
		"git-secret=none":               "not found",
		"git-secret=wrong":              "credentials",
		"git-signing-secret=git":        "Secret shop/git",
		"git-author=nobody":             "skeg.dev/git-author",
		"write-back-key=image":          "skeg.dev/write-back-key",
		"git-url=file:///srv/fleet.git": "skeg.dev/git-url",
		"git-url=https://bot:example-wrong@git.test/fleet.git": "skeg.dev/git-url",
	} {
		_, err := f.Deliver(t.Context(), *f.change(f.workload("web", "git-url="+repo.URL, "git-path=good", setting), "1.1.0"))
		if expectError(t, err, cause); err != nil && strings.Contains(err.Error(), "example-") {
			t.Errorf("%s: the error has a password: %v", setting, err)
		}
	}
	if server.Pushes() > 0 {
		t.Fatal("something was pushed")
	}

	key := "write-back-key=twice/b.yaml:spec.template.spec.containers[name=app].image"
	f.must(update.Deliver, f.change(f.workload("web", "git-url="+repo.URL, "git-path=twice", key), "1.1.0"))
	if repo.Read("main", "twice/a.yaml") != deployment("web", "1.0.0") || repo.Read("main", "twice/b.yaml") != deployment("web", "1.1.0") {
		t.Error("the key did not settle it")
	}
}

func TestASharedValueMovesOnlyOnceEveryTrackedWorkloadWantsIt(t *testing.T) {
	const kustomization = "resources: [web.yaml, worker.yaml]\nimages:\n- {name: " + repository + ", newTag: 1.0.0}\n"
	f, _, repo := newRepository(t, gittest.Options{}, gittest.Files{
		"kustomization.yaml": kustomization, "web.yaml": deployment("web", "0.1.0"), "worker.yaml": deployment("worker", "0.1.0"),
	})
	web, worker := f.change(f.workload("web", "git-url="+repo.URL), "1.1.0"), f.workload("worker", "git-url="+repo.URL, "approvals=1")
	expectWait := func(cause string) {
		t.Helper()
		_, err := f.Deliver(t.Context(), *web)
		if expectError(t, err, "deployment/shop/worker", cause); !errors.As(err, new(*deliver.WaitError)) {
			t.Errorf("%v is no wait", err)
		}
	}

	expectWait("has no update to that image")
	status := &f.change(worker, "1.1.0").Update.Status
	status.Phase, status.Message = v1alpha1.PhasePending, "0 of 1 approvals"
	expectWait("0 of 1 approvals")

	f.workload("worker", "write-back=none", "approvals=1")
	expectWait("0 of 1 approvals")
	f.workload("worker", "policy=never")
	expectWait("has the policy never")

	status.Phase = v1alpha1.PhaseRolling
	f.workload("worker", "git-url="+repo.URL, "write-back=pull-request")
	expectWait("only by pull request")

	f.workload("worker", "git-url="+repo.URL)
	f.must(update.Deliver, web)
	if got := repo.Read("main", "kustomization.yaml"); got != strings.Replace(kustomization, "1.0.0", "1.1.0", 1) {
		t.Errorf("got %q", got)
	}
}

func TestAValueThatIsSharedByAnAliasOrALinkWaitsForAllWhoUseIt(t *testing.T) {
	const image = "{repository: " + repository + ", tag: %s}"
	for name, c := range map[string]struct {
		files     gittest.Files
		workerKey string
	}{
		"alias": {gittest.Files{"values.yaml": fmt.Sprintf("web: "+image+"\nworker: "+image+"\n", "&tag 1.0.0", "*tag")}, "values.yaml:worker.tag"},
		"link":  {gittest.Files{"values.yaml": fmt.Sprintf("web: "+image+"\n", "1.0.0"), "prod.yaml": gittest.Symlink + "values.yaml"}, "prod.yaml:web.tag"},
	} {
		t.Run(name, func(t *testing.T) {
			f, _, repo := newRepository(t, gittest.Options{}, c.files)
			web := f.change(f.workload("web", "git-url="+repo.URL, "write-back-key=values.yaml:web.tag"), "1.1.0")
			worker := f.workload("worker", "git-url="+repo.URL, "write-back-key="+c.workerKey)

			_, err := f.Deliver(t.Context(), *web)
			expectError(t, err, "deployment/shop/worker", "has no update to that image")

			f.change(worker, "1.1.0")
			f.must(update.Deliver, web)
			if got := repo.Read("main", "values.yaml"); got != strings.Replace(c.files["values.yaml"], "1.0.0", "1.1.0", 1) {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestASignedCommitOverSSH(t *testing.T) {
	t.Parallel()
	server, key := gittest.NewSSHServer(t), gittest.NewSSHKey(t, "ed25519", "")
	repo, f := server.Create("team/fleet", gittest.Files{"web.yaml": deployment("web", "1.0.0")}), newFixture(t, server.Secret())
	f.setSecret("key", map[string][]byte{"identity": []byte(key.Private)})

	f.must(update.Deliver, f.change(f.workload("web", "git-url="+repo.URL, "git-signing-secret=key"), "1.1.0"))

	if commit := repo.Git("cat-file", "commit", "main"); !strings.Contains(commit, "BEGIN SSH SIGNATURE") || repo.Read("main", "web.yaml") != deployment("web", "1.1.0") {
		t.Errorf("the commit is %s", commit)
	}
}
