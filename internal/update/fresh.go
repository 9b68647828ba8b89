package update

import (
	"cmp"
	"slices"
	"time"
)

const (
	// FreshFor is how long after the registry has answered a rollout may still start, or a pod be evicted.
	FreshFor = 5 * time.Second
	// otherContainersTimeout is how long an update waits for the results of the other containers, so that all go in one write.
	otherContainersTimeout = FreshFor / 2
	// registryTimeout is how long a container's registry may fail before the other containers go on without it.
	registryTimeout = 30 * time.Second
)

// registryProblem says why the container's registry cannot be relied on now. It is empty if it can.
func (d *decision) registryProblem(container string) string {
	switch scan := d.facts.Scans[container]; {
	case scan.Err != nil:
		return scan.Err.Error()
	case !scan.WaitingSince.IsZero() && d.now.Sub(scan.WaitingSince) >= registryTimeout:
		return "the registry has not answered for " + registryTimeout.String()
	}
	return ""
}

func (d *decision) hasRegistryProblem(u *Update) bool {
	return u.AnyChange(func(c *Change) bool { return d.registryProblem(c.Name) != "" })
}

// lacksResult reports whether the registry is being asked about the container, and there is no result to act on.
func (d *decision) lacksResult(container string) bool {
	_, asked := d.facts.Scans[container]
	return asked && d.results[container] == nil
}

// waitForResult reports whether the decision should wait for the container's scan result.
// It waits for at most registryTimeout, and requeues the workload for that time.
func (d *decision) waitForResult(container string) bool {
	if !d.lacksResult(container) {
		return false
	}
	// If no request has started, this plan has changed the query, and the next decision starts one.
	limit := cmp.Or(d.facts.Scans[container].WaitingSince, d.now).Add(registryTimeout)
	if d.now.Before(limit) {
		d.requeueBy(limit)
	}
	return d.now.Before(limit)
}

// waitForOtherContainers has the containers without a candidate scanned again, and waits a moment for that. Images that are
// released together should be written together, and their repositories are polled at different instants.
func (d *decision) waitForOtherContainers(u *Update) bool {
	var newest time.Time
	for _, c := range u.Changes {
		if since := d.facts.Scans[c.Name].Since; since.After(newest) {
			newest = since
		}
	}
	waits := false
	for _, img := range d.Tracked() {
		scan, asked := d.facts.Scans[img.Name]
		if !asked || scan.Err != nil || u.Change(img.Name) != nil || !d.inScope(img) {
			continue
		}
		started := scan.InFlightSince
		if d.Settings.Poll && scan.Since.Before(newest) {
			d.needScan(img.Name, newest)
			started = cmp.Or(started, d.now)
		}
		if limit := started.Add(otherContainersTimeout); d.now.Before(limit) {
			waits = true
			d.requeueBy(limit)
		}
	}
	return waits
}

// ensureFresh reports whether the registry has just confirmed these changes. If it has not, the plan asks for new scans.
func (d *decision) ensureFresh(changes []*Change) bool {
	isStale := func(c *Change) bool { return !d.hasFreshResult(c, changes) }
	isBusy := func(c *Change) bool {
		scan := d.facts.Scans[c.Name]
		return !scan.InFlightSince.IsZero() || d.now.Before(scan.RetryAt)
	}
	// If slow registries were asked one after another, one result would expire before the next arrived. So ask them all at once.
	renewAll := slices.ContainsFunc(changes, isStale) && !slices.ContainsFunc(changes, isBusy)
	fresh := true
	for _, c := range changes {
		fresh = fresh && d.results[c.Name] != nil && !isStale(c)
		renewThis := isStale(c) && d.facts.Scans[c.Name].InFlightSince.IsZero()
		if renewAll || renewThis {
			// The second of slack lets workloads that roll together share one request.
			d.needScan(c.Name, d.now.Add(-time.Second))
		}
	}
	return fresh
}

// hasFreshResult is true if the change's result has just arrived, or was asked for no earlier than a slower one that has.
func (d *decision) hasFreshResult(c *Change, changes []*Change) bool {
	scan := d.facts.Scans[c.Name]
	return scan.Result != nil && slices.ContainsFunc(changes, func(other *Change) bool {
		slower := d.facts.Scans[other.Name]
		return slower.Result != nil && d.now.Before(slower.FreshUntil) && !scan.Since.Before(slower.Since)
	})
}

func (d *decision) needScan(container string, since time.Time) {
	if d.plan.Needs.Scans == nil {
		d.plan.Needs.Scans = map[string]time.Time{}
	}
	if since.After(d.plan.Needs.Scans[container]) {
		d.plan.Needs.Scans[container] = since
	}
}
