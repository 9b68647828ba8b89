---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
    skeg.dev/schema-revision: "2"
  name: imageupdates.skeg.dev
spec:
  group: skeg.dev
  names:
    kind: ImageUpdate
    listKind: ImageUpdateList
    plural: imageupdates
    shortNames:
    - iu
    singular: imageupdate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.summary.workload
      name: Workload
      type: string
    - jsonPath: .status.summary.from
      name: From
      type: string
    - jsonPath: .status.summary.to
      name: To
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.summary.ready
      name: Ready
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.trigger
      name: Trigger
      priority: 1
      type: string
    - jsonPath: .spec.strategy
      name: Strategy
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ImageUpdate is the record of one image update of one workload. Skeg creates it before it changes the workload.
          Users create only blocks, which ban an image and may ask for a rollback that Skeg checks. Creating any other
          ImageUpdate or editing its images deploys nothing, because Skeg deploys only what the policy chooses. Several records of one workload can be Rolling at once if they are for different containers.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec describes the update, and holds the votes and requests
              that users have added.
            properties:
              by:
                description: |-
                  By is the sender of the webhook, or the name of the user who requested the retry, the rollback or the block. It
                  is empty otherwise.
                type: string
              containers:
                description: |-
                  Containers lists the containers and image volumes that are updated together. Once the record exists, the
                  containers that it names and their target tags and digests never change.
                items:
                  description: ContainerUpdate describes the change to the image of
                    one container or image volume.
                  properties:
                    announcedAt:
                      description: |-
                        AnnouncedAt is the time at which an authenticated webhook announced the target tag. It is unset if no such
                        webhook was received.
                      format: date-time
                      type: string
                    from:
                      description: From is the image that the container had before
                        this update.
                      properties:
                        digest:
                          description: Digest is the digest of the image. It is empty
                            if it is unknown, for example because no pod reported
                            it.
                          type: string
                        image:
                          description: Image is the image reference as it is written
                            in the workload's pod template.
                          type: string
                        tag:
                          description: Tag is the tag of the image.
                          type: string
                      required:
                      - image
                      type: object
                    lastGood:
                      description: |-
                        LastGood is the image that a rollback of this update restores. It can differ from the previous image, for
                        example if the update before this one did not succeed.
                      properties:
                        digest:
                          description: Digest is the digest of the image. It is empty
                            if it is unknown, for example because no pod reported
                            it.
                          type: string
                        image:
                          description: Image is the image reference as it is written
                            in the workload's pod template.
                          type: string
                        tag:
                          description: Tag is the tag of the image.
                          type: string
                      required:
                      - image
                      type: object
                    name:
                      description: Name is the name of the container, init container
                        or image volume in the pod template.
                      type: string
                    temporaryPin:
                      description: |-
                        TemporaryPin is true if Skeg added a digest to the image reference for this update only, as it does to roll back
                        a tag that has moved. The next update removes the digest.
                      type: boolean
                    to:
                      description: To is the target of this update. Its tag and digest
                        never change once the record exists.
                      properties:
                        digest:
                          description: Digest is the digest of the image. It is empty
                            if it is unknown, for example because no pod reported
                            it.
                          type: string
                        image:
                          description: Image is the image reference as it is written
                            in the workload's pod template.
                          type: string
                        tag:
                          description: Tag is the tag of the image.
                          type: string
                      required:
                      - image
                      type: object
                  required:
                  - from
                  - lastGood
                  - name
                  - to
                  type: object
                minItems: 1
                type: array
              requests:
                description: |-
                  Requests lists the retries and rollbacks that users have requested, oldest first. For each container, only the
                  last request that concerns it is in effect. The skeg retry and skeg rollback commands add them.
                items:
                  description: Request is a user's request to retry or roll back an
                    update.
                  properties:
                    action:
                      description: |-
                        Action is Retry, which unblocks the target image so that Skeg can deploy it again, or Rollback, which blocks the
                        target image and restores the last good one.
                      enum:
                      - Retry
                      - Rollback
                      type: string
                    at:
                      description: At is the time at which the user made the request.
                      format: date-time
                      type: string
                    by:
                      description: By is the name of the user who made the request,
                        as Kubernetes authenticated it.
                      maxLength: 512
                      type: string
                    image:
                      description: |-
                        Image limits the request to the containers whose to.image is this one. If it is empty, the request concerns
                        all of the record's containers.
                      maxLength: 1024
                      type: string
                  required:
                  - action
                  - at
                  - by
                  type: object
                maxItems: 100
                type: array
              rollbackOf:
                description: |-
                  RollbackOf is the name of the ImageUpdate that this one rolls back. It is empty unless this update is a
                  rollback.
                type: string
              sequence:
                description: Sequence numbers the records of a workload in the order
                  in which they were created, starting at 1.
                format: int64
                type: integer
              strategy:
                description: |-
                  Strategy is how the pods are moved to the new image: "patch" writes a tag to the workload, "pin" writes a tag
                  and a digest, "terminate" evicts the old pods without changing the workload, and "restart" sets an annotation on
                  the pod template.
                type: string
              trigger:
                description: |-
                  Trigger is what caused the update: "poll" (a scheduled check of the registry), "webhook", "drift" (the pods were
                  found to run another image than their tag points to), "check" (the skeg check command), "retry" (a user's
                  request), "reapply" (another tool reverted an update) or "rollback". Two triggers mark a record that is no update:
                  "block" (a user has banned the target image) and "baseline" (the tags that a newest policy has seen).
                type: string
              votes:
                description: |-
                  Votes lists the approvals and rejections of this update, at most one for each user. The skeg approve and skeg
                  reject commands add them.
                items:
                  description: Vote is one user's approval or rejection of a Pending
                    update.
                  properties:
                    at:
                      description: At is the time at which the user voted.
                      format: date-time
                      type: string
                    by:
                      description: By is the name of the user who voted, as Kubernetes
                        authenticated it.
                      maxLength: 512
                      minLength: 1
                      type: string
                    decision:
                      description: Decision is Approve or Reject.
                      enum:
                      - Approve
                      - Reject
                      type: string
                    digests:
                      description: |-
                        Digests lists the target digests that the user voted on, in the order of spec.containers. The vote counts only
                        if they match the targets of this record.
                      items:
                        type: string
                      type: array
                  required:
                  - at
                  - by
                  - decision
                  - digests
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - by
                x-kubernetes-list-type: map
              workload:
                description: Workload identifies the workload that is updated. It
                  is in the same namespace as this record.
                properties:
                  kind:
                    description: Kind is the kind of the workload, such as Deployment
                      or StatefulSet.
                    type: string
                  name:
                    description: Name is the name of the workload.
                    type: string
                required:
                - kind
                - name
                type: object
            required:
            - containers
            - sequence
            - strategy
            - trigger
            - workload
            type: object
          status:
            description: Status is the progress and the result of the update. Only
              Skeg writes it.
            properties:
              completedLateAt:
                description: |-
                  CompletedLateAt is the time at which the new pods became available, if that happened after the update had ended
                  as Failed or TimedOut. The phase does not change in that case.
                format: date-time
                type: string
              conditions:
                description: |-
                  Conditions holds the conditions Finished, Succeeded and Failed, for use with kubectl wait. An update that timed
                  out through no fault of its image also has the condition Resumable. Once its pods are ready, an update has the
                  condition Stable, which is Unknown during the soak, True after it, and False if the image has regressed.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              finishedAt:
                description: FinishedAt is the time at which the update reached a
                  final phase.
                format: date-time
                type: string
              heldUntil:
                description: |-
                  HeldUntil is the time at which the gate that holds a Pending update opens, or at which its request for approval
                  expires. It is unset if that time is unknown, and in every other phase.
                format: date-time
                type: string
              message:
                description: Message is a human-readable explanation of the phase.
                  Its wording can change between releases.
                type: string
              notices:
                description: Notices lists the notifications about this update, and
                  the receivers to which each has yet to be delivered.
                items:
                  description: Notice is one notification about an update. Skeg stores
                    it before sending it, so that a restart does not lose it.
                  properties:
                    at:
                      description: At is the time at which the event happened.
                      format: date-time
                      type: string
                    detail:
                      description: Detail is the human-readable text of the notification.
                        It is removed once no delivery is outstanding.
                      type: string
                    event:
                      description: Event is what happened, such as Started, Waiting
                        or RolledBack, or the name of a final phase.
                      type: string
                    reason:
                      description: Reason is a CamelCase identifier for the cause
                        of the event. It can be empty.
                      type: string
                    undelivered:
                      description: Undelivered lists the names of the receivers to
                        which the notification has yet to be delivered.
                      items:
                        type: string
                      type: array
                  required:
                  - at
                  - event
                  type: object
                type: array
              override:
                description: Override is set if a user or another tool has changed
                  the image that this update wrote to the workload.
                properties:
                  at:
                    description: At is the time at which Skeg noticed the change.
                    format: date-time
                    type: string
                  images:
                    description: Images lists the images that the workload had after
                      the change, in the order of spec.containers.
                    items:
                      type: string
                    type: array
                  manager:
                    description: Manager is the field manager that made the change.
                      It is empty if it is unknown.
                    type: string
                  reapply:
                    description: |-
                      Reapply is true if Skeg may apply the reverted update one more time, because the workload's on-revert setting is
                      "reapply".
                    type: boolean
                  reverted:
                    description: Reverted is true if the change restored an older
                      image, or undid the restart that this update made.
                    type: boolean
                required:
                - at
                type: object
              phase:
                description: |-
                  Phase is the stage that the update has reached. It is Pending while the update waits to start, and Rolling while
                  it is in progress. The other phases are final: Succeeded (the new pods are available), Failed, TimedOut, Applied
                  (the change was made, but there are no pods to verify or Kubernetes does not replace them all), Superseded
                  (another change replaced the update), Rejected (a user voted against it) and Expired (it was not approved in
                  time). A record whose trigger is "block" or "baseline" changes nothing, and is Recorded.
                type: string
              reason:
                description: |-
                  Reason is a CamelCase identifier that says why the update is in its phase, such as AwaitingApproval. It is
                  stable across releases, so programs can rely on it.
                type: string
              rollout:
                description: Rollout is the progress of the update. It is unset until
                  the update starts.
                properties:
                  available:
                    description: Available is the number of available pods that run
                      the target images.
                    format: int32
                    type: integer
                  clockStopped:
                    description: ClockStopped is true while the timeout is suspended,
                      for example because the workload is paused.
                    type: boolean
                  generation:
                    description: |-
                      Generation is the workload's generation at which the pod template first showed the change. It is zero before
                      then.
                    format: int64
                    type: integer
                  lastProgressAt:
                    description: |-
                      LastProgressAt is the time from which the rollout's timeout is measured. It is reset when mostAvailable
                      increases, and when the timeout resumes after it was suspended.
                    format: date-time
                    type: string
                  mostAvailable:
                    description: |-
                      MostAvailable is the highest number of pods that have been available on the target images at once. Only a number
                      above it counts as progress. It is lowered if the workload is scaled down.
                    format: int32
                    type: integer
                  newestPodAtStart:
                    description: |-
                      NewestPodAtStart is the creation time of the newest pod that existed when the rollout started. Pods that were
                      created later count as replacements. Comparing creation times avoids any dependence on Skeg's own clock.
                    format: date-time
                    type: string
                  order:
                    description: |-
                      Order numbers the rollouts of a workload in the order in which they started. It can differ from the order of
                      spec.sequence, because an update that a gate held can start after one that was created later.
                    format: int64
                    type: integer
                  staleRetries:
                    description: |-
                      StaleRetries is the number of times since the last progress that Skeg has tried again to replace a pod, for
                      example because its replacement started with the old image.
                    format: int32
                    type: integer
                  startedAt:
                    description: StartedAt is the time at which the rollout started.
                    format: date-time
                    type: string
                  wanted:
                    description: |-
                      Wanted is the number of pods that must be available on the target images for the rollout to complete. It changes
                      if the workload is scaled.
                    format: int32
                    type: integer
                required:
                - available
                - lastProgressAt
                - order
                - startedAt
                - wanted
                type: object
              summary:
                description: Summary holds short texts for the columns of kubectl
                  get. Programs should read the other fields instead.
                properties:
                  from:
                    description: From is a short form of the previous images, separated
                      by commas.
                    type: string
                  ready:
                    description: Ready is the number of available pods on the target
                      images and the number that are wanted, such as "2/3".
                    type: string
                  to:
                    description: To is a short form of the target images, separated
                      by commas.
                    type: string
                  workload:
                    description: Workload is the kind and name of the workload, such
                      as "deployment/web".
                    type: string
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
