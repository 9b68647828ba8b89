package ui

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/observe"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// mostPods bounds the tiles of a DaemonSet on a large cluster.
const mostPods = 500

type workloadPage struct {
	Revision   string             `json:"revision"`
	Workload   workloadRef        `json:"workload"`
	Problem    string             `json:"problem,omitempty"`
	Warnings   []string           `json:"warnings"`
	Gates      []string           `json:"gates"`
	Containers []trackedContainer `json:"containers"`
	Ready      int                `json:"ready"`
	Wanted     int32              `json:"wanted"`
	PodCount   int                `json:"podCount"`
	Pods       []pod              `json:"pods"`
	// Updates has the newest first.
	Updates  []update  `json:"updates"`
	Commands []command `json:"commands"`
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

// named returns the workload that the request's path names.
func (p *Page) named(r *http.Request) (plan.Situation, error) {
	namespace, kind, name := r.PathValue("namespace"), r.PathValue("kind"), r.PathValue("name")
	for _, known := range observe.UpdatableKinds() {
		if strings.EqualFold(kind, string(known)) {
			if s, ok := p.situation(kubernetes.Key{Kind: known, Namespace: namespace, Name: name}); ok {
				return s, nil
			}
		}
	}
	return plan.Situation{}, refuse(http.StatusNotFound, "no %s %q in namespace %q is tracked here", kind, name, namespace)
}

func (p *Page) workload(r *http.Request) (workloadPage, error) {
	revision := p.board.revision()
	s, err := p.named(r)
	if err != nil {
		return workloadPage{}, err
	}
	page := workloadPage{
		Revision: revision, Workload: refOf(s.Key), Warnings: each(s.Settings.Warnings, line), Gates: each(s.Settings.Gates.List(), line),
		Containers: each(s.Tracked(), func(c plan.Tracked) trackedContainer {
			return trackedContainer{c.Name, c.Image.String(), line(c.Rule.String())}
		}),
		Wanted: s.State.Replicas, PodCount: len(s.Pods), Commands: commands(s),
		Updates: each(s.History, func(u *v1alpha1.ImageUpdate) update { return describe(s, u, p.viewer(r)) }),
	}
	slices.Reverse(page.Updates)
	if s.Invalid != nil {
		page.Problem = line(s.Invalid.Error())
	}
	page.Pods, page.Ready = pods(s)
	return page, nil
}

// pods returns the oldest first, and how many of all are ready. Where some must be left out, ready ones are.
func pods(s plan.Situation) (shown []pod, ready int) {
	all := slices.SortedFunc(slices.Values(s.Pods), func(a, b rollout.Pod) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	})
	surplus := len(all) - mostPods
	all = slices.DeleteFunc(all, func(p rollout.Pod) bool {
		if p.Ready() {
			ready++
		}
		return p.Ready() && ready <= surplus
	})
	return each(all[:min(len(all), mostPods)], func(p rollout.Pod) pod { return describePod(&p, s.Containers) }), ready
}

func describePod(p *rollout.Pod, tracked []kubernetes.Container) pod {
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
			d.Trouble = line(c.Trouble.Reason)
		}
		if slices.ContainsFunc(tracked, func(t kubernetes.Container) bool { return t.Name == c.Name }) {
			ref, _ := image.Parse(c.Image)
			d.Containers = append(d.Containers, podContainer{c.Name, ref.EffectiveTag(), image.DigestOfImageID(c.ImageID)})
		}
	}
	return d
}

// commands need no quotes: the API server allows nothing in a name that a shell would read.
func commands(s plan.Situation) []command {
	target := fmt.Sprintf("%s/%s -n %s", strings.ToLower(string(s.Key.Kind)), s.Key.Name, s.Key.Namespace)
	all := []command{{"See what Skeg would choose, and why", "skeg explain " + target}}
	for _, u := range slices.Backward(s.History) {
		for _, wish := range offered(s, u, viewer{mayAct: true}) {
			switch named := fmt.Sprintf("imageupdate/%s -n %s", u.Name, u.Namespace); wish {
			case approve:
				all = append(all, command{"Approve " + line(u.Status.Summary.To) + " in your own name", "skeg approve " + named})
			case reject:
				all = append(all, command{"Reject " + line(u.Status.Summary.To), "skeg reject " + named})
			case rollBack:
				all = append(all, command{"Return to the last good image", "skeg rollback " + target})
			case retry:
				all = append(all, command{"Let a blocked image be tried again", "skeg retry " + target})
			}
		}
	}
	return append(all,
		command{"Ask the registry now", "skeg check " + target},
		command{"List the updates", "skeg history " + target})
}
