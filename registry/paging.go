package registry

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	maxPageSize = 1000 // the most that ECR, ACR and distribution allow
	maxTags     = 250_000
	maxPages    = 5000
)

var nextLink = regexp.MustCompile(`(?i)<([^>]*)>[^<]*\brel\s*=\s*"?next\b`)

type page struct {
	tags []string
	// count and last include entries that are no valid tag.
	count int
	last  string
	// linked is true if the page names a next one, and query is that link's.
	linked bool
	query  string
}

// tagLister gathers the pages of one repository.
type tagLister struct {
	session
	size     int // as asked for; 0 leaves it to the registry
	tags     []string
	followed map[string]bool
	warning  string
	// previousHash is the hash of the last listing's only page, and first that of this one's first.
	previousHash, firstPageHash [sha256.Size]byte
	responses                   int
}

func (s session) listTags(ctx context.Context, last cachedTags) (cachedTags, error) {
	l := tagLister{session: s, followed: map[string]bool{}, previousHash: last.singlePageHash}
	current, err := l.firstPage(ctx)
	if err != nil {
		return cachedTags{}, err
	}
	if l.firstPageHash == l.previousHash {
		return last, nil
	}
	for pages, more := 1, true; more; pages++ {
		if l.tags = append(l.tags, current.tags...); len(l.tags) > maxTags || pages > maxPages {
			return cachedTags{}, fmt.Errorf("the list is over the limit of %d tags or %d pages", maxTags, maxPages)
		}
		if current, more, err = l.nextPage(ctx, current); err != nil {
			return cachedTags{}, fmt.Errorf("the list broke off after %d tags: %w", len(l.tags), withoutStatus(err))
		}
	}
	tags := cachedTags{Tags: newTags(l.tags, l.warning)}
	if l.responses == 1 && l.warning == "" {
		tags.singlePageHash = l.firstPageHash
	}
	return tags, nil
}

// firstPage asks for smaller pages if the registry refuses large ones, and remembers what it took.
func (l *tagLister) firstPage(ctx context.Context) (first page, err error) {
	sizes := [...]int{maxPageSize, 100, 0}
	for i := l.host.pageSize.Load(); int(i) < len(sizes); i++ {
		l.size = sizes[i]
		if first, err = l.page(ctx, l.query("")); err == nil {
			l.host.pageSize.Store(i)
		}
		if !refusesQuery(err) {
			break
		}
	}
	return first, err
}

func refusesQuery(err error) bool {
	status := statusOf(err)
	if status != 0 && strings.Contains(err.Error(), "TOO_MANY_TAGS_REQUESTED") {
		return true
	}
	return !errors.Is(err, ErrDenied) && slices.Contains([]int{
		http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity,
	}, status)
}

func (l *tagLister) nextPage(ctx context.Context, current page) (next page, more bool, err error) {
	switch {
	case current.query != "" && !l.followed[current.query]:
		l.followed[current.query] = true
		next, err = l.page(ctx, current.query)
		return next, true, err
	case current.count == 0:
		return page{}, false, nil
	case current.query != "":
		return page{}, false, errors.New("the registry's pages link in a circle")
	case current.linked, current.count == l.size, current.count%maxPageSize == 0:
		return l.probeNextPage(ctx, current.last)
	}
	return page{}, false, nil
}

// probeNextPage looks behind a full page that has no usable Link.
func (l *tagLister) probeNextPage(ctx context.Context, last string) (next page, more bool, err error) {
	next, err = l.page(ctx, l.query(last))
	if err != nil && !refusesQuery(err) {
		return page{}, false, err
	}
	slices.Sort(l.tags)
	if slices.ContainsFunc(next.tags, func(tag string) bool { _, known := slices.BinarySearch(l.tags, tag); return !known }) {
		return next, true, nil
	}
	if pagesProperly := len(l.followed) > 0 && next.count == 0 && err == nil; !pagesProperly {
		l.warning = fmt.Sprintf("the registry ended the list on a full page, at %d tags, so it may be cut short", len(l.tags))
	}
	return page{}, false, nil
}

func (l *tagLister) query(last string) string {
	values := url.Values{}
	if l.size > 0 {
		values.Set("n", strconv.Itoa(l.size))
	}
	if last != "" {
		values.Set("last", last)
	}
	return values.Encode()
}

func (l *tagLister) page(ctx context.Context, query string) (page, error) {
	got, err := l.request(ctx, http.MethodGet, strings.TrimSuffix("tags/list?"+query, "?"), maxBodyBytes)
	if err != nil {
		return page{}, err
	}
	// Most polls get the answer that the last one got, and parsing it would be most of their garbage.
	if l.responses++; l.responses == 1 {
		if l.firstPageHash = sha256.Sum256(fmt.Append(got.body, query, got.header.Values("Link"))); l.firstPageHash == l.previousHash {
			return page{}, nil
		}
	}
	return parsePage(got)
}

func parsePage(got httpResult) (page, error) {
	var body struct {
		Name   string
		Tags   []string
		Errors []struct{}
	}
	if json.Unmarshal(got.body, &body) != nil || len(body.Errors) > 0 || body.Name == "" && body.Tags == nil {
		return page{}, fmt.Errorf("the answer is no tag list (Content-Type %.60q)", got.header.Get("Content-Type"))
	}
	p := page{count: len(body.Tags)}
	if p.count > 0 {
		p.last = body.Tags[p.count-1]
	}
	p.tags = validTags(body.Tags)
	// Only the query is taken: Artifactory and Nexus get the path wrong, and proxies the host.
	if link := nextLink.FindStringSubmatch(strings.Join(got.header.Values("Link"), ",")); link != nil {
		p.linked = true
		_, p.query, _ = strings.Cut(link[1], "?")
	}
	return p, nil
}
