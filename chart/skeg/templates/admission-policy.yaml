{{- if include "skeg.clusterWide" (list .Values.admissionPolicy.enabled .) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "skeg.globalName" . }}
  labels: {{- include "skeg.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [skeg.dev]
        apiVersions: [v1alpha1]
        resources: [imageupdates]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    # Daemons are recognized by a permission instead of by name, so that each release's daemon passes every policy.
    - name: not-a-daemon
      expression: >-
        !authorizer.group('skeg.dev').resource('imageupdates').namespace(request.namespace).check('manage').allowed()
    # The garbage collector and the namespace controller may delete anything, this policy included.
    - name: not-the-clusters-cleanup
      expression: >-
        !authorizer.group('*').resource('*').check('delete').allowed()
  variables:
    - name: edit
      expression: request.operation == 'UPDATE'
    - name: before
      expression: dyn(oldObject)
    - name: after
      expression: dyn(object)
    {{- range list "votes" "requests" }}
    - name: {{ . }}Before
      expression: variables.before.spec.?{{ . }}.orValue([])
    - name: {{ . }}
      expression: variables.after.spec.?{{ . }}.orValue([])
    {{- end }}
    - name: votesChange
      expression: variables.edit && variables.votes != variables.votesBefore
    - name: requestsChange
      expression: variables.edit && variables.requests != variables.requestsBefore
    - name: lastVote
      expression: variables.votes[size(variables.votes) - 1]
    - name: ownRejections
      expression: variables.votes.filter(v, v.by == request.userInfo.username && v.decision == 'Reject')
    - name: withdrawsApproval
      expression: >-
        size(variables.ownRejections) == 1 && variables.votes == variables.votesBefore.map(v,
        v.by == request.userInfo.username && v.decision == 'Approve' ? variables.ownRejections[0] : v)
    - name: vote
      expression: "variables.withdrawsApproval ? variables.ownRejections[0] : variables.lastVote"
    - name: newRequest
      expression: variables.requests[size(variables.requests) - 1]
    - name: addsVote
      expression: size(variables.votes) > 0 && variables.votes == variables.votesBefore + [variables.lastVote]
    - name: addsRequest
      expression: size(variables.requests) > 0 && variables.requests == variables.requestsBefore + [variables.newRequest]
    - name: block
      expression: request.operation == 'CREATE' && variables.after.spec.trigger == 'block'
  validations:
    - expression: variables.edit || variables.block
      reason: Forbidden
      message: only Skeg creates and deletes an ImageUpdate, except that skeg block creates one; skeg retry lifts a block
    # The fields are listed, so one that a later version adds is refused. A huge sequence would overflow the next one.
    - expression: >-
        !variables.block || (
        variables.after.spec.all(field,
        field in ['workload', 'sequence', 'containers', 'trigger', 'by', 'strategy', 'requests']) &&
        variables.after.spec.containers.all(c, c.all(field, field in ['name', 'from', 'to', 'lastGood'])) &&
        variables.after.spec.sequence > 0 && variables.after.spec.sequence < 1000000000 &&
        variables.after.?status.orValue({}).all(field, field == 'summary' && size(variables.after.status.summary) == 0))
      reason: Forbidden
      message: a block names a workload and its images, and has no votes, rollbackOf or status
    - expression: >-
        !variables.block || (variables.after.spec.?by.orValue('') == request.userInfo.username &&
        variables.requests.all(r, r.by == request.userInfo.username))
      reason: Forbidden
      messageExpression: "'by must be your own name, ' + request.userInfo.username"
    - expression: >-
        !variables.block || (size(variables.requests) <= 1 && variables.requests.all(r, r.action == 'Rollback'))
      reason: Forbidden
      message: a new block has at most one request, for a rollback
    - expression: >-
        !variables.block || (size(variables.after.metadata.?finalizers.orValue([])) == 0 &&
        variables.after.metadata.?annotations.orValue({}).all(key, !key.startsWith('skeg.dev/')))
      reason: Forbidden
      message: a block has no finalizers and no skeg.dev/ annotations
    # Commands find a workload's records by the label. A name of over 63 characters does not fit in one.
    - expression: >-
        !variables.block || [variables.after.spec.workload].all(workload,
        (size(workload.name) > 63 || variables.after.metadata.?labels[?'skeg.dev/workload'].orValue('') == workload.name) &&
        variables.after.metadata.?ownerReferences.orValue([]).map(owner,
        owner.kind == workload.kind && owner.name == workload.name && !owner.?blockOwnerDeletion.orValue(false)) == [true])
      reason: Forbidden
      message: a block has its workload as its one owner, and in the label skeg.dev/workload
    # Every field is compared, so one that a later version adds is covered too.
    - expression: >-
        !variables.edit ||
        [variables.before.spec, variables.after.spec].all(spec, spec.all(field,
        field in ['votes', 'requests'] || variables.before.spec[?field] == variables.after.spec[?field]))
      reason: Forbidden
      message: only spec.votes and spec.requests are yours to change
    - expression: >-
        !variables.edit || variables.before.?status.orValue({}) == variables.after.?status.orValue({})
      reason: Forbidden
      message: only Skeg changes the status
    - expression: >-
        !variables.edit || ['labels', 'ownerReferences', 'finalizers'].all(field,
        variables.before.metadata[?field] == variables.after.metadata[?field])
      reason: Forbidden
      message: only Skeg changes the labels, owners and finalizers
    - expression: >-
        !variables.edit || [variables.before, variables.after].all(version, version.metadata.?annotations.orValue({}).all(key,
        !key.startsWith('skeg.dev/') ||
        variables.before.metadata.?annotations[?key] == variables.after.metadata.?annotations[?key]))
      reason: Forbidden
      message: only Skeg changes the skeg.dev/ annotations
    - expression: >-
        !(variables.votesChange && variables.requestsChange) &&
        (!variables.votesChange || variables.addsVote || variables.withdrawsApproval) &&
        (!variables.requestsChange || variables.addsRequest)
      reason: Forbidden
      message: add one vote or one request at the end, or turn your own approval into a rejection, and change no other
    - expression: >-
        (!variables.votesChange || variables.vote.by == request.userInfo.username) &&
        (!variables.requestsChange || variables.newRequest.by == request.userInfo.username)
      reason: Forbidden
      messageExpression: "'by must be your own name, ' + request.userInfo.username"
    - expression: >-
        !variables.votesChange || variables.before.?status.?phase.orValue('') == 'Pending'
      reason: Forbidden
      message: only a Pending update takes votes
    - expression: >-
        !variables.votesChange ||
        variables.vote.digests == variables.before.spec.containers.map(c, c.to.?digest.orValue(''))
      reason: Forbidden
      message: a vote must name the digests of the update's targets, in order
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "skeg.globalName" . }}
  labels: {{- include "skeg.labels" . | nindent 4 }}
spec:
  policyName: {{ include "skeg.globalName" . }}
  validationActions: [Deny]
  {{- if .Values.admissionPolicy.namespaceSelector }}
  matchResources:
    namespaceSelector: {{- toYaml .Values.admissionPolicy.namespaceSelector | nindent 6 }}
  {{- else if .Values.watchNamespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ uniq .Values.watchNamespaces | toJson }}}
  {{- end }}
{{- end }}
