package policy

import (
	"errors"
	"maps"
	"slices"
	"strings"
)

// ErrNamespace is in the chain of Parse's error if the bad setting is on the workload's Namespace.
var ErrNamespace = errors.New("a setting of the Namespace is invalid")

type namespaceError struct{ error }

func (namespaceError) Is(target error) bool { return target == ErrNamespace }

// Namespace has the settings on a Namespace. They are defaults for its workloads, except that no workload can weaken its gates.
// A nil Namespace has none.
type Namespace struct {
	entries []entry
	freeze  Freeze
	err     error
}

// ParseNamespace reads a Namespace's annotations. Only those under skeg.dev/ count, since Keel reads none there.
func ParseNamespace(annotations map[string]string) *Namespace {
	r := &reader{}
	// Each value is checked as a workload would use it, whether or not any does yet.
	containers := []Container{{}}
	for _, written := range slices.Sorted(maps.Keys(annotations)) {
		p, name, ok := cutPrefix(written)
		if !ok || p != prefixSkeg {
			continue
		}
		if _, container, _ := strings.Cut(name, "."); container != "" {
			containers = append(containers, Container{Name: strings.ToLower(container)})
		}
		r.add(entry{rawKey: written, value: trimInvisible(annotations[written]), fromNamespace: true}, containers)
	}
	if len(r.entries) == 0 && r.err == nil {
		return nil
	}
	var s Settings
	r.containerMatcher()
	for _, c := range containers {
		r.applyQualifiers(readFor(r, keyPolicy, c.Name, Rule{}, parsePolicy), c)
	}
	r.readManaged(&s, Defaults{})
	r.readShared(&s)
	n := &Namespace{entries: r.entries, freeze: s.Gates.Freeze()}
	if r.err != nil {
		n.err = namespaceError{r.err}
	}
	return n
}

// Err returns why the settings cannot be used, or nil. That holds every workload in the namespace.
func (n *Namespace) Err() error {
	if n == nil {
		return nil
	}
	return n.err
}

// Freeze returns the namespace's freeze, which may have ended. It is zero if there is none.
func (n *Namespace) Freeze() Freeze {
	if n == nil {
		return Freeze{}
	}
	return n.freeze
}

// HasPolicy reports whether the Namespace gives any container a policy.
func (n *Namespace) HasPolicy() bool {
	return n != nil && slices.ContainsFunc(n.entries, func(e entry) bool { return e.key == keyPolicy && !e.isNever() })
}

// Notify returns the channels that the Namespace names for notices.
func (n *Namespace) Notify() []string {
	if n == nil {
		return nil
	}
	return read(&reader{entries: n.entries}, keyNotify, nil, parseList)
}

func (e entry) isNever() bool { return e.value == "" || strings.EqualFold(e.value, "never") }

// inherit adds the Namespace's entries that apply to the workload, after its own.
func (r *reader) inherit(m Metadata) {
	if m.Namespace == nil {
		return
	}
	own := r.entries
	for _, e := range m.Namespace.entries {
		hasContainer := slices.ContainsFunc(m.Containers, func(c Container) bool { return c.Name == e.container })
		isOverridden := slices.ContainsFunc(own, func(o entry) bool { return o.key == e.key && o.container == "" })
		switch {
		case e.container != "" && !hasContainer:
		case e.key == keyPolicy && e.isNever():
			// This keeps an injected or shared sidecar out, even where the workload has a policy of its own.
			r.entries = append(r.entries, e)
		case e.key == keyPolicy && m.Owned, e.container != "" && isOverridden:
			// An owned workload inherits no policy. A workload's setting for all containers beats the Namespace's for one.
		default:
			r.entries = append(r.entries, e)
		}
	}
}

// parseUnderInvalidNamespace returns the Namespace's error if the workload may be meant to have a policy.
func parseUnderInvalidNamespace(m Metadata, defaults Defaults) (Settings, error) {
	r, cause := newReader(m), m.Namespace.err
	m.Namespace = nil
	s, err := Parse(m, defaults)
	inheritsPolicy := slices.ContainsFunc(r.entries, func(e entry) bool {
		winner, _ := r.find(keyPolicy, e.container)
		return e == winner && !e.isNever()
	})
	if err == nil && (s.Managed() || inheritsPolicy) {
		return Settings{}, cause
	}
	return s, err
}

// isStricter reports whether one value of a gate's setting holds more updates than another. It is false for other settings.
func isStricter(k key, a, b string) bool {
	return slices.ContainsFunc(gateKinds(), func(kind gateKind) bool {
		return kind.stricter != nil && slices.Contains(kind.keys, k) && kind.stricter(k, a, b)
	})
}

// warnOfWeakerGates names the workload's own settings that its Namespace's overrule.
func (r *reader) warnOfWeakerGates() {
	for _, e := range r.entries {
		if winner, _ := r.find(e.key, e.container); winner.fromNamespace && !e.fromNamespace {
			r.warn(e, "has no effect: a workload cannot weaken "+winner.source()+": "+quote(winner.value))
		}
	}
}
