package update

// The reasons for which an update is held, besides those of the gates and of the pods.
const (
	ReasonQueued              = "Queued"
	ReasonStrategyCannotWork  = "StrategyCannotWork"
	ReasonRegistryUnavailable = "RegistryUnavailable"
	ReasonInvalidSettings     = "InvalidSettings"
	reasonPatchFailing        = "PatchFailing"
	reasonPatchRefused        = "PatchRefused"
)

// The reasons for which an update ends without a verdict from its pods.
const (
	ReasonBlocked           = "Blocked"
	ReasonNewerImage        = "NewerImage"
	ReasonTagMoved          = "TagMoved"
	ReasonRolledBack        = "RolledBack"
	ReasonReverted          = "Reverted"
	ReasonUnmanaged         = "Unmanaged"
	ReasonUpstreamFailed    = "UpstreamFailed"
	reasonChangedByOther    = "ChangedByOther"
	reasonFlappedBack       = "FlappedBack"
	reasonNoLongerWanted    = "NoLongerWanted"
	reasonPullRequestClosed = "PullRequestClosed"
	reasonStatusLost        = "StatusLost"
	reasonVotedDown         = "VotedDown"
)

// reasonTagsSeen is the reason of a baseline record.
const reasonTagsSeen = "TagsSeen"

// The reasons of the condition Stable. After a regression, its reason is that of the pods.
const (
	ReasonSoaking         = "Soaking"
	ReasonSoakInterrupted = "SoakInterrupted"
	reasonStayedUp        = "StayedUp"
	reasonNoSoak          = "NoSoak"
)

// The reasons of warnings, and of notices that come after the verdict.
const (
	ReasonPinMissing           = "PinMissing"
	ReasonRegistryError        = "RegistryError"
	ReasonIgnoredSetting       = "IgnoredSetting"
	reasonExclusiveVolume      = "ExclusiveVolume"
	ReasonFailedLater          = "FailedLater"
	reasonCommitFailedUpstream = "CommitFailedUpstream"
	reasonGateUndone           = "GateUndone"
	reasonPullRequestLeftOpen  = "PullRequestLeftOpen"
	reasonRecordLost           = "RecordLost"
	reasonRecordRefused        = "RecordRefused"
	reasonRegistryWarning      = "RegistryWarning"
	reasonRollbackDelayed      = "RollbackDelayed"
	reasonRollbackImpossible   = "RollbackImpossible"
	reasonSharedOwnership      = "SharedOwnership"
	reasonSlowReads            = "SlowReads"
	reasonUnpinnedTag          = "UnpinnedTag"
	reasonWorkloadDown         = "WorkloadDown"
)

// The reasons for which an update waits on its way through Git or a Helm release. None of them is the image's fault.
const (
	ReasonAwaitingMerge    = "AwaitingMerge"
	ReasonAwaitingSync     = "AwaitingSync"
	ReasonNotSynced        = "NotSynced"
	ReasonWriteBackFailed  = "WriteBackFailed"
	ReasonWriteBackWaiting = "WriteBackWaiting"
)
