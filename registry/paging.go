package registry

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"skeg.dev/skeg/image"
)

const (
	tagsPath    = "tags/list"
	maxPageSize = 1000 // the most that ECR, ACR and distribution allow
	maxTags     = 250_000
	maxPages    = 5000
)

var nextLink = regexp.MustCompile(`(?i)<([^>]*)>[^<]*\brel\s*=\s*"?next\b`)

type page struct {
	// count and last include the entries that are not kept.
	count int
	last  string
	// sum is a hash of the entries that does not depend on their order.
	sum uint64
	// linked is true if the page names a next one, and query is that link's.
	linked bool
	query  string
}

// tagLister gathers the pages of one repository.
type tagLister struct {
	session
	size int // as asked for; 0 leaves it to the registry
	// joined has the tags that are kept, each followed by a space. Entries counts the others too.
	joined        strings.Builder
	kept, entries int
	reservation   reservation
	// followed has a hash of each link so far. The link itself would keep its whole header in memory.
	followed map[uint64]bool
	seed     maphash.Seed
	// pageSums has the sum of each page so far.
	pageSums map[uint64]bool
	warning  string
	// previousHash is the hash of the last listing's only page, and firstPageHash that of this one's first. Both are zero for a large page.
	previousHash, firstPageHash [sha256.Size]byte
	responses                   int
}

func (s session) listTags(ctx context.Context, last cachedTags) (cachedTags, error) {
	l := tagLister{
		session: s, followed: map[uint64]bool{}, seed: maphash.MakeSeed(), pageSums: map[uint64]bool{},
		previousHash: last.singlePageHash, reservation: reservation{budget: s.client.lists.budget},
	}
	defer l.reservation.release()
	current, err := l.firstPage(ctx)
	if err != nil {
		return cachedTags{}, err
	}
	if l.isUnchanged() {
		return last, nil
	}
	for pages, more := 1, true; more; pages++ {
		if l.pageSums[current.sum] = true; l.kept > maxTags || pages > maxPages {
			return cachedTags{}, fmt.Errorf("the list is over the limit of %d tags or %d pages", maxTags, maxPages)
		}
		if current, more, err = l.nextPage(ctx, current); err != nil {
			return cachedTags{}, fmt.Errorf("the list broke off after %d tags: %w", l.entries, withoutStatus(err))
		}
	}
	tags := cachedTags{Tags: newTags(strings.Fields(l.joined.String()), l.warning)}
	if l.responses == 1 && l.warning == "" {
		tags.singlePageHash = l.firstPageHash
	}
	return tags, nil
}

func (l *tagLister) isUnchanged() bool {
	return l.firstPageHash == l.previousHash && l.firstPageHash != [sha256.Size]byte{}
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
	switch link := maphash.String(l.seed, current.query); {
	case current.query != "" && !l.followed[link]:
		l.followed[link] = true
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
	entries := l.entries
	next, err = l.page(ctx, l.query(last))
	if err != nil && !refusesQuery(err) {
		return page{}, false, err
	}
	// A registry that ignores the query repeats a page, and one that counts from the given tag repeats that.
	if repeats := l.pageSums[next.sum] || next.count == 1 && next.last == last; next.count > 0 && !repeats {
		return next, true, nil
	}
	if pagesProperly := len(l.followed) > 0 && next.count == 0 && err == nil; !pagesProperly {
		l.warning = fmt.Sprintf("the registry ended the list on a full page, at %d tags, so it may be cut short", entries)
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

func (l *tagLister) page(ctx context.Context, query string) (p page, err error) {
	response, err := l.open(ctx, http.MethodGet, strings.TrimSuffix(tagsPath+"?"+query, "?")) //nolint:bodyclose // discard closes it.
	if err != nil {
		return page{}, err
	}
	defer discard(response)
	if response.ContentLength > maxBodyBytes {
		return page{}, tooLargeError(maxBodyBytes)
	}
	links := strings.Join(response.Header.Values("Link"), ",")
	var body io.Reader = response.Body
	if l.responses++; l.responses == 1 {
		if body, err = l.hashIfSmall(body, query+" "+links); err != nil || l.isUnchanged() {
			return page{}, err
		}
	}
	if err := decodePage(body, func(tag string) error { return l.add(&p, tag) }); errors.Is(err, errNoTagList) {
		return page{}, fmt.Errorf("%w (Content-Type %.60q)", err, response.Header.Get("Content-Type"))
	} else if err != nil {
		return page{}, err
	}
	// Only the query is taken: Artifactory and Nexus get the path wrong, and proxies the host.
	if link := nextLink.FindStringSubmatch(links); link != nil {
		p.linked = true
		_, p.query, _ = strings.Cut(link[1], "?")
	}
	return p, nil
}

// hashIfSmall sets firstPageHash, and returns a reader of the whole body. Most
// polls get the answer that the last one got, and parsing it would be most of their work.
func (l *tagLister) hashIfSmall(body io.Reader, headers string) (io.Reader, error) {
	start, err := io.ReadAll(io.LimitReader(body, freeBytes))
	if err != nil {
		return nil, readError(err, maxBodyBytes)
	}
	if len(start) == freeBytes {
		return io.MultiReader(bytes.NewReader(start), body), nil
	}
	l.firstPageHash = sha256.Sum256(append(start, headers...))
	return bytes.NewReader(start), nil
}

// add counts an entry of a page, and keeps it if it can be of use. Past the limit it only counts.
func (l *tagLister) add(p *page, tag string) error {
	p.count, p.last, p.sum, l.entries = p.count+1, tag, p.sum+maphash.String(l.seed, tag), l.entries+1
	if drop := l.client.lists.dropTag; drop != nil && drop(tag) || !image.ValidTag(tag) {
		return nil
	}
	if l.kept++; l.kept > maxTags {
		return nil
	}
	l.joined.WriteString(tag)
	l.joined.WriteByte(' ')
	return l.reservation.grow(len(tag) + 1)
}
