package webhook

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/image"
)

type alias struct{ announced, used string }

type match struct {
	repository image.Repository
	workloads  int
}

// matcher finds the tracked repositories that a push may be about.
type matcher struct {
	tracked Tracked
	// aliases has the longest announced prefix first.
	aliases      []alias
	repositories *repositoryCache
}

func newMatcher(tracked Tracked, aliases map[string]string) (*matcher, error) {
	m := &matcher{tracked: tracked, repositories: newRepositoryCache(tracked)}
	for from, to := range aliases {
		announced, errFrom := parsePrefix(from)
		used, errTo := parsePrefix(to)
		err := cmp.Or(errFrom, errTo)
		if err == nil && (announced == "" || used == "") {
			err = errors.New("want a host on each side")
		}
		if err != nil {
			return nil, fmt.Errorf("read host alias %q: %w", from+"="+to, err)
		}
		m.aliases = append(m.aliases, alias{announced, used})
	}
	slices.SortFunc(m.aliases, func(a, b alias) int {
		return cmp.Or(len(b.announced)-len(a.announced), cmp.Compare(a.used, b.used))
	})
	return m, nil
}

// match sees every repository that was tracked when the push was received.
func (m *matcher) match(e event, received time.Time) []match {
	var candidates []image.Repository
	switch {
	case !e.hostless:
		candidates = m.byName(e.name)
		for _, name := range e.otherNames {
			candidates = append(candidates, m.byName(name)...)
		}
	case e.hostPrefix == "":
		candidates = m.byPath(e, received)
	default:
		candidates = append(m.byPath(e, received), m.byName(e.hostPrefix+"/"+e.name)...)
	}
	slices.Sort(candidates)
	var matches []match
	for _, repository := range slices.Compact(candidates) {
		if workloads := m.tracked.Workloads(repository); workloads > 0 {
			matches = append(matches, match{repository, workloads})
		}
	}
	return matches
}

// byName returns the announced repository too, since workloads may use both names.
func (m *matcher) byName(name string) []image.Repository {
	var repositories []image.Repository
	canonical, ok := repositoryOf(name)
	if ok {
		repositories = append(repositories, canonical)
	}
	// The name as announced keeps a host such as "registry", which has no dot
	// and so reads as a Docker Hub account. The canonical one has docker.io.
	for _, spelling := range []string{name, string(canonical)} {
		if aliased, ok := repositoryOf(m.applyAlias(spelling)); ok {
			return append(repositories, aliased)
		}
	}
	return repositories
}

// applyAlias applies the longest alias that fits, and returns "" if none does.
func (m *matcher) applyAlias(name string) string {
	for _, a := range m.aliases {
		if rest, ok := strings.CutPrefix(name, a.announced); ok && (rest == "" || rest[0] == '/') {
			return a.used + rest
		}
	}
	return ""
}

// byPath allows any prefix before the announced path, since Artifactory and
// Nexus serve one image under the names of several of their own repositories.
func (m *matcher) byPath(e event, received time.Time) []image.Repository {
	var repositories []image.Repository
	suffix, prefix := "/"+e.name, e.hostPrefix+"/"
	for _, repository := range m.repositories.since(received)[path.Base(e.name)] {
		name := string(repository)
		if strings.HasSuffix(name, suffix) && (e.hostPrefix == "" || strings.HasPrefix(name, prefix)) {
			repositories = append(repositories, repository)
		}
	}
	return repositories
}

// nearMiss returns the tracked repository with the same last element that is
// most like name, from its end and then from its start.
func (m *matcher) nearMiss(name string) image.Repository {
	var best image.Repository
	var bestEnd, bestStart int
	for _, repository := range m.repositories.recent()[path.Base(name)] {
		end, start := commonSuffixAndPrefix(name, string(repository))
		if cmp.Or(end-bestEnd, start-bestStart, cmp.Compare(best, repository)) > 0 && string(repository) != name {
			best, bestEnd, bestStart = repository, end, start
		}
	}
	return best
}

// commonSuffixAndPrefix counts the bytes that a and b have in common at each end.
func commonSuffixAndPrefix(a, b string) (end, start int) {
	shorter := min(len(a), len(b))
	for end < shorter && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	for start < shorter && a[start] == b[start] {
		start++
	}
	return end, start
}
