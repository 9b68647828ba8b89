---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
    skeg.dev/schema-revision: "1"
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
          ImageUpdate records one update of one workload. It is memory, not a command:
          Skeg deploys only what the workload's policy chooses.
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
            description: ImageUpdateSpec says what changes and why. People add votes
              and requests; Skeg writes the rest.
            properties:
              by:
                description: By names the webhook's sender, or the person who asked.
                type: string
              containers:
                description: Containers lists the containers and image volumes that
                  change together.
                items:
                  description: ContainerUpdate is the change to one container or image
                    volume.
                  properties:
                    announcedAt:
                      description: AnnouncedAt is when an authenticated webhook named
                        the tag, if one did.
                      format: date-time
                      type: string
                    from:
                      description: Image is one state of a container's image.
                      properties:
                        digest:
                          description: Digest is empty if no pod showed it.
                          type: string
                        image:
                          description: Image is the reference as the workload's spec
                            has it.
                          type: string
                        tag:
                          type: string
                      required:
                      - image
                      type: object
                    lastGood:
                      description: LastGood is what a rollback returns to. It differs
                        from From if an earlier update did not finish.
                      properties:
                        digest:
                          description: Digest is empty if no pod showed it.
                          type: string
                        image:
                          description: Image is the reference as the workload's spec
                            has it.
                          type: string
                        tag:
                          type: string
                      required:
                      - image
                      type: object
                    name:
                      type: string
                    temporaryPin:
                      description: TemporaryPin is true if Skeg pinned To for this
                        update alone, as for a rollback. The next one removes the
                        pin.
                      type: boolean
                    to:
                      description: Image is one state of a container's image.
                      properties:
                        digest:
                          description: Digest is empty if no pod showed it.
                          type: string
                        image:
                          description: Image is the reference as the workload's spec
                            has it.
                          type: string
                        tag:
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
                description: Requests has what people asked for, oldest first. The
                  last one holds.
                items:
                  description: Request is a person's wish about an update that has
                    begun or ended.
                  properties:
                    action:
                      description: Action is what a Request asks for.
                      enum:
                      - Retry
                      - Rollback
                      type: string
                    at:
                      format: date-time
                      type: string
                    by:
                      description: By is the user name that Kubernetes authenticated.
                      maxLength: 512
                      type: string
                  required:
                  - action
                  - at
                  - by
                  type: object
                maxItems: 100
                type: array
              rollbackOf:
                description: RollbackOf names the record that this one undoes.
                type: string
              sequence:
                description: Sequence numbers a workload's records in the order of
                  their creation.
                format: int64
                type: integer
              strategy:
                description: Strategy says how the pods are brought to the new image.
                type: string
              trigger:
                description: Trigger says what led to an update.
                type: string
              votes:
                description: Votes has at most one vote for each person.
                items:
                  description: Vote is one person's answer to a request for approval.
                  properties:
                    at:
                      format: date-time
                      type: string
                    by:
                      description: By is the user name that Kubernetes authenticated.
                      maxLength: 512
                      minLength: 1
                      type: string
                    decision:
                      description: Decision is for or against.
                      enum:
                      - Approve
                      - Reject
                      type: string
                    digests:
                      description: Digests are those of the record's targets, in order.
                        A vote for others does not count.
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
                description: WorkloadRef names a workload in the record's namespace.
                properties:
                  kind:
                    type: string
                  name:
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
            description: ImageUpdateStatus is what Skeg has observed and done.
            properties:
              completedLateAt:
                description: CompletedLateAt is when the pods became ready after all,
                  following Failed or TimedOut.
                format: date-time
                type: string
              conditions:
                description: Conditions has Finished, Succeeded and Failed, for kubectl
                  wait.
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
                format: date-time
                type: string
              heldUntil:
                description: HeldUntil is when the gate that holds a Pending update
                  opens or expires, if that is known.
                format: date-time
                type: string
              message:
                description: Message gives the cause in plain words.
                type: string
              notices:
                description: Notices lists what was announced, and who has yet to
                  receive it.
                items:
                  description: Notice is one announcement. It is stored before it
                    is sent, so it survives a restart.
                  properties:
                    at:
                      format: date-time
                      type: string
                    detail:
                      description: Detail is kept until every receiver has the notice.
                      type: string
                    event:
                      type: string
                    reason:
                      type: string
                    undelivered:
                      description: Undelivered names the receivers that have not taken
                        it yet.
                      items:
                        type: string
                      type: array
                  required:
                  - at
                  - event
                  type: object
                type: array
              override:
                description: Override is set once someone else has changed the image
                  that this update wrote.
                properties:
                  at:
                    format: date-time
                    type: string
                  images:
                    description: Images are what the workload had then, in the order
                      of spec.containers.
                    items:
                      type: string
                    type: array
                  manager:
                    description: Manager is the field manager that made it.
                    type: string
                  reapply:
                    description: Reapply is true if Skeg may update once more.
                    type: boolean
                  reverted:
                    description: Reverted is true if it put an older image back.
                    type: boolean
                required:
                - at
                type: object
              phase:
                description: Phase is where an update stands. Every phase but Pending
                  and Rolling is final.
                type: string
              reason:
                description: Reason is a stable word for why the update is in its
                  phase.
                type: string
              rollout:
                description: Rollout is set once the update has begun.
                properties:
                  available:
                    description: Available counts the pods that are available on the
                      target.
                    format: int32
                    type: integer
                  clockStopped:
                    description: ClockStopped is true while the timeout does not count,
                      as under a pause.
                    type: boolean
                  generation:
                    description: Generation is the workload's once the update was
                      applied, and zero before.
                    format: int64
                    type: integer
                  lastProgressAt:
                    description: LastProgressAt is when MostAvailable last rose, or
                      a hold ended. The timeout counts from it.
                    format: date-time
                    type: string
                  mostAvailable:
                    description: MostAvailable is the highest Available so far.
                    format: int32
                    type: integer
                  newestPodAtStart:
                    description: NewestPodAtStart tells replacements from the pods
                      that were there before, by the API server's clock.
                    format: date-time
                    type: string
                  order:
                    description: Order numbers a workload's rollouts as they began.
                      A held record can begin after a later one.
                    format: int64
                    type: integer
                  staleRetries:
                    description: StaleRetries counts the retries since the last progress,
                      as for a replacement that came back on the old image.
                    format: int32
                    type: integer
                  startedAt:
                    format: date-time
                    type: string
                  wanted:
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
                description: Summary is short text for kubectl's columns. Programs
                  should read the other fields.
                properties:
                  from:
                    type: string
                  ready:
                    type: string
                  to:
                    type: string
                  workload:
                    type: string
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
