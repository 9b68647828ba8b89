package webhook

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"skeg.dev/skeg/image"
)

// maxNameBytes has room for the longest host name and the longest path.
const maxNameBytes = 520

var (
	// artifactTag matches the tags under which cosign and the OCI referrers
	// fallback keep signatures, attestations and SBOMs.
	artifactTag = regexp.MustCompile(`^(?i)sha(256|512)-[0-9a-f]{64}`)
	digestTag   = regexp.MustCompile(`^(?i)sha(256|512)(:|__)`)
	validPrefix = regexp.MustCompile(`^([a-z0-9][a-z0-9._-]*|\[[0-9a-f:]+\])(:[0-9]+)?(/[a-z0-9][a-z0-9._-]*)*$`)
)

// event is one thing that a sender reports: a push, unless it is ignored,
// invalid or a handshake.
type event struct {
	// name is the repository as announced, without its host if hostless is set.
	name        string
	tag, digest string
	hostless    bool
	// otherNames are the same repository under its registry's other hosts.
	otherNames []string
	// hostPrefix is the host[/prefix] that a hostless push is limited to, if any.
	hostPrefix string
	// actor is who the caller says has pushed.
	actor string
	// note tells the sender what was left out of a push.
	note string

	ignoreReason   string
	err            error
	validationCode string
}

func push(name, tag, digest jsonString) event {
	return event{name: string(name), tag: string(tag), digest: string(digest)}
}

// pushAt is a push to a host. With no host, it matches repositories by path.
func pushAt(host, path, tag, digest jsonString) event {
	if host == "" {
		e := push(path, tag, digest)
		e.hostless = true
		return e
	}
	return push(jsonString(cleanName(string(host)))+"/"+path, tag, digest)
}

// notPush ignores an event because of the value of one of its fields.
func notPush(field string, value jsonString) event {
	return event{ignoreReason: fmt.Sprintf("not an image push: %s is %.80q", field, value)}
}

func missingField(field string) event {
	return event{err: fmt.Errorf("field %q is missing or empty", field)}
}

// splitReference takes name:tag@digest apart; the last two are optional.
func splitReference(reference jsonString) (name, tag, digest jsonString) {
	n, t, d := image.Split(cleanScheme(string(reference)))
	return jsonString(n), jsonString(t), jsonString(d)
}

// validate returns a push in its clean form, or ignored if it names no tag that
// a workload could run.
func (e event) validate(hostPrefix string) (event, error) {
	if e.err != nil || e.ignoreReason != "" || e.validationCode != "" {
		return e, e.err
	}
	e.name, e.hostPrefix = cleanName(e.name), hostPrefix
	if _, ok := repositoryOf(e.name); !ok {
		return event{}, fmt.Errorf("%.200q is not a repository name, such as registry.example.com/team/app", e.name)
	}
	switch {
	case e.tag == "" || digestTag.MatchString(e.tag):
		return event{ignoreReason: "the push has no tag"}, nil
	case artifactTag.MatchString(e.tag):
		return event{ignoreReason: "the tag holds a signature or an attestation"}, nil
	case !image.ValidTag(e.tag):
		return event{}, fmt.Errorf("%.200q is not a tag: use up to 128 letters, digits, '_', '.' and '-'", e.tag)
	case e.digest == "":
		return e, nil
	}
	if !strings.Contains(e.digest, ":") {
		e.digest = "sha256:" + e.digest
	}
	// An invalid digest is dropped, since the tag alone is enough to check the registry.
	digest, err := image.ParseDigest(e.digest)
	if e.digest = string(digest); err != nil {
		e.note = "taken without its digest: " + err.Error()
	}
	return e, nil
}

// displayName is the repository that a checked push was understood to name.
func (e event) displayName() string {
	if e.hostless {
		return strings.TrimPrefix(e.hostPrefix+"/"+e.name, "/")
	}
	repository, _ := repositoryOf(e.name)
	return cmp.Or(string(repository), e.name)
}

func repositoryOf(name string) (image.Repository, bool) {
	if len(name) > maxNameBytes {
		return "", false
	}
	ref, err := image.Parse(name)
	return ref.Repository, err == nil && ref.Tag == "" && ref.Digest == ""
}

// cleanName lowers the case, since GitHub and Gitea announce an owner's capitals.
func cleanName(name string) string {
	return strings.Trim(strings.ToLower(cleanScheme(strings.TrimSpace(name))), "/")
}

func cleanScheme(name string) string {
	if scheme, rest, ok := strings.Cut(name, "://"); ok && jsonString(scheme).is("https", "http", "docker", "oci") {
		return rest
	}
	return name
}

// parsePrefix reads an optional host[/prefix]. Its error does not quote the
// input, where a slip in a URL can leave a token.
func parsePrefix(input string) (string, error) {
	prefix := cleanName(input)
	if prefix != "" && (len(prefix) > maxNameBytes || !validPrefix.MatchString(prefix)) {
		return "", errors.New("want a host with an optional port and path, such as registry.example.com:5000/team")
	}
	return prefix, nil
}
