package ui

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/registry"
	"skeg.dev/skeg/trigger/webhook"
)

// maxListed limits the items of each kind of need, and the rollouts. The counts have no limit.
const maxListed = 50

type overview struct {
	Revision string `json:"revision"`
	// Source is leader, standby or local.
	Source   string       `json:"source"`
	Scope    scope        `json:"scope"`
	Counts   counts       `json:"counts"`
	Freezes  []freezeView `json:"freezes"`
	NeedsYou []needItem   `json:"needsYou"`
	Rolling  []updateView `json:"rolling"`
	// Registries and Webhooks are null where this process cannot know them.
	Registries []registryHealth `json:"registries"`
	Webhooks   []lastWebhook    `json:"webhooks"`

	invalidNamespaces []string
}

type counts struct {
	Workloads   int `json:"workloads"`
	Images      int `json:"images"`
	Down        int `json:"down"`
	Failures    int `json:"failures"`
	BadSettings int `json:"badSettings"`
	Approvals   int `json:"approvals"`
	Rolling     int `json:"rolling"`
	// Rollbacks counts the requests for a rollback that are delayed or have been refused.
	Rollbacks int `json:"rollbacks"`
	// Blocked counts the rows that have blocked versions.
	Blocked int `json:"blocked"`
	// Warnings counts the workloads whose settings have warnings.
	Warnings int `json:"warnings"`
	// RegistryErrors counts the images whose last scan failed, whatever their state.
	RegistryErrors int `json:"registryErrors"`
	// States counts the rows of the table.
	States map[update.StatusState]int `json:"states"`
}

// needItem is an update or a request that needs a person, or a problem of a whole workload.
type needItem struct {
	Need     need        `json:"need"`
	Workload workloadRef `json:"workload"`
	Problem  string      `json:"problem,omitempty"`
	Update   *updateView `json:"update,omitempty"`
	Block    *blockView  `json:"block,omitempty"`
	Crash    *crash      `json:"crash,omitempty"`
	// OnNamespace is true if the invalid settings are those of the workload's Namespace.
	OnNamespace bool `json:"onNamespace,omitempty"`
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
	view := p.cache.current()
	o := overview{
		Revision: view.revision, NeedsYou: []needItem{}, Rolling: []updateView{},
		Scope: p.scope(), Freezes: freezesOf(view.rows, time.Now()),
		Counts: counts{Workloads: view.workloads, States: map[update.StatusState]int{}},
	}
	// A workload is read at most once, and only if one of its rows may have something to list.
	visited := map[kubernetes.Key]bool{}
	for _, row := range view.rows {
		o.Counts.addRow(row)
		hasUpdate := row.Record != "" && row.State != update.StateCurrent
		mayBeListed := hasUpdate || len(row.needs) > 0 || row.State == update.StateInvalid || isDown(&row.ImageStatus)
		if key := row.key(); mayBeListed && !visited[key] {
			visited[key] = true
			if w, ok := p.getWorkload(key); ok {
				o.addWorkload(w, p.viewer(r))
			}
		}
	}
	order := []need{needDown, needRollback, needFailure, needSettings, needApproval}
	slices.SortStableFunc(o.NeedsYou, func(a, b needItem) int { return slices.Index(order, a.Need) - slices.Index(order, b.Need) })
	p.addSources(&o, view)
	return o, nil
}

// isDown reports whether none of a workload's pods is ready, and no update is the cause.
func isDown(row *update.ImageStatus) bool { return row.State == update.StateNotReady && row.Ready == 0 }

func (o *overview) addWorkload(w *client.Workload, v viewer) {
	ref, statuses := refOf(w.Key), w.Status()
	if w.Invalid != nil {
		o.addInvalid(w, statuses[0].Why)
	}
	if i := slices.IndexFunc(statuses, func(st update.ImageStatus) bool { return isDown(&st) }); i >= 0 {
		o.addNeed(needItem{Need: needDown, Workload: ref, Problem: update.CleanMessage(statuses[i].WhyBesidesFreeze()), Crash: crashOf(w)})
	}
	for _, u := range slices.Backward(w.All) {
		if requestNeedsPerson(w, u) {
			o.addNeed(needItem{Need: needRollback, Workload: ref, Block: new(describeBlock(w, u, v))})
		}
	}
	for _, u := range slices.Backward(w.Updates) {
		if n := needOf(u); n != "" {
			o.addNeed(needItem{Need: n, Workload: ref, Update: new(describeUpdate(w, u, v))})
		}
		if u.Status.Phase == v1alpha1.PhaseRolling {
			if o.Counts.Rolling++; o.Counts.Rolling <= maxListed {
				o.Rolling = append(o.Rolling, describeUpdate(w, u, v))
			}
		}
	}
}

// addInvalid lists a mistake on a Namespace once, although it stops all the workloads there.
func (o *overview) addInvalid(w *client.Workload, why string) {
	item := needItem{Need: needSettings, Workload: refOf(w.Key), Problem: update.CleanMessage(why)}
	if item.OnNamespace = errors.Is(w.Invalid, policy.ErrNamespace); item.OnNamespace {
		if slices.Contains(o.invalidNamespaces, w.Key.Namespace) {
			return
		}
		o.invalidNamespaces, item.Problem = append(o.invalidNamespaces, w.Key.Namespace), update.CleanMessage(w.Invalid.Error())
	}
	o.addNeed(item)
}

func (o *overview) addNeed(item needItem) {
	count := &o.Counts.Approvals
	switch item.Need {
	case needDown:
		count = &o.Counts.Down
	case needFailure:
		count = &o.Counts.Failures
	case needRollback:
		count = &o.Counts.Rollbacks
	case needSettings:
		count = &o.Counts.BadSettings
	}
	if *count++; *count <= maxListed {
		o.NeedsYou = append(o.NeedsYou, item)
	}
}

func (c *counts) addRow(row *imageRow) {
	c.States[row.State]++
	if row.Image != "" {
		c.Images++
	}
	if len(row.Blocked) > 0 {
		c.Blocked++
	}
	if len(row.Warnings) > 0 {
		c.Warnings++
	}
	if row.RegistryError != "" {
		c.RegistryErrors++
	}
}

func (p *Page) addSources(o *overview, view *view) {
	o.Source = "local"
	daemon := p.options.Daemon
	if daemon == nil {
		return
	}
	o.Source = "standby"
	o.Webhooks = mapSlice(daemon.Webhooks(), func(a webhook.SenderActivity) lastWebhook {
		return lastWebhook{a.Sender, a.At.UTC(), a.Outcome}
	})
	if !daemon.Leading() {
		return
	}
	// The registry client takes a 401 or a 404 for an answer, so only the scans show that a host is of no use for an image.
	scanErrors := scanErrorsByHost(view.rows, daemon.Mirrors)
	o.Source = "leader"
	o.Registries = mapSlice(p.options.Registry.Health(), func(h registry.HostHealth) registryHealth {
		return registryHealth{update.CleanMessage(h.Host), h.LastSuccess.UTC(), update.CleanMessage(cmp.Or(h.LastError, scanErrors[h.Host])), h.WaitUntil.UTC()}
	})
}

// scanErrorsByHost returns the first error for each host that was asked, which is the mirror if there is one.
func scanErrorsByHost(rows []*imageRow, mirrors map[string]string) map[string]string {
	byHost := map[string]string{}
	for _, row := range rows {
		if row.RegistryError != "" {
			ref, _ := image.Parse(row.Image)
			host := cmp.Or(mirrors[ref.Repository.Host()], ref.Repository.Host())
			byHost[host] = cmp.Or(byHost[host], row.RegistryError)
		}
	}
	return byHost
}
