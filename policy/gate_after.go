package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// ReasonAwaitingUpstream holds an image that is not yet stable in every workload that the after setting names.
const ReasonAwaitingUpstream = "AwaitingUpstream"

const keyAfter key = "after"

const (
	maxUpstreams = 10
	// maxDNSLabelLength is the length limit of a namespace's name.
	maxDNSLabelLength = 63
)

// Upstream names a workload in which an image must be stable first.
type Upstream struct {
	// Cluster is empty for the follower's own cluster. Namespace is empty if it has the same name as the follower's.
	Cluster, Namespace string
	// Kind is spelled as in "Deployment".
	Kind, Name string
}

// String spells the upstream as in the setting.
func (u Upstream) String() string {
	text := strings.ToLower(u.Kind) + "/" + u.Name
	if u.Namespace != "" {
		text = u.Namespace + "/" + text
	}
	if u.Cluster != "" {
		text = u.Cluster + ":" + text
	}
	return text
}

type afterGate struct{ upstreams []Upstream }

func afterKind() gateKind {
	return gateKind{keys: []key{keyAfter}, read: func(r *reader) (gate, bool) {
		var upstreams []Upstream
		for _, e := range r.findBoth(keyAfter) {
			for _, u := range parseEntry(r, e, nil, parseUpstreams) {
				isSelf := u == r.self || u == Upstream{Kind: r.self.Kind, Name: r.self.Name}
				if !slices.Contains(upstreams, u) && (!e.fromNamespace || !isSelf) {
					upstreams = append(upstreams, u)
				}
			}
		}
		return afterGate{upstreams}, len(upstreams) > 0
	}}
}

// After returns the workloads in which an image must be stable first. Callers must not change the slice.
func (g Gates) After() []Upstream { return findGate[afterGate](g).upstreams }

// hold always returns false, because this package cannot see other workloads. Callers check those that After returns.
func (afterGate) hold(Candidate, time.Time) (Hold, bool) { return Hold{}, false }

func (afterGate) bindsToDigest() {}

func (a afterGate) String() string {
	names := make([]string, len(a.upstreams))
	for i, upstream := range a.upstreams {
		names[i] = upstream.String()
	}
	return fmt.Sprint(keyAfter, " ", strings.Join(names, ", "))
}

var errUpstream = errors.New("want [CLUSTER:][NAMESPACE/]KIND/NAME, such as deployment/api or staging:shop/deployment/web, or several with commas")

func parseUpstreams(text string) ([]Upstream, error) {
	items, _ := parseList(text)
	var upstreams []Upstream
	for _, item := range items {
		upstream, err := parseUpstream(strings.ToLower(item))
		if err != nil {
			return nil, err
		}
		if !slices.Contains(upstreams, upstream) {
			upstreams = append(upstreams, upstream)
		}
	}
	switch {
	case len(upstreams) == 0:
		return nil, errUpstream
	case len(upstreams) > maxUpstreams:
		return nil, fmt.Errorf("want at most %d workloads", maxUpstreams)
	}
	return upstreams, nil
}

func parseUpstream(text string) (Upstream, error) {
	var u Upstream
	cluster, path, hasCluster := strings.Cut(text, ":")
	if u.Cluster = trimInvisible(cluster); !hasCluster {
		u.Cluster, path = "", text
	}
	parts := strings.Split(path, "/")
	hasNamespace := len(parts) == 3
	if hasNamespace {
		u.Namespace, parts = trimInvisible(parts[0]), parts[1:]
	}
	if len(parts) != 2 || hasCluster && !isDNSLabel(u.Cluster) || hasNamespace && !isDNSLabel(u.Namespace) {
		return Upstream{}, errUpstream
	}
	kind := trimInvisible(parts[0])
	if u.Kind = workloadKind(kind); u.Kind == "" {
		return Upstream{}, fmt.Errorf("%s is not deployment, statefulset or daemonset; %w", quote(kind), errUpstream)
	}
	if u.Name = trimInvisible(parts[1]); len(u.Name) > maxNameLength || !objectName.MatchString(u.Name) {
		return Upstream{}, errUpstream
	}
	return u, nil
}

func isDNSLabel(text string) bool {
	return len(text) <= maxDNSLabelLength && !strings.Contains(text, ".") && objectName.MatchString(text)
}

// workloadKind reads a kind as kubectl prints or takes it. It is empty for any other.
func workloadKind(text string) string {
	switch name, _, _ := strings.Cut(text, "."); name {
	case "deployment", "deployments", "deploy":
		return "Deployment"
	case "statefulset", "statefulsets", "sts":
		return "StatefulSet"
	case "daemonset", "daemonsets", "ds":
		return "DaemonSet"
	}
	return ""
}
