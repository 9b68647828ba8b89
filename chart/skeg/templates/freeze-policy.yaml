{{- /* The freezer role can patch Namespaces, and only this policy limits that, so the two come together. */}}
{{- if include "skeg.hasFreezer" . -}}
{{- $name := printf "%s-freezer.%s" (include "skeg.fullname" .) .Release.Namespace -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "skeg.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces]
        operations: [UPDATE]
  # Nothing below these conditions is evaluated for anyone else. A role with a wildcard has the verb freeze too, but
  # then it also has update.
  matchConditions:
    - name: a-freezer
      expression: >-
        authorizer.group('').resource('namespaces').namespace(request.name).name(request.name).check('freeze').allowed()
    - name: not-an-editor-of-the-namespace
      expression: >-
        !authorizer.group('').resource('namespaces').namespace(request.name).name(request.name).check('update').allowed()
  variables:
    - name: before
      expression: dyn(oldObject).metadata
    - name: after
      expression: dyn(object).metadata
    - name: notesBefore
      expression: variables.before.?annotations.orValue({})
    - name: notes
      expression: variables.after.?annotations.orValue({})
    - name: written
      expression: variables.notes.filter(key, variables.notesBefore[?key] != variables.notes[?key])
    - name: removed
      expression: variables.notesBefore.filter(key, !(key in variables.notes))
  validations:
    # The API server itself keeps a Namespace's spec and status from changing in this request.
    - expression: >-
        [variables.before, variables.after].all(metadata, metadata.all(field,
        field in ['annotations', 'managedFields', 'resourceVersion'] || variables.before[?field] == variables.after[?field])) &&
        variables.written.all(key, key.matches('^skeg[.]dev/freeze-(until|reason|by|all-since)$')) &&
        variables.removed.all(key, key.lowerAscii().startsWith('skeg.dev/freeze'))
      reason: Forbidden
      message: only the skeg.dev/freeze-* annotations of a Namespace are yours to change
    - expression: >-
        (size(variables.written) == 0 && size(variables.removed) == 0) ||
        !variables.notes.exists(key, key.startsWith('skeg.dev/freeze-')) ||
        variables.notes[?'skeg.dev/freeze-by'].orValue('') == request.userInfo.username
      reason: Forbidden
      messageExpression: "'skeg.dev/freeze-by must be your own name, ' + request.userInfo.username"
---
# The binding has no selector, since the role can be bound for any namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "skeg.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
