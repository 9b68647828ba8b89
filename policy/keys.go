package policy

import "strings"

// key is a setting's name without its prefix, as the manual spells it.
type key string

const (
	keyPolicy            key = "policy"
	keyMatchTag          key = "match-tag"
	keyMatchPreRelease   key = "match-pre-release"
	keyIgnoreTags        key = "ignore-tags"
	keyAllowTags         key = "allow-tags"
	keyMonitorContainers key = "monitor-containers"
	keyInitContainers    key = "init-containers"
	keyImageVolumes      key = "image-volumes"
	keyTrigger           key = "trigger"
	keyPollSchedule      key = "poll-schedule"
	keyImagePullSecret   key = "image-pull-secret" //nolint:gosec // A setting's name, not a credential.
	keyCheck             key = "check"
	keyStrategy          key = "strategy"
	keyTimeout           key = "timeout"
	keyMaxRestarts       key = "max-restarts"
	keyFailFast          key = "fail-fast"
	keySoak              key = "soak"
	keyOnFailure         key = "on-failure"
	keyOnRevert          key = "on-revert"
	keyNotify            key = "notify"
	keyReleaseNotes      key = "release-notes"

	keyWriteBack        key = "write-back"
	keyWriteBackKey     key = "write-back-key"
	keyGitURL           key = "git-url"
	keyGitBranch        key = "git-branch"
	keyGitPath          key = "git-path"
	keyGitSecret        key = "git-secret"
	keyGitSigningSecret key = "git-signing-secret" //nolint:gosec // A setting's name, not a credential.
	keyGitAuthor        key = "git-author"
	keyGitForge         key = "git-forge"
	keyGitForgeURL      key = "git-forge-url"
	keySyncTimeout      key = "sync-timeout"
)

func allKeys() []key {
	keys := []key{
		keyPolicy, keyMatchTag, keyMatchPreRelease, keyAllowTags, keyIgnoreTags,
		keyMonitorContainers, keyInitContainers, keyImageVolumes,
		keyTrigger, keyPollSchedule, keyImagePullSecret, keyCheck,
		keyStrategy, keyTimeout, keyMaxRestarts, keyFailFast, keySoak, keyOnFailure, keyOnRevert,
	}
	for _, kind := range gateKinds() {
		keys = append(keys, kind.keys...)
	}
	return append(append(keys, keyNotify, keyReleaseNotes), writeBackKeys()...)
}

func (k key) perContainer() bool {
	return k == keyPolicy || k == keyMatchTag || k == keyMatchPreRelease || k == keyAllowTags || k == keyIgnoreTags || k == keyWriteBackKey
}

// prefix is the domain before a key's slash. If a setting appears under several, the lowest value wins.
type prefix int

const (
	prefixSkeg prefix = iota
	prefixKeel
	prefixOldKeel
)

// IsKey reports whether an annotation or label is addressed to Skeg or to Keel.
// Parse ignores all others.
func IsKey(key string) bool {
	_, _, ok := cutPrefix(key)
	return ok
}

func cutPrefix(written string) (p prefix, name string, ok bool) {
	domain, name, found := strings.Cut(trimInvisible(written), "/")
	for i, known := range [...]string{"skeg.dev", "keel.sh", "keel.observer"} {
		if found && strings.EqualFold(domain, known) {
			return prefix(i), name, true
		}
	}
	return 0, "", false
}

// normalizeKey removes what does not matter in a key's name.
func normalizeKey(name string) string {
	return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(name, "-", ""), "_", ""))
}

func findKey(name string) (key, bool) {
	name = normalizeKey(name)
	for _, k := range allKeys() {
		if normalizeKey(string(k)) == name {
			return k, true
		}
	}
	return "", false
}

// suggestKey names the key that a misspelt one is near, or else all of them.
func suggestKey(name string) string {
	name = normalizeKey(name[:min(len(name), maxNameLength)])
	nearest, best := key(""), 3
	var names []string
	for _, k := range allKeys() {
		names = append(names, string(k))
		if d := editDistance(name, normalizeKey(string(k))); d < best {
			nearest, best = k, d
		}
	}
	if nearest != "" {
		return "did you mean " + string(nearest) + "?"
	}
	return "want " + joinWithOr(names)
}
