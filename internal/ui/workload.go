package ui

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// maxPods limits the tiles of a DaemonSet on a large cluster.
const maxPods = 500

type workloadPage struct {
	Revision   string             `json:"revision"`
	Workload   workloadRef        `json:"workload"`
	Problem    string             `json:"problem,omitempty"`
	Warnings   []string           `json:"warnings"`
	Gates      []string           `json:"gates"`
	Containers []trackedContainer `json:"containers"`
	// Images has the same rows as the overview's table.
	Images   []*imageRow `json:"images"`
	Ready    int         `json:"ready"`
	Wanted   int32       `json:"wanted"`
	PodCount int         `json:"podCount"`
	Pods     []pod       `json:"pods"`
	// Chain is empty unless after settings link the workload with others.
	Chain []chainStep `json:"chain"`
	// Updates has the newest first.
	Updates  []updateView `json:"updates"`
	Commands []command    `json:"commands"`
	// Freezes has the namespace's freeze, if it is in force.
	Freezes []freezeView `json:"freezes"`
	// Blocks has the newest first.
	Blocks   []blockView      `json:"blocks"`
	Versions []earlierVersion `json:"versions"`
	Crash    *crash           `json:"crash,omitempty"`
	// ReadOnly says why the viewer may take no action here.
	ReadOnly string `json:"readOnly,omitempty"`
}

type trackedContainer struct {
	Name   string `json:"name"`
	Image  string `json:"image"`
	Policy string `json:"policy"`
}

type pod struct {
	Name        string         `json:"name"`
	Node        string         `json:"node,omitempty"`
	Ready       bool           `json:"ready"`
	Terminating bool           `json:"terminating,omitempty"`
	Trouble     string         `json:"trouble,omitempty"`
	Restarts    int32          `json:"restarts"`
	Containers  []podContainer `json:"containers"`
}

type podContainer struct {
	Name   string       `json:"name"`
	Tag    string       `json:"tag"`
	Digest image.Digest `json:"digest,omitempty"`
}

type command struct {
	Purpose string `json:"purpose"`
	Command string `json:"command"`
}

// requestedWorkload returns the workload that the request's path names.
func (p *Page) requestedWorkload(r *http.Request) (*client.Workload, error) {
	namespace, kind, name := r.PathValue("namespace"), r.PathValue("kind"), r.PathValue("name")
	for _, known := range client.UpdatableKinds() {
		if strings.EqualFold(kind, string(known)) {
			if w, ok := p.getWorkload(kubernetes.Key{Kind: known, Namespace: namespace, Name: name}); ok {
				return w, nil
			}
		}
	}
	if watched := p.scope().Namespaces; len(watched) > 0 && !slices.Contains(watched, namespace) {
		return nil, httpErrorf(http.StatusNotFound, "nothing in namespace %q is tracked here; this page watches only %s",
			namespace, strings.Join(watched, ", "))
	}
	return nil, httpErrorf(http.StatusNotFound, "no %s %q in namespace %q is tracked here", kind, name, namespace)
}

func (p *Page) workload(r *http.Request) (workloadPage, error) {
	revision := p.cache.revision()
	w, err := p.requestedWorkload(r)
	if err != nil {
		return workloadPage{}, err
	}
	v, rows := p.viewer(r), rowsOf(w)
	page := workloadPage{
		Revision: revision, Workload: refOf(w.Key),
		Warnings: mapSlice(w.Settings.Warnings, update.CleanMessage), Gates: mapSlice(w.Settings.Gates.List(), update.CleanMessage),
		Containers: mapSlice(w.Tracked(), func(img *update.ImageState) trackedContainer {
			return trackedContainer{img.Name, img.Spec.String(), update.CleanMessage(img.Rule.String())}
		}),
		Images: rows, Wanted: w.Rollout.Replicas, PodCount: len(w.Pods), Commands: commands(w),
		Updates: mapSlice(w.Updates, func(u *update.Update) updateView { return describeUpdate(w, u, v) }),
		Freezes: freezesOf(rows, w.Now), Blocks: describeBlocks(w, v), Versions: earlierVersions(w, v),
		Crash: crashOf(w), ReadOnly: v.readOnly(w.Key.Namespace),
	}
	slices.Reverse(page.Updates)
	if w.Invalid != nil {
		page.Problem = update.CleanMessage(w.Invalid.Error())
	}
	page.Chain = p.chain(r.Context(), w)
	page.Pods, page.Ready = describePods(w)
	return page, nil
}

// describePods returns the pods, oldest first, and how many are ready. If there are too many, it leaves out ready ones first.
func describePods(w *client.Workload) (shown []pod, ready int) {
	all := slices.SortedFunc(slices.Values(w.Pods), func(a, b rollout.Pod) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	})
	surplus := len(all) - maxPods
	all = slices.DeleteFunc(all, func(p rollout.Pod) bool {
		if p.Ready() {
			ready++
		}
		return p.Ready() && ready <= surplus
	})
	return mapSlice(all[:min(len(all), maxPods)], func(p rollout.Pod) pod { return describePod(&p, w) }), ready
}

func describePod(p *rollout.Pod, w *client.Workload) pod {
	d := pod{Name: p.Name, Ready: p.Ready(), Terminating: p.Terminating, Containers: []podContainer{}}
	if p.Node != nil {
		d.Node = p.Node.Name
	}
	if p.Unschedulable != "" {
		d.Trouble = "Unschedulable"
	} else if p.Failed {
		d.Trouble = "Failed"
	}
	for _, c := range p.Containers {
		if d.Restarts += c.Restarts; c.Trouble != nil && d.Trouble == "" {
			d.Trouble = update.CleanMessage(c.Trouble.Reason)
		}
		if w.Image(c.Name) != nil {
			ref, _ := image.Parse(c.Image)
			d.Containers = append(d.Containers, podContainer{c.Name, ref.EffectiveTag(), image.DigestOfImageID(c.ImageID)})
		}
	}
	return d
}

// commands returns commands to copy. They need no quoting, since the API server allows no shell syntax in a name.
func commands(w *client.Workload) []command {
	target := fmt.Sprintf("%s/%s -n %s", strings.ToLower(string(w.Key.Kind)), w.Key.Name, w.Key.Namespace)
	all := []command{{"See what Skeg would choose, and why", "skeg explain " + target}}
	if !w.HasPolicy() {
		return all
	}
	for _, u := range slices.Backward(w.Updates) {
		if record := fmt.Sprintf("imageupdate/%s -n %s", u.Name, u.Namespace); checkAction(w, u, "", actionApprove) == nil {
			all = append(all,
				command{"Reject " + update.CleanMessage(u.Status.Summary.To), "skeg reject " + record},
				command{"Approve " + update.CleanMessage(u.Status.Summary.To) + " in your own name", "skeg approve " + record})
		}
	}
	if slices.ContainsFunc(w.All, func(u *update.Update) bool { return u.HasRecentBlock() && checkUnblock(w, u) == nil }) {
		all = append(all, command{"Let a blocked image be tried again", "skeg retry " + target})
	}
	if u, err := w.RollbackTarget(func(*update.Change) bool { return true }); err == nil {
		all = append(all, command{"Return from " + update.CleanMessage(u.Status.Summary.To) + " to the last good image", "skeg rollback " + target})
	}
	if slices.ContainsFunc(w.Tracked(), func(img *update.ImageState) bool { return len(img.EarlierImages()) > 0 }) {
		all = append(all, command{"Go back to any earlier version that the registry has", "skeg rollback " + target + " --to TAG"})
	}
	return append(all,
		command{"Ask the registry now", "skeg check " + target},
		command{"List the updates", "skeg history " + target})
}
