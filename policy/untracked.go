package policy

// UntrackedByDefault is for a container or image volume that Parse gave no rule. It reports whether that is
// only because of a default, and not because a setting excludes the container. If turning on one switch would
// bring the container under the workload's policy, switchKey is that key without its prefix, such as "init-containers".
func UntrackedByDefault(m Metadata, c Container) (switchKey string, byDefault bool) {
	r := newReader(m)
	if _, hasOwnPolicy := r.find(keyPolicy, c.Name); hasOwnPolicy {
		return "", false
	}
	if monitored := read(r, keyMonitorContainers, nil, parseRegexp); monitored != nil && !monitored.MatchString(c.Name) {
		return "", false
	}
	roleSwitch := switchFor(c.Role)
	if switchedOff := !read(r, roleSwitch, true, parseBool); switchedOff {
		return "", false
	}
	if shared, _ := r.find(keyPolicy, ""); shared.value == "" {
		return "", true // Only other containers have a policy, so no switch would help.
	}
	if read(r, keyPolicy, Rule{}, parsePolicy).kind == kindNever {
		return "", false
	}
	return string(roleSwitch), true
}

// switchFor returns the key that decides whether the workload's policy covers a role. Ordinary containers have none.
func switchFor(role Role) key {
	switch role {
	case RoleInit, RoleSidecar:
		return keyInitContainers
	case RoleVolume:
		return keyImageVolumes
	default:
		return ""
	}
}
