package policy

import "time"

// Metadata is the part of a workload that its settings are read from.
type Metadata struct {
	Annotations, Labels map[string]string
	Containers          []Container
	// Namespace is nil if the workload's Namespace has no settings.
	Namespace *Namespace
	// Self names the workload, so that its Namespace's after setting does not make it wait for itself.
	Self Upstream
	// Owned is true if another object controls the workload. Its Namespace's policy then leaves
	// it out, since the owner would undo each update and restart the pods a second time.
	Owned bool
}

// Container is anything in a pod that has an image.
type Container struct {
	Name string
	Role Role
}

// Role is the place of an image in a pod.
type Role string

// The roles. A sidecar is an init container with restartPolicy Always.
const (
	RoleMain    Role = "main"
	RoleInit    Role = "init"
	RoleSidecar Role = "sidecar"
	RoleVolume  Role = "volume"
)

// Strategy is how a new digest under the same tag reaches the pods.
type Strategy string

// The strategies.
const (
	StrategyAuto      Strategy = "auto"
	StrategyTerminate Strategy = "terminate"
	StrategyRestart   Strategy = "restart"
	StrategyPin       Strategy = "pin"
)

// OnFailure is what follows an update that failed or timed out.
type OnFailure string

// The answers to a failure.
const (
	OnFailureHold     OnFailure = "hold"
	OnFailureRollback OnFailure = "rollback"
)

// OnRevert is what follows when someone else puts an older image back.
type OnRevert string

// The answers to a revert.
const (
	OnRevertHold    OnRevert = "hold"
	OnRevertReapply OnRevert = "reapply"
)

// Defaults are the daemon's part in every workload's settings.
type Defaults struct {
	// Schedule is for workloads that name none.
	Schedule Schedule
	// NoPolling overrides every workload's trigger.
	NoPolling bool
}

// DefaultMaxRestarts is MaxRestarts for a workload that does not set it.
const DefaultMaxRestarts = 5

// DefaultSoak is Soak for a workload that does not set it.
const DefaultSoak = 10 * time.Minute

// Settings are what a workload's annotations and labels ask for.
type Settings struct {
	// Rules has one rule for each tracked image, in the order of Metadata.Containers.
	Rules []Rule
	// OptedOut is true if no image is tracked, and a setting says so: the policy is never, or updates are paused.
	OptedOut bool
	Poll     bool
	Schedule Schedule
	Strategy Strategy
	// Timeout is zero if it is not set.
	Timeout     time.Duration
	MaxRestarts int32
	FailFast    bool
	// Soak is how long the pods are watched after they have become ready. Zero turns that off.
	Soak time.Duration
	// OnFailure is empty if it is not set: the default depends on the update.
	OnFailure    OnFailure
	OnRevert     OnRevert
	PullSecret   string
	Notify       []string
	ReleaseNotes string
	Gates        Gates
	// WriteBack is nil if the workload has no such setting.
	WriteBack *WriteBack
	// Check is any text; a change of it asks for a poll now.
	Check string
	// Warnings name settings that have no effect, and images that updates will not reach.
	Warnings []string
}

// Managed reports whether any image of the workload is tracked.
func (s Settings) Managed() bool { return len(s.Rules) > 0 }

// Rule returns the rule of a container or image volume, if it is tracked.
func (s Settings) Rule(container string) (Rule, bool) {
	for _, r := range s.Rules {
		if r.Container == container {
			return r, true
		}
	}
	return Rule{}, false
}
