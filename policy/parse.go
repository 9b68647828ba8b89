package policy

import (
	"cmp"
	"strings"
)

const (
	triggerPoll        = "poll"
	triggerWebhook     = "webhook"
	triggerKeelDefault = "default"
)

// Parse reads a workload's settings. Its error is one line that names the key,
// the value and what is allowed, and is the same for the same input. A workload
// with no policy is not managed, and of its settings only the keys, the soak and the write-back are checked.
func Parse(m Metadata, defaults Defaults) (Settings, error) {
	if m.Namespace.Err() != nil {
		return parseUnderInvalidNamespace(m, defaults)
	}
	r := newReader(m)
	var s Settings
	if s.Rules = r.rules(m.Containers); s.Managed() {
		r.readManaged(&s, defaults)
		if m.Namespace != nil {
			r.warnOfWeakerGates()
		}
	} else {
		s.OptedOut = r.ownValueIs(keyPolicy, "never") || r.ownValueIs(keyPaused, "true")
	}
	r.readShared(&s)
	if r.err != nil {
		return Settings{}, r.err
	}
	s.Warnings = r.warnings
	return s, nil
}

func (r *reader) ownValueIs(k key, value string) bool {
	e, _ := r.find(k, "")
	return !e.fromNamespace && strings.EqualFold(e.value, value)
}

// readManaged reads the settings that matter only if an image is tracked.
func (r *reader) readManaged(s *Settings, defaults Defaults) {
	r.readTriggers(s, defaults)
	r.readRollout(s)
	s.Gates = r.gates()
	s.Notify = read(r, keyNotify, nil, parseList)
	s.ReleaseNotes = read(r, keyReleaseNotes, "", parseText)
}

// readShared reads the settings that a workload with no policy needs too. Another may name it
// in its after setting, and one that has just lost its policy may still have a pull request to close.
func (r *reader) readShared(s *Settings) {
	s.Soak = read(r, keySoak, DefaultSoak, parseDuration)
	s.WriteBack = r.writeBack(s.Timeout)
}

// prefixDefaults holds the defaults that depend on whose policy key is used, so that
// a Keel user's workloads behave as they did.
type prefixDefaults struct {
	trigger  string
	suffix   suffixMatch
	onRevert OnRevert
	sidecars bool
}

func (r *reader) defaultsFor(container string) prefixDefaults {
	e, ok := r.find(keyPolicy, container)
	if !ok {
		e, _ = r.find(keyPolicy, "")
	}
	if e.prefix != prefixSkeg && !e.isNever() {
		return prefixDefaults{trigger: triggerWebhook, suffix: suffixSame, onRevert: OnRevertReapply}
	}
	return prefixDefaults{trigger: triggerPoll, suffix: suffixVariant, onRevert: OnRevertHold, sidecars: true}
}

func (r *reader) rules(containers []Container) []Rule {
	shared := read(r, keyPolicy, Rule{}, parsePolicy)
	var rules []Rule
	covers, covered := func(Container) bool { return false }, false
	if shared.kind != kindNever {
		covers = r.containerMatcher()
	}
	for _, c := range containers {
		var rule Rule
		if covers(c) {
			rule, covered = shared, true
		}
		if rule = readFor(r, keyPolicy, c.Name, rule, parsePolicy); rule.kind != kindNever {
			rules = append(rules, r.applyQualifiers(rule, c))
		}
	}
	switch e, set := r.find(keyMonitorContainers, ""); {
	case !set, covered:
	case shared.kind != kindNever:
		r.warn(e, "matches no container that the policy could track")
	case len(rules) > 0:
		r.warn(e, "has no effect: it narrows the workload's policy, and only single containers have one")
	}
	return rules
}

// containerMatcher returns the test of whether the workload's policy applies to a container.
func (r *reader) containerMatcher() func(Container) bool {
	monitored := read(r, keyMonitorContainers, nil, parseRegexp)
	skipped := map[Role]bool{
		RoleInit:    !read(r, keyInitContainers, false, parseBool),
		RoleSidecar: !read(r, keyInitContainers, r.defaultsFor("").sidecars, parseBool),
		RoleVolume:  !read(r, keyImageVolumes, false, parseBool),
	}
	return func(c Container) bool {
		return !skipped[c.Role] && (monitored == nil || monitored.MatchString(c.Name))
	}
}

// applyQualifiers adds the keys that qualify a policy: the workload's, then the container's.
func (r *reader) applyQualifiers(rule Rule, c Container) Rule {
	rule.Container, rule.Role = c.Name, c.Role
	rule.suffix = r.defaultsFor(c.Name).suffix
	for _, scope := range []string{"", c.Name} {
		rule.matchTag = readFor(r, keyMatchTag, scope, rule.matchTag, parseBool)
		rule.suffix = readFor(r, keyMatchPreRelease, scope, rule.suffix, oneOf(suffixSame, suffixVariant, suffixAny))
		rule.allow = readFor(r, keyAllowTags, scope, rule.allow, parseGlobs)
		rule.ignore = readFor(r, keyIgnoreTags, scope, rule.ignore, parseGlobs)
	}
	switch rule.kind {
	case kindAll:
		rule.suffix = suffixAny
	case kindForce:
		rule.suffix = suffixVariant
	}
	return rule
}

func (r *reader) readTriggers(s *Settings, defaults Defaults) {
	trigger := read(r, keyTrigger, "", oneOf(triggerPoll, triggerWebhook, triggerKeelDefault))
	polls := cmp.Or(trigger, r.defaultsFor("").trigger) == triggerPoll
	s.Poll = polls && !defaults.NoPolling
	schedule, scheduled := r.find(keyPollSchedule, "")
	s.Schedule = read(r, keyPollSchedule, defaults.Schedule, func(text string) (Schedule, error) {
		return parseSchedule(text, schedule.prefix != prefixSkeg)
	})
	if scheduled && !polls && trigger == "" {
		r.warn(schedule, "has no effect: under keel.sh/policy, polling needs trigger: poll")
	}
	s.PullSecret = read(r, keyImagePullSecret, "", parseSecretName)
	s.Check = read(r, keyCheck, "", parseText)
}

func (r *reader) readRollout(s *Settings) {
	s.Strategy = read(r, keyStrategy, StrategyAuto, oneOf(StrategyAuto, StrategyTerminate, StrategyRestart, StrategyPin))
	s.Timeout = read(r, keyTimeout, 0, parseTimeout)
	s.MaxRestarts = read(r, keyMaxRestarts, DefaultMaxRestarts, parseMaxRestarts)
	s.FailFast = read(r, keyFailFast, false, parseBool)
	s.OnFailure = read(r, keyOnFailure, "", oneOf(OnFailureHold, OnFailureRollback))
	s.OnRevert = read(r, keyOnRevert, r.defaultsFor("").onRevert, oneOf(OnRevertHold, OnRevertReapply))
}
