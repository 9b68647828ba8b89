package gitops

import (
	"strings"
	"testing"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/forge"
	"skeg.dev/skeg/internal/forge/forgetest"
	"skeg.dev/skeg/internal/git/gittest"
	"skeg.dev/skeg/internal/notify"
	"skeg.dev/skeg/internal/update"
)

// people do on a forge what Skeg has to notice.
type people interface {
	Merge(number int, style string)
	Close(number int)
	Comments(number int) []string
}

type forgeFixture struct {
	*fixture
	people
	repo *gittest.Repository
}

// propose opens a request for a workload, which has a file of its own.
func (f forgeFixture) propose(name string) (*deliver.ChangeSet, int) {
	f.repo.Commit("main", "Add a workload", gittest.Files{name + ".yaml": deployment(name, "1.0.0")})
	change := f.change(f.workload(name, "git-url="+f.repo.URL, "write-back=pull-request"), "1.1.0")
	return change, f.must(update.Deliver, change).PullRequest
}

func (f forgeFixture) branchOf(name string) string {
	return f.repo.Git("for-each-ref", "--format=%(refname:short)", "refs/heads/skeg/update-shop-"+name+"-*")
}

func TestPullRequests(t *testing.T) {
	t.Parallel()
	files := gittest.Files{"README": "text"}
	standIn := func(start func(testing.TB, gittest.Files) *forgetest.Server) func(*testing.T) forgeFixture {
		return func(t *testing.T) forgeFixture {
			server := start(t, files)
			return forgeFixture{newFixture(t, server.Secret()), server, server.Repository}
		}
	}
	for name, start := range map[string]func(*testing.T) forgeFixture{
		"GitHub": standIn(forgetest.NewGitHub), "GitLab": standIn(forgetest.NewGitLab),
		"Gitea": func(t *testing.T) forgeFixture {
			server := gittest.NewGitea(t)
			repo := server.Create("fleet", files)
			return forgeFixture{newFixture(t, server.Secret()), repo, repo.Repository}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t)
			for _, check := range []func(*testing.T, forgeFixture){checkStandingRequest, checkClosedRequest, checkWithdrawnRequest, checkPeoplesCommits, checkMovingBase, checkSharedRequest} {
				check(t, f)
			}
		})
	}
}

func checkStandingRequest(t *testing.T, f forgeFixture) {
	first, number := f.propose("web")
	if again := f.must(update.Deliver, afterCrash(first)); again.PullRequest != number || again.URL == "" || again.Commit != "" {
		t.Errorf("after a crash it gives %+v, want request %d", again, number)
	}
	second := f.change(first.Workload, "1.2.0")
	if receipt := f.must(update.Deliver, second); receipt.PullRequest != number || !f.must(update.Check, first).Replaced {
		t.Fatalf("the newer image did not take request %d over: %+v", number, receipt)
	}
	f.must(update.Cancel, first)
	setByHand := f.change(first.Workload, "1.1.0")
	setByHand.Update.Status.Rollout = &v1alpha1.Rollout{Generation: 1}
	if receipt := f.must(update.Check, setByHand); !receipt.Replaced {
		t.Fatalf("an update that never had a request gives %+v", receipt)
	}

	f.Merge(number, "squash")
	if receipt := f.must(update.Cancel, afterCrash(second)); receipt.Commit != f.repo.Head("main") {
		t.Errorf("to cancel a merged request gives %+v", receipt)
	}
	f.must(update.Check, second)
	if receipt := f.must(update.Check, second); len(receipt.Instead) > 0 || f.repo.Read("main", "web.yaml") != deployment("web", "1.2.0") {
		t.Errorf("after the merge it gives %+v", receipt)
	}

	notice := notify.Notice{
		ID: "1", Kind: "Deployment", Namespace: "shop", Name: "web", Record: second.Update.Name, WriteBack: second.Update.WriteBack,
		Headline: "Update failed", Detail: "@everyone /close", LogTail: "a secret",
	}
	for _, record := range []string{notice.Record, notice.Record, first.Update.Name} {
		if notice.Record, notice.ID = record, record; f.comment(t.Context(), notice) != nil {
			t.Error("the comment failed")
		}
	}
	if got := f.Comments(number); len(got) != 1 || !strings.Contains(got[0], "`@everyone /close`") || strings.Contains(got[0], "secret") {
		t.Errorf("the comments are %q", got)
	}
}

func checkClosedRequest(t *testing.T, f forgeFixture) {
	change, number := f.propose("api")
	f.Close(number)
	for _, receipt := range []update.Receipt{f.must(update.Deliver, afterCrash(change)), f.must(update.Check, change)} {
		if receipt.DeclinedBy != gittest.Person {
			t.Errorf("a closed request gives %+v", receipt)
		}
	}
	if receipt := f.must(update.Deliver, f.change(change.Workload, "1.2.0")); receipt.PullRequest <= number || receipt.DeclinedBy != "" {
		t.Errorf("the next image gives %+v", receipt)
	}
}

func checkWithdrawnRequest(t *testing.T, f forgeFixture) {
	change, number := f.propose("worker")
	stored := change.Update.WriteBack
	if receipt := f.must(update.Cancel, change); receipt.String() != "" || f.branchOf("worker") != "" {
		t.Errorf("a cancellation gives %+v, and leaves branch %q", receipt, f.branchOf("worker"))
	}
	change.Update.WriteBack = stored // The daemon crashed before it could store that.
	if receipt := f.must(update.Check, change); receipt.PullRequest <= number || receipt.DeclinedBy != "" {
		t.Errorf("Skeg's own closing counts as a person's: %+v", receipt)
	}
}

func checkPeoplesCommits(t *testing.T, f forgeFixture) {
	first, number := f.propose("cart")
	branch := f.branchOf("cart")
	f.repo.Commit(branch, "Add a migration", gittest.Files{"migration.sql": "select 1"})
	f.must(update.Deliver, f.change(first.Workload, "1.2.0"))
	third := f.change(first.Workload, "1.3.0")
	receipt := f.must(update.Deliver, third)
	f.must(update.Cancel, third)
	if receipt.PullRequest != number || f.repo.Read(branch, "cart.yaml") != deployment("cart", "1.3.0") || f.repo.Read(branch, "migration.sql") == "" {
		t.Errorf("got %+v and %v", receipt, f.repo.Log(branch))
	}
	f.must(update.Deliver, f.change(first.Workload, "1.4.0"))
	if f.repo.Read(branch, "cart.yaml") != deployment("cart", "1.3.0") || f.repo.Read(branch+"-2", "cart.yaml") != deployment("cart", "1.4.0") {
		t.Error("a branch with a person's commit was used again")
	}
}

func checkMovingBase(t *testing.T, f forgeFixture) {
	change, _ := f.propose("search")
	branch := f.branchOf("search")
	head := f.repo.Head(branch)
	f.repo.Commit("main", "Edit another file", gittest.Files{"README": "more"})
	if f.must(update.Check, change); f.repo.Head(branch) != head {
		t.Error("a change to another file made Skeg push again")
	}
	f.repo.Commit("main", "Edit the same file", gittest.Files{"search.yaml": "# More\n" + deployment("search", "1.0.0")})
	if f.must(update.Check, change); f.repo.Read(branch, "search.yaml") != "# More\n"+deployment("search", "1.1.0") {
		t.Error("the request was not brought up to date")
	}
	f.repo.Commit("main", "Update by hand", gittest.Files{"search.yaml": deployment("search", "1.1.0")})
	if receipt := f.must(update.Check, change); receipt.Commit != f.repo.Head("main") || f.branchOf("search") != "" {
		t.Errorf("a request that is no longer needed gives %+v", receipt)
	}
}

func checkSharedRequest(t *testing.T, f forgeFixture) {
	f.repo.Commit("main", "Add two workloads", gittest.Files{
		"pair/kustomization.yaml": "resources: [shelf.yaml, pay.yaml]\nimages:\n- {name: " + repository + ", newTag: 1.0.0}\n",
		"pair/shelf.yaml":         deployment("shelf", "0.1.0"), "pair/pay.yaml": deployment("pay", "0.1.0"),
	})
	settings := []string{"git-url=" + f.repo.URL, "git-path=pair", "write-back=pull-request"}
	shelf, pay := f.change(f.workload("shelf", settings...), "1.1.0"), f.change(f.workload("pay", settings...), "1.1.0")
	f.must(update.Deliver, shelf)

	pay.Update.Status.Phase = v1alpha1.PhaseRejected
	_, err := f.Check(t.Context(), *shelf)

	if expectError(t, err, "deployment/shop/pay", "has no update to that image"); f.branchOf("shelf") != "" {
		t.Error("a request stays open that would give pay the image that it has rejected")
	}
}

func TestARequestWithoutAMarkerIsTheUpdatesOnlyIfItsRecordNamesIt(t *testing.T) {
	const url = "https://git.test/shop/pull/7"
	f := newFixture(t, nil)
	j := &job{ChangeSet: *f.change(f.workload("web", "git-url=https://git.test/shop.git"), "1.1.0")}
	j.Update.WriteBack.URL = url
	for request, want := range map[*forge.PullRequest]bool{
		{URL: url, Body: "Rewritten."}:                                   true,
		{URL: "https://git.test/other/pull/7", Body: "Someone else's."}:  false,
		{URL: url, Body: "Taken over.\n" + proposedMarker + "other -->"}: false,
	} {
		if got := j.owns(*request); got != want {
			t.Errorf("%+v: got %t", request, got)
		}
	}
}
