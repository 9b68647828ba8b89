package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ImageUpdate has no status subresource, so that the spec and the status are written in one request. A crash therefore
// cannot leave a record without its status, and a restored backup includes the status.

// ImageUpdate is the record of one image update of one workload. Skeg creates it before it changes the workload.
// Users create only blocks, which ban an image and may ask for a rollback that Skeg checks. Creating any other
// ImageUpdate or editing its images deploys nothing, because Skeg deploys only what the policy chooses. Several records of one workload can be Rolling at once if they are for different containers.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=iu
// +kubebuilder:metadata:annotations="skeg.dev/schema-revision=2"
// +kubebuilder:printcolumn:name="Workload",type=string,JSONPath=`.status.summary.workload`
// +kubebuilder:printcolumn:name="From",type=string,JSONPath=`.status.summary.from`
// +kubebuilder:printcolumn:name="To",type=string,JSONPath=`.status.summary.to`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.summary.ready`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Trigger",type=string,JSONPath=`.spec.trigger`,priority=1
// +kubebuilder:printcolumn:name="Strategy",type=string,JSONPath=`.spec.strategy`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`,priority=1
type ImageUpdate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec describes the update, and holds the votes and requests that users have added.
	Spec ImageUpdateSpec `json:"spec"`
	// Status is the progress and the result of the update. Only Skeg writes it.
	// +optional
	Status ImageUpdateStatus `json:"status"`
}

// ImageUpdateList is a list of ImageUpdates.
//
// +kubebuilder:object:root=true
type ImageUpdateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	// Items is the list of ImageUpdates.
	Items []ImageUpdate `json:"items"`
}

// ImageUpdateSpec describes what an update changes and why. Users add votes and requests, and Skeg writes the other
// fields.
type ImageUpdateSpec struct {
	// Workload identifies the workload that is updated. It is in the same namespace as this record.
	Workload WorkloadRef `json:"workload"`
	// Sequence numbers the records of a workload in the order in which they were created, starting at 1.
	Sequence int64 `json:"sequence"`
	// Containers lists the containers and image volumes that are updated together. Once the record exists, the
	// containers that it names and their target tags and digests never change.
	// +kubebuilder:validation:MinItems=1
	Containers []ContainerUpdate `json:"containers"`
	// Trigger is what caused the update: "poll" (a scheduled check of the registry), "webhook", "drift" (the pods were
	// found to run another image than their tag points to), "check" (the skeg check command), "retry" (a user's
	// request), "reapply" (another tool reverted an update) or "rollback". Two triggers mark a record that is no update:
	// "block" (a user has banned the target image) and "baseline" (the tags that a newest policy has seen).
	Trigger Trigger `json:"trigger"`
	// By is the sender of the webhook, or the name of the user who requested the retry, the rollback or the block. It
	// is empty otherwise.
	By string `json:"by,omitempty"`
	// Strategy is how the pods are moved to the new image: "patch" writes a tag to the workload, "pin" writes a tag
	// and a digest, "terminate" evicts the old pods without changing the workload, and "restart" sets an annotation on
	// the pod template.
	Strategy Strategy `json:"strategy"`
	// RollbackOf is the name of the ImageUpdate that this one rolls back. It is empty unless this update is a
	// rollback.
	RollbackOf string `json:"rollbackOf,omitempty"`
	// Votes lists the approvals and rejections of this update, at most one for each user. The skeg approve and skeg
	// reject commands add them.
	// +listType=map
	// +listMapKey=by
	// +kubebuilder:validation:MaxItems=100
	Votes []Vote `json:"votes,omitempty"`
	// Requests lists the retries and rollbacks that users have requested, oldest first. For each container, only the
	// last request that concerns it is in effect. The skeg retry and skeg rollback commands add them.
	// +kubebuilder:validation:MaxItems=100
	Requests []Request `json:"requests,omitempty"`
}

// WorkloadRef identifies a workload in the same namespace as the record.
type WorkloadRef struct {
	// Kind is the kind of the workload, such as Deployment or StatefulSet.
	Kind string `json:"kind"`
	// Name is the name of the workload.
	Name string `json:"name"`
}

// ContainerUpdate describes the change to the image of one container or image volume.
type ContainerUpdate struct {
	// Name is the name of the container, init container or image volume in the pod template.
	Name string `json:"name"`
	// From is the image that the container had before this update.
	From Image `json:"from"`
	// To is the target of this update. Its tag and digest never change once the record exists.
	To Image `json:"to"`
	// LastGood is the image that a rollback of this update restores. It can differ from the previous image, for
	// example if the update before this one did not succeed.
	LastGood Image `json:"lastGood"`
	// TemporaryPin is true if Skeg added a digest to the image reference for this update only, as it does to roll back
	// a tag that has moved. The next update removes the digest.
	TemporaryPin bool `json:"temporaryPin,omitempty"`
	// AnnouncedAt is the time at which an authenticated webhook announced the target tag. It is unset if no such
	// webhook was received.
	AnnouncedAt *metav1.MicroTime `json:"announcedAt,omitempty"`
}

// Image identifies the image of a container before or after an update.
type Image struct {
	// Image is the image reference as it is written in the workload's pod template.
	Image string `json:"image"`
	// Tag is the tag of the image.
	Tag string `json:"tag,omitempty"`
	// Digest is the digest of the image. It is empty if it is unknown, for example because no pod reported it.
	Digest string `json:"digest,omitempty"`
}

// Trigger is what caused an update.
type Trigger string

// The triggers.
const (
	TriggerPoll    Trigger = "poll"
	TriggerWebhook Trigger = "webhook"
	// TriggerDrift means that the pods were found to run another image than their tag points to.
	TriggerDrift    Trigger = "drift"
	TriggerCheck    Trigger = "check"
	TriggerRetry    Trigger = "retry"
	TriggerReapply  Trigger = "reapply"
	TriggerRollback Trigger = "rollback"
	// TriggerBlock marks a record that changes nothing, and that bans its target image from the workload.
	TriggerBlock Trigger = "block"
	// TriggerBaseline marks a record that changes nothing, and that stores the order in which tags were first seen.
	TriggerBaseline Trigger = "baseline"
)

// Strategy is how the pods are moved to the new image.
type Strategy string

// The strategies.
const (
	// StrategyPatch writes a new tag to the workload, or removes the digest that a rollback added.
	StrategyPatch Strategy = "patch"
	// StrategyPin writes a tag and a digest to the workload, as tag@digest.
	StrategyPin Strategy = "pin"
	// StrategyTerminate evicts the old pods and does not change the workload.
	StrategyTerminate Strategy = "terminate"
	// StrategyRestart sets an annotation on the pod template, so that the workload's controller replaces the pods.
	StrategyRestart Strategy = "restart"
)

// Vote is one user's approval or rejection of a Pending update.
type Vote struct {
	// By is the name of the user who voted, as Kubernetes authenticated it.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	By string `json:"by"`
	// Decision is Approve or Reject.
	Decision Decision `json:"decision"`
	// Digests lists the target digests that the user voted on, in the order of spec.containers. The vote counts only
	// if they match the targets of this record.
	Digests []string `json:"digests"`
	// At is the time at which the user voted.
	At metav1.Time `json:"at"`
}

// Decision says whether a vote approves or rejects an update.
//
// +kubebuilder:validation:Enum=Approve;Reject
type Decision string

// The decisions.
const (
	DecisionApprove Decision = "Approve"
	DecisionReject  Decision = "Reject"
)

// Request is a user's request to retry or roll back an update.
type Request struct {
	// Action is Retry, which unblocks the target image so that Skeg can deploy it again, or Rollback, which blocks the
	// target image and restores the last good one.
	Action Action `json:"action"`
	// By is the name of the user who made the request, as Kubernetes authenticated it.
	// +kubebuilder:validation:MaxLength=512
	By string `json:"by"`
	// At is the time at which the user made the request.
	At metav1.Time `json:"at"`
	// Image limits the request to the containers whose to.image is this one. If it is empty, the request concerns
	// all of the record's containers.
	// +kubebuilder:validation:MaxLength=1024
	Image string `json:"image,omitempty"`
}

// Action is what a Request asks for.
//
// +kubebuilder:validation:Enum=Retry;Rollback
type Action string

// The actions.
const (
	// ActionRetry unblocks the record's target image, so that Skeg can deploy it again.
	ActionRetry Action = "Retry"
	// ActionRollback blocks the record's target image and restores the last good one.
	ActionRollback Action = "Rollback"
)
