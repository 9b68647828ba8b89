package simulation

import (
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

// repository is the workload's source, with the forge that hosts it and the tool that syncs it. All outlive the daemon.
type repository struct {
	commits  []commit
	requests []*pullRequest
	// The tool has applied the commit synced. It has read the commit reading, and applies that at syncAt.
	synced, reading int
	syncAt          time.Time
	gitDownUntil    time.Time
	suspendedUntil  time.Time
	// methodChangedAt is when someone switched from pull requests to commits.
	methodChangedAt time.Time
}

type commit struct {
	images [maxContainers]image.Reference
	// record is empty for a person's commit.
	record string
}

type pullRequest struct {
	number int
	branch string
	// record is empty once Skeg has withdrawn the request.
	record string
	// before has what the branch held when the request was last pushed. It conflicts if that has changed.
	before, images map[string]image.Reference
	closed         bool
	commit         string
}

func (w *world) head() [maxContainers]image.Reference { return w.commits[len(w.commits)-1].images }

func (w *world) headID() string { return fmt.Sprint("c", len(w.commits)-1) }

func (w *world) commit(images map[string]image.Reference, record string) string {
	if record != "" && w.recordsDeletedAt.IsZero() && slices.ContainsFunc(w.commits, func(c commit) bool { return c.record == record }) {
		w.violate("property 16: %s was committed twice", record)
	}
	next := commit{images: w.head(), record: record}
	for _, c := range w.containers {
		if ref, ok := images[c.name]; ok {
			next.images[c.index] = ref
			w.logf("COMMIT c%d %s:%s %s %s", len(w.commits), c.name, ref.Tag, ref.Digest.Short(), record)
		}
	}
	w.seen["commit on top of an unsynced one"] = w.seen["commit on top of an unsynced one"] || w.synced < len(w.commits)-1
	w.commits = append(w.commits, next)
	w.touch()
	return w.headID()
}

// syncRepository plays the GitOps tool. It applies a commit up to 20 seconds after it has read it, and skips those in between.
func (w *world) syncRepository() {
	now := time.Now()
	switch {
	case w.writeBack == "", now.Before(w.suspendedUntil):
	case w.reading == w.synced:
		w.reading, w.syncAt = len(w.commits)-1, now.Add(time.Duration(w.version%20)*time.Second)
	case !now.Before(w.syncAt):
		patch := kubernetes.Patch{Images: map[string]image.Reference{}}
		for _, c := range w.containers {
			if ref := w.commits[w.reading].images[c.index]; ref != w.template.images[c.index] {
				patch.Images[c.name] = ref
			}
		}
		if slices.ContainsFunc(w.commits[w.synced+1:w.reading+1], func(c commit) bool { return c.record == "" }) {
			w.editedAt = now
		}
		w.synced = w.reading
		w.applyPatch(patch, "argocd-controller")
	}
}

// review merges the open pull requests. While people intervene, it sometimes closes one.
func (w *world) review() {
	if w.hurryRollback() {
		return
	}
	for _, request := range w.requests {
		conflicts := slices.ContainsFunc(w.containers, func(c *container) bool {
			before, changed := request.before[c.name]
			return changed && before != w.head()[c.index]
		})
		switch {
		case request.closed, conflicts, w.faulty && w.rng.IntN(3) == 0:
		case w.faulty && w.peopleIntervene && w.rng.IntN(4) == 0:
			w.logf("someone closes #%d", request.number)
			request.closed, w.seen["closed request"] = true, true
			w.excuseDeclined(request)
		default:
			w.logf("someone merges #%d", request.number)
			request.closed, request.commit, w.seen["merged request"] = true, w.commit(request.images, request.record), true
		}
	}
}

// hurryRollback sometimes switches to direct commits while a rollback waits for its merge, and reports whether it has.
func (w *world) hurryRollback() bool {
	if w.writeBack != policy.WriteBackPullRequest || !w.peopleIntervene || !w.chance(30, "hurry") {
		return false
	}
	if !slices.ContainsFunc(w.fold().Updates, func(u *update.Update) bool { return u.IsRollback() && u.AwaitsMerge() }) {
		return false
	}
	w.logf("someone sets write-back to git")
	w.writeBack, w.methodChangedAt, w.seen["change of the write-back method"] = policy.WriteBackGit, time.Now(), true
	w.specChanged()
	return true
}

// excuseDeclined notes that neither the request's images nor, after a rollback, their predecessors have to run.
func (w *world) excuseDeclined(request *pullRequest) {
	for _, u := range w.fold().Updates {
		for _, c := range u.Changes {
			if ref, ok := request.images[c.Name]; ok && ref.String() == c.To.Image {
				w.builds[targetOf(c)].mayBeBlocked = true
			}
		}
	}
}

// unsynced names what should have come to rest in the repository, and has not.
func (w *world) unsynced() string {
	// Once the method has changed, Skeg gives up on a withdrawal that keeps failing.
	mayHaveGivenUp := !w.methodChangedAt.IsZero() && w.gitDownUntil.After(w.methodChangedAt)
	for _, request := range w.requests {
		// Only its record leads to a request that no later update takes over.
		if !request.closed && w.recordsDeletedAt.IsZero() && !mayHaveGivenUp {
			return fmt.Sprintf("property 16: pull request %d is still open, with a conflict", request.number)
		}
	}
	if w.writeBack != "" && w.head() != w.template.images {
		return "property 16: the template differs from the branch"
	}
	return ""
}

// rollbackIsUpToPeople reports whether a person has closed the pull request of this update's rollback, or has reverted its commit.
func (w *world) rollbackIsUpToPeople(bad *update.Update) bool {
	return slices.ContainsFunc(w.fold().Updates, func(u *update.Update) bool {
		return u.Spec.RollbackOf == bad.Name && (u.Status.Reason == "PullRequestClosed" || u.Status.Override != nil && !u.Delivered())
	})
}
