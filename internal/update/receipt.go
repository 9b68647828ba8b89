package update

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
)

// WriteBack is what a record stores about its way to Git or to a Helm release. It is zero for a patch. Those who may vote
// may edit it, so it never says which repository or Secret to use.
type WriteBack struct {
	// Method is stored before the first call to the deliverer, and the rest once that has succeeded.
	Method policy.WriteBackMethod `json:"method,omitempty"`
	// Commit is set once the branch has the change.
	Commit      string `json:"commit,omitempty"`
	PullRequest int    `json:"pullRequest,omitempty"`
	// Closed is true if the pull request was not merged, and is no longer this update's although its images have reached the template.
	Closed bool `json:"closed,omitempty"`
	// Revision is that of the Helm release.
	Revision int `json:"revision,omitempty"`
	// URL leads to the pull request or the commit, if the server has a page for it.
	URL string `json:"url,omitempty"`
	// At is when Skeg learned of the commit or, until there is one, when it opened the pull request.
	At time.Time `json:"at,omitzero"`
}

func readWriteBack(record *v1alpha1.ImageUpdate) WriteBack {
	w := decodeAnnotation[WriteBack](record, writeBackAnnotation)
	isWebPage := strings.HasPrefix(w.URL, "https://") || strings.HasPrefix(w.URL, "http://")
	if !isWebPage || strings.ContainsFunc(w.URL, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`<>"|\`, r) }) {
		w.URL = ""
	}
	return w
}

// String names the pull request, the commit or the revision. It is empty if there is none yet.
func (w WriteBack) String() string {
	switch {
	case w.PullRequest != 0:
		return fmt.Sprintf("pull request #%d", w.PullRequest)
	case w.Commit != "":
		return "commit " + w.shortCommit()
	case w.Revision != 0:
		return fmt.Sprintf("Helm revision %d", w.Revision)
	}
	return ""
}

func (w WriteBack) shortCommit() string { return CleanMessage(w.Commit[:min(len(w.Commit), 7)]) }

// Receipt is a deliverer's answer.
type Receipt struct {
	WriteBack
	// Generation is the workload's generation with the change in it, if the deliverer has written the workload.
	Generation int64
	// Head is the commit of the branch that the answer rests on. A later check need not fetch that one again.
	Head string
	// Instead has, by container, the image that the branch holds in place of the one that was committed.
	Instead map[string]image.Reference
	// DeclinedBy names whoever closed the pull request without merging it.
	DeclinedBy string
	// Replaced is true if the pull request now proposes another update, or if a delivered update turns out to have none.
	Replaced bool
	// SharedWith has the other containers that the open pull request would move.
	SharedWith []SharedValue
}

// SharedValue is a value in a workload's source that another container gets its image from too.
type SharedValue struct {
	// Value names it as write-back-key would, and To is the image that it is due to hold.
	Value     string
	To        image.Reference
	Workload  Key
	Container string
}

// IsProposed reports whether a pull request for the update is open, or is being opened.
func (u *Update) IsProposed() bool {
	return u.Stage == Gated && u.WriteBack.Method == policy.WriteBackPullRequest
}

// AwaitsMerge reports whether the update waits for its open pull request.
func (u *Update) AwaitsMerge() bool { return u.IsProposed() && u.WriteBack.PullRequest != 0 }

// OutranPullRequest reports whether the update has reached the template while its pull request may still be open.
// Usually the sync was quicker than Skeg's check, but a person may have set the image by hand.
// The request's number is unknown if the daemon stopped just after it had opened the request.
func (u *Update) OutranPullRequest() bool {
	return u.Delivered() && u.WriteBack.Method == policy.WriteBackPullRequest && u.WriteBack.Commit == "" && !u.WriteBack.Closed
}

// AwaitsSync reports whether the update has been committed, and has yet to reach the template.
func (u *Update) AwaitsSync() bool { return u.Stage == Delivering && u.WriteBack.Commit != "" }

// mayBeCancelled reports whether the update is on its way, and is not known to be past stopping.
func (u *Update) mayBeCancelled() bool {
	return u.IsProposed() || u.Stage == Delivering && !u.AwaitsSync()
}

// storeReceipts brings the records up to date with the deliverer's answers. It may see the same answer many times.
func (d *decision) storeReceipts() {
	for _, u := range d.Updates {
		delivery := d.deliveryOf(u)
		receipt := delivery.Receipt
		if ended := receipt.DeclinedBy != "" || receipt.Replaced || d.isCancelled(u, delivery); ended && u.OutranPullRequest() {
			closed := u.WriteBack
			closed.Closed = true
			d.edit(u, func(record *v1alpha1.ImageUpdate) { encodeAnnotation(record, writeBackAnnotation, closed) })
			continue
		}
		if receipt.String() == "" || u.WriteBack.Method == "" || u.WriteBack.Closed {
			continue
		}
		d.edit(u, func(record *v1alpha1.ImageUpdate) {
			next := receipt.WriteBack
			next.Method, next.At = u.WriteBack.Method, u.WriteBack.At
			if isNewCommit := next.Commit != "" && u.WriteBack.Commit == ""; isNewCommit || next.At.IsZero() {
				next.At = d.now.UTC().Truncate(time.Second)
			}
			next.Commit, next.URL = cmp.Or(u.WriteBack.Commit, next.Commit), cmp.Or(next.URL, u.WriteBack.URL)
			encodeAnnotation(record, writeBackAnnotation, next)
		})
		switch u = d.Update(u.Name); {
		case !u.IsProposed():
		case receipt.Commit != "":
			d.beginMerged(u)
		case receipt.DeclinedBy != "":
			d.end(u, v1alpha1.PhaseRejected, reasonPullRequestClosed, fmt.Sprintf("%s closed %s", receipt.DeclinedBy, u.WriteBack))
		case receipt.Replaced:
			d.end(u, v1alpha1.PhaseSuperseded, ReasonNewerImage, u.WriteBack.String()+" now proposes another image")
		}
	}
}
