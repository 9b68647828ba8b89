package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"skeg.dev/skeg/internal/sanitize"
)

const maxValueBytes = 4096

// entry is one annotation or label that is addressed to us.
type entry struct {
	key       key
	container string // empty for the whole workload
	rawKey    string // the key as the user wrote it
	value     string
	prefix    prefix
	isLabel   bool
	// fromHelm is true for an entry inside the HelmValuesAnnotation.
	fromHelm bool
	// fromNamespace is true for an annotation on the workload's Namespace.
	fromNamespace bool
}

// precedence orders the entries for one setting; the lowest wins. The workload comes before Helm's values, and those
// before the Namespace. Within each, the prefix decides, and then an annotation comes before a label.
func (e entry) precedence() int {
	precedence := 4 * int(e.prefix)
	if e.isLabel {
		precedence += 2
	}
	if e.fromHelm {
		precedence += 4 * int(prefixOldKeel+1)
	}
	if e.fromNamespace {
		precedence += 8 * int(prefixOldKeel+1)
	}
	// Keel's older spelling yields to its matchTag.
	if e.rawKey == "keel.sh/match-tag" {
		precedence++
	}
	return precedence
}

func (e entry) source() string {
	if e.fromNamespace {
		return "the Namespace's annotation " + printable(e.rawKey)
	}
	if e.fromHelm {
		return "the Helm values' setting " + printable(e.rawKey)
	}
	if e.isLabel {
		return "label " + printable(e.rawKey)
	}
	return "annotation " + printable(e.rawKey)
}

// shownValue is the value without what may be a password or a token.
func (e entry) shownValue() string {
	isURL := e.key == keyGitURL || e.key == keyGitForgeURL
	if isURL && !hasOnlySSHUser(e.value) {
		return sanitize.WithoutLogin(e.value)
	}
	return e.value
}

func (e entry) wrapError(cause error) error {
	return fmt.Errorf("%s: %s: %w", e.source(), quote(e.shownValue()), cause)
}

// reader finds each setting's winning entry and keeps the first error.
type reader struct {
	entries  []entry // in order of precedence
	self     Upstream
	warnings []string
	err      error
}

func newReader(m Metadata) *reader {
	r, found := &reader{self: m.Self}, []entry{}
	for i, values := range []map[string]string{m.Annotations, m.Labels} {
		for written, value := range values {
			if p, _, ok := cutPrefix(written); ok && written != HelmValuesAnnotation {
				found = append(found, entry{rawKey: written, value: trimInvisible(value), prefix: p, isLabel: i == 1})
			}
		}
	}
	if text := m.Annotations[HelmValuesAnnotation]; text != "" {
		entries, err := helmValuesEntries(text)
		if found = append(found, entries...); err != nil {
			r.fail(entry{rawKey: HelmValuesAnnotation, value: text}, err)
		}
	}
	slices.SortFunc(found, func(a, b entry) int {
		return cmp.Or(a.precedence()-b.precedence(), strings.Compare(a.rawKey, b.rawKey))
	})
	for _, e := range found {
		r.add(e, m.Containers)
	}
	r.inherit(m)
	return r
}

func (r *reader) add(e entry, containers []Container) {
	_, name, _ := cutPrefix(e.rawKey)
	name, container, scoped := strings.Cut(name, ".")
	var known bool
	e.key, known = findKey(name)
	e.container = strings.ToLower(container)
	switch keel := e.prefix != prefixSkeg; {
	case keel && (normalizeKey(name) == "digest" || normalizeKey(name) == "updatetime"):
		// Keel's own notes.
	case keel && !known:
		r.warn(e, "is ignored: unknown key; "+suggestKey(name))
	case keel && scoped:
		r.warn(e, "is ignored: a key for one container begins with skeg.dev/")
	case !known:
		r.fail(e, errors.New("unknown key; "+suggestKey(name)))
	case slices.Contains(freezeKind().keys, e.key) && !e.fromNamespace:
		r.fail(e, errors.New("a freeze is set on the Namespace; to stop one workload, use paused"))
	case scoped && !e.key.perContainer():
		r.fail(e, errors.New("only policy, match-tag, match-pre-release, allow-tags, ignore-tags and write-back-key can be set for one container"))
	case scoped && !slices.ContainsFunc(containers, func(c Container) bool { return c.Name == e.container }):
		r.fail(e, fmt.Errorf("no container or image volume is named %s; want %s", quote(container), containerNames(containers)))
	case e.value != "" || e.key == keyPolicy && !scoped:
		// An empty value is as good as none, except that an empty policy switches
		// off one of lower precedence, as it does in Keel.
		r.entries = append(r.entries, e)
	}
}

func containerNames(containers []Container) string {
	names := make([]string, len(containers))
	for i, c := range containers {
		names[i] = c.Name
	}
	return joinWithOr(names)
}

func (r *reader) fail(e entry, cause error) {
	if r.err == nil {
		r.err = e.wrapError(cause)
	}
}

// warn leaves out a Namespace's settings, since a default need not matter to every workload.
func (r *reader) warn(e entry, text string) {
	if !e.fromNamespace {
		r.warnings = append(r.warnings, e.source()+" "+text)
	}
}

// find returns the entry that decides a setting at one scope.
func (r *reader) find(k key, container string) (winner entry, found bool) {
	for _, e := range r.entries {
		switch {
		case e.key != k || e.container != container:
		case !found:
			winner, found = e, true
		case e.fromNamespace && !winner.fromNamespace:
			if isStricter(k, e.value, winner.value) {
				winner = e
			}
		case k == keyApprovals:
			// No spelling may lower the count. One that cannot be read wins, and fails.
			highest, errHighest := parseApprovals(winner.value)
			if n, err := parseApprovals(e.value); errHighest == nil && (err != nil || n > highest) {
				winner = e
			}
		case k == keyPaused && e.isLabel && e.prefix == prefixSkeg && !winner.isLabel && e.value == "true":
			// skeg pause writes this label, because kubectl rollout undo can bring back an annotation that says otherwise.
			winner = e
		case e.precedence() == winner.precedence() && !strings.EqualFold(e.value, winner.value):
			r.fail(e, fmt.Errorf("contradicts %s: %s; want only one of them", winner.source(), quote(winner.shownValue())))
		}
	}
	return winner, found
}

// read parses a setting of the whole workload, or returns the fallback.
func read[T any](r *reader, k key, fallback T, parse func(string) (T, error)) T {
	return readFor(r, k, "", fallback, parse)
}

func readFor[T any](r *reader, k key, container string, fallback T, parse func(string) (T, error)) T {
	e, ok := r.find(k, container)
	if !ok {
		return fallback
	}
	return parseEntry(r, e, fallback, parse)
}

// findBoth returns the workload's entry and then its Namespace's, for a gate of which both apply. Either may be missing.
func (r *reader) findBoth(k key) []entry {
	var both []entry
	if winner, found := r.find(k, ""); found {
		both = append(both, winner)
	}
	if i := slices.IndexFunc(r.entries, func(e entry) bool { return e.key == k && e.fromNamespace }); i >= 0 && r.entries[i] != both[0] {
		both = append(both, r.entries[i])
	}
	return both
}

func parseEntry[T any](r *reader, e entry, fallback T, parse func(string) (T, error)) T {
	if len(e.value) > maxValueBytes {
		r.fail(e, fmt.Errorf("want at most %d bytes", maxValueBytes))
		return fallback
	}
	value, err := parse(e.value)
	if err != nil {
		r.fail(e, err)
		return fallback
	}
	return value
}
