package ui

import (
	"net/http"
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/survey"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/registry"
	"skeg.dev/skeg/trigger/webhook"
)

// mostListed bounds each kind of need, and the rollouts. The counts go on.
const mostListed = 50

type overview struct {
	Revision string `json:"revision"`
	// Source is leader, standby or local.
	Source   string   `json:"source"`
	Counts   counts   `json:"counts"`
	NeedsYou []item   `json:"needsYou"`
	Rolling  []update `json:"rolling"`
	// Registries and Webhooks are null where this process cannot know them.
	Registries []registryHealth `json:"registries"`
	Webhooks   []lastWebhook    `json:"webhooks"`
}

type counts struct {
	Workloads   int `json:"workloads"`
	Images      int `json:"images"`
	Failures    int `json:"failures"`
	BadSettings int `json:"badSettings"`
	Approvals   int `json:"approvals"`
	Rolling     int `json:"rolling"`
	// States counts the rows of the table.
	States map[survey.State]int `json:"states"`
}

// item is an update that needs someone, or a workload's problem with its settings.
type item struct {
	Need     need        `json:"need"`
	Workload workloadRef `json:"workload"`
	Problem  string      `json:"problem,omitempty"`
	Update   *update     `json:"update,omitempty"`
}

type registryHealth struct {
	Host        string    `json:"host"`
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	Error       string    `json:"error,omitempty"`
	WaitUntil   time.Time `json:"waitUntil,omitzero"`
}

type lastWebhook struct {
	Sender  string    `json:"sender"`
	At      time.Time `json:"at"`
	Outcome string    `json:"outcome"`
}

func (p *Page) overview(r *http.Request) (overview, error) {
	view := p.board.current()
	o := overview{Revision: view.revision, NeedsYou: []item{}, Rolling: []update{}, Counts: counts{States: map[survey.State]int{}}}
	// A workload is looked into once, at the first of its rows that has news.
	looked := map[kubernetes.Key]bool{}
	for _, row := range view.rows {
		key, news := keyOf(row), row.Record != "" && row.State != survey.Current || row.State == survey.Invalid
		if o.Counts.States[row.State]++; row.Image != "" {
			o.Counts.Images++
		}
		if news && !looked[key] {
			looked[key] = true
			if s, ok := p.situation(key); ok {
				o.add(s, p.viewer(r))
			}
		}
	}
	o.Counts.Workloads = view.workloads
	order := []need{needFailure, needSettings, needApproval}
	slices.SortStableFunc(o.NeedsYou, func(a, b item) int { return slices.Index(order, a.Need) - slices.Index(order, b.Need) })
	p.addSources(&o)
	return o, nil
}

func (o *overview) add(s plan.Situation, v viewer) {
	if s.Invalid != nil && o.Counts.add(needSettings) <= mostListed {
		o.NeedsYou = append(o.NeedsYou, item{Need: needSettings, Workload: refOf(s.Key), Problem: line(s.Invalid.Error())})
	}
	for _, u := range slices.Backward(s.History) {
		if n := needOf(s, u); n != "" && o.Counts.add(n) <= mostListed {
			o.NeedsYou = append(o.NeedsYou, item{Need: n, Workload: refOf(s.Key), Update: new(describe(s, u, v))})
		}
		if u.Status.Phase == v1alpha1.PhaseRolling {
			if o.Counts.Rolling++; o.Counts.Rolling <= mostListed {
				o.Rolling = append(o.Rolling, describe(s, u, v))
			}
		}
	}
}

// add counts a need, and returns how many of its kind there are now.
func (c *counts) add(n need) int {
	count := &c.Approvals
	switch n {
	case needFailure:
		count = &c.Failures
	case needSettings:
		count = &c.BadSettings
	}
	*count++
	return *count
}

func (p *Page) addSources(o *overview) {
	o.Source = "local"
	daemon := p.options.Daemon
	if daemon == nil {
		return
	}
	o.Source = "standby"
	o.Webhooks = each(daemon.Webhooks(), func(a webhook.SenderActivity) lastWebhook { return lastWebhook{a.Sender, a.At.UTC(), a.Outcome} })
	if daemon.Leading() {
		o.Source = "leader"
		o.Registries = each(p.options.Registry.Health(), func(h registry.HostHealth) registryHealth {
			return registryHealth{line(h.Host), h.LastSuccess.UTC(), line(h.LastError), h.WaitUntil.UTC()}
		})
	}
}
