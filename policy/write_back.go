package policy

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
)

// WriteBackMethod says where an update is written. It is empty if Skeg patches the workload itself.
type WriteBackMethod string

// The methods.
const (
	WriteBackGit         WriteBackMethod = "git"
	WriteBackPullRequest WriteBackMethod = "pull-request"
	WriteBackHelm        WriteBackMethod = "helm"
)

// UsesGit reports whether the update goes to a Git repository, from which another tool brings it to the workload.
func (m WriteBackMethod) UsesGit() bool { return m == WriteBackGit || m == WriteBackPullRequest }

// DefaultSyncTimeout is SyncTimeout for a workload that sets neither sync-timeout nor timeout.
const DefaultSyncTimeout = 15 * time.Minute

// WriteBack has the settings for writing updates to the workload's source. Each text is empty if it is not set.
type WriteBack struct {
	// Method may be empty. The rest is then still needed to close a pull request that is open.
	Method WriteBackMethod
	// URL, ForgeURL and Author are not validated here. A URL may hold a password, which no error must repeat.
	URL, Branch, Path     string
	Secret, SigningSecret string
	Author                string
	Forge, ForgeURL       string
	// Key is the workload's write-back-key, and ContainerKeys has those of single containers.
	Key           string
	ContainerKeys map[string]string
	// SyncTimeout is how long a commit may take to reach the workload before Skeg warns.
	SyncTimeout time.Duration
}

// WriteBackMethod returns where the workload's updates are written.
func (s Settings) WriteBackMethod() WriteBackMethod {
	if s.WriteBack == nil {
		return ""
	}
	return s.WriteBack.Method
}

func writeBackKeys() []key {
	return []key{
		keyWriteBack, keyWriteBackKey, keyGitURL, keyGitBranch, keyGitPath, keyGitSecret,
		keyGitSigningSecret, keyGitAuthor, keyGitForge, keyGitForgeURL, keySyncTimeout,
	}
}

// writeBack returns nil if the workload has none of these settings.
func (r *reader) writeBack(timeout time.Duration) *WriteBack {
	keys := writeBackKeys()
	first := slices.IndexFunc(r.entries, func(e entry) bool { return slices.Contains(keys, e.key) })
	if first < 0 {
		return nil
	}
	w := &WriteBack{
		Method: read(r, keyWriteBack, "", oneOf("none", WriteBackGit, WriteBackPullRequest, WriteBackHelm)),
		URL:    read(r, keyGitURL, "", parseText), Branch: read(r, keyGitBranch, "", parseText), Path: read(r, keyGitPath, "", parseGitPath),
		Secret: read(r, keyGitSecret, "", parseSecretName), SigningSecret: read(r, keyGitSigningSecret, "", parseSecretName),
		Author: read(r, keyGitAuthor, "", parseText), Key: read(r, keyWriteBackKey, "", parseText),
		Forge: read(r, keyGitForge, "", oneOf("github", "gitlab", "gitea", "forgejo")), ForgeURL: read(r, keyGitForgeURL, "", parseText),
		SyncTimeout: read(r, keySyncTimeout, cmp.Or(timeout, DefaultSyncTimeout), parseTimeout), ContainerKeys: map[string]string{},
	}
	for _, e := range r.entries {
		if e.key == keyWriteBackKey && e.container != "" {
			w.ContainerKeys[e.container] = readFor(r, keyWriteBackKey, e.container, "", parseText)
		}
	}
	switch w.Method {
	case "none":
		w.Method = ""
	case "":
		r.warn(r.entries[first], "has no effect without skeg.dev/write-back, so Skeg patches the workload")
	default:
	}
	return w
}

func parseGitPath(text string) (string, error) {
	clean := path.Clean(strings.TrimLeft(text, "/"))
	if !fs.ValidPath(clean) {
		return "", errors.New("want a path inside the repository, such as apps/web")
	}
	return clean, nil
}

// HelmValuesAnnotation has the settings that a Helm release's values give a workload, as a JSON object of
// keys and values. The daemon writes it. Any setting on the workload itself comes first.
const HelmValuesAnnotation = "skeg.dev/from-helm-values"

// helmValuesEntries returns the entries in a HelmValuesAnnotation.
func helmValuesEntries(text string) ([]entry, error) {
	var values map[string]string
	if json.Unmarshal([]byte(text), &values) != nil {
		return nil, errors.New("want a JSON object of settings; Skeg writes this annotation from the release's values, so remove it")
	}
	var entries []entry
	for written, value := range values {
		if p, _, ok := cutPrefix(written); ok {
			entries = append(entries, entry{rawKey: written, value: trimInvisible(value), prefix: p, fromHelm: true})
		}
	}
	return entries, nil
}

// hasOnlySSHUser reports whether all that stands before the URL's "@" is an SSH user, which is no secret.
func hasOnlySSHUser(url string) bool {
	login := url[:max(strings.LastIndex(url, "@"), 0)]
	return !strings.ContainsAny(strings.TrimPrefix(login, "ssh://"), ":/")
}
