{{/* What the daemon needs in a watched namespace. internal/kube has the same list, and a test compares them. */}}
{{- define "skeg.daemonRules" -}}
{{- $writes := not .Values.dryRun -}}
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets]
  verbs: [get, list, watch{{ if $writes }}, patch{{ end }}]
- apiGroups: [batch]
  resources: [cronjobs]
  verbs: [get, list, watch{{ if $writes }}, patch{{ end }}]
- apiGroups: [apps]
  resources: [replicasets, controllerrevisions]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get]
{{- range $resource, $access := dict "secrets" .Values.rbac.secrets "configmaps" .Values.rbac.configMaps }}
{{- if $access.enabled }}
- apiGroups: [""]
  resources: [{{ $resource }}]
  {{- with $access.names }}
  resourceNames: {{ toJson . }}
  {{- end }}
  verbs: [get]
{{- end }}
{{- end }}
{{- /* No API request uses the verb manage. The admission policy checks for it to tell a daemon from a person. */}}
- apiGroups: [skeg.dev]
  resources: [imageupdates]
  verbs: [list, watch{{ if $writes }}, get, create, update, delete, manage{{ end }}]
{{- if $writes }}
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
- apiGroups: [""]
  resources: [events]
  verbs: [get, list, create, patch]
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get]
{{- if .Values.failureLogLines }}
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
{{- end }}
{{- end }}
{{- end }}

{{/* Access to the daemon's Lease and its two ConfigMaps. RBAC cannot restrict create by resource name. */}}
{{- define "skeg.releaseNamespaceRules" -}}
{{- $name := include "skeg.fullname" . -}}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ $name }}-inbox]
  verbs: [list, watch, patch]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ $name }}-baselines]
  verbs: [get, update]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ quote $name }}]
  verbs: [get, update]
{{- end }}

{{- define "skeg.helmRules" -}}
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, update, delete]
{{- end }}

{{- define "skeg.gitopsRules" -}}
{{- $syncs := and (.Values.gitops).requestSync (not .Values.dryRun) -}}
- apiGroups: [kustomize.toolkit.fluxcd.io]
  resources: [kustomizations]
  verbs: [get]
- apiGroups: [helm.toolkit.fluxcd.io]
  resources: [helmreleases]
  verbs: [get]
- apiGroups: [source.toolkit.fluxcd.io]
  resources: [gitrepositories]
  verbs: [get{{ if $syncs }}, patch{{ end }}]
- apiGroups: [argoproj.io]
  resources: [applications]
  verbs: [get{{ if $syncs }}, patch{{ end }}]
{{- end }}

{{/* Takes the name of one Namespace, which a Role in it can grant, or "" for all of them. */}}
{{- define "skeg.namespaceReadRules" -}}
- apiGroups: [""]
  resources: [namespaces]
  {{- if . }}
  resourceNames: [{{ quote . }}]
  verbs: [get, watch]
  {{- else }}
  verbs: [get, list, watch]
  {{- end }}
{{- end }}

{{- define "skeg.nodeRules" -}}
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
{{- end }}

{{/* Reading the CRD lets the daemon refuse to start on one so old that it would drop fields of the records. */}}
{{- define "skeg.crdRules" -}}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [imageupdates.skeg.dev]
  verbs: [get]
{{- end }}

{{- define "skeg.viewerRules" -}}
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets, replicasets, controllerrevisions]
  verbs: [get, list, watch]
- apiGroups: [batch]
  resources: [cronjobs, jobs]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [pods, events]
  verbs: [get, list, watch]
- apiGroups: [skeg.dev]
  resources: [imageupdates]
  verbs: [get, list, watch]
{{- end }}

{{- define "skeg.approverRules" -}}
{{ include "skeg.viewerRules" . }}
- apiGroups: [skeg.dev]
  resources: [imageupdates]
  verbs: [create, update, patch]
{{- end }}

{{/* Takes a Namespace's name, or "" for all. No API request uses the verb freeze. An admission policy checks for it. */}}
{{- define "skeg.freezerRules" -}}
- apiGroups: [""]
  resources: [namespaces]
  {{- if . }}
  resourceNames: [{{ quote . }}]
  {{- end }}
  verbs: [patch, freeze]
{{- end }}

{{- define "skeg.hasFreezer" -}}
{{- if and .Values.rbac.create .Values.rbac.userRoles }}
{{- include "skeg.clusterWide" (list .Values.admissionPolicy.enabled .) }}
{{- end }}
{{- end }}

{{/* Takes root, name, rules, and perhaps namespace and bind. With no namespace it is a ClusterRole. */}}
{{- define "skeg.role" }}
{{- $kind := ternary "Role" "ClusterRole" (not (empty .namespace)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "skeg.roleMetadata" . }}
rules: {{- trim .rules | nindent 2 }}
{{- if .bind }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "skeg.roleMetadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote .name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "skeg.serviceAccountName" .root | quote }}
    namespace: {{ quote .root.Release.Namespace }}
{{- end }}
{{- end }}

{{- define "skeg.roleMetadata" -}}
metadata:
  name: {{ quote .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "skeg.labels" .root | nindent 4 }}
{{- end }}
