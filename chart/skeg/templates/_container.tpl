{{/*
A flag takes precedence over its environment variable. Only values that differ from Skeg's defaults become flags,
so that extraEnv can still set the others.
*/}}
{{- define "skeg.args" -}}
- run
- --instance={{ include "skeg.fullname" . }}
- --leader-elect
{{- range uniq .Values.watchNamespaces }}
- --namespace={{ . }}
{{- end }}
{{- range $flag, $value := dict
  "selector" .Values.labelSelector
  "dry-run" .Values.dryRun
  "max-concurrent-rollouts" .Values.maxConcurrentRollouts
  "record-retention" .Values.recordRetention
  "failure-log-lines" .Values.failureLogLines
  "poll-schedule" .Values.poll.schedule
  "log-level" .Values.log.level
  "log-format" .Values.log.format
  "registry-plain-http" (join "," .Values.registries.plainHTTP)
  "insecure-registry" .Values.registries.insecure
  "notification-level" .Values.notifications.level
  "cluster-name" .Values.notifications.clusterName
  "webhook-log-only" (eq .Values.webhooks.auth "log-only")
  "argocd-namespace" (.Values.gitops).argoCDNamespace
  "helm" (not (empty (.Values.helm).namespaces))
  "helm-namespace" (join "," (.Values.helm).namespaces)
  "ui-actions" .Values.ui.actions
  "ui-url" .Values.ui.url }}
{{- if $value }}
- {{ printf "--%s=%v" $flag $value | quote }}
{{- end }}
{{- end }}
{{- if not .Values.poll.enabled }}
- --poll=false
{{- end }}
{{- range $host, $mirror := .Values.registries.mirrors }}
- {{ printf "--registry-mirror=%s=%s" $host $mirror | quote }}
{{- end }}
{{- range $from, $to := .Values.registries.aliases }}
- {{ printf "--registry-alias=%s=%s" $from $to | quote }}
{{- end }}
{{- range $name, $_ := .Values.upstreams }}
- --upstream={{ $name }}=/etc/skeg/upstreams/{{ $name }}/kubeconfig
{{- end }}
{{- if and .Values.ui.enabled .Values.ui.proxyHeader }}
- --ui-listen=127.0.0.1:9301
- --ui-proxy-header={{ .Values.ui.proxyHeader }}
{{- else if .Values.ui.enabled }}
- --ui-listen=:9301
{{- end }}
{{- range .Values.extraArgs }}
- {{ include "skeg.text" . | quote }}
{{- end }}
{{- end }}

{{- define "skeg.chartEnv" -}}
env:
{{- with dig "limits" "memory" "" (.Values.resources | default dict) }}
- name: GOMEMLIMIT
  value: {{ include "skeg.goMemLimit" . | quote }}
{{- end }}
{{- if ne .Values.webhooks.auth "none" }}
- name: CHART_WEBHOOK_TOKEN
  valueFrom:
    secretKeyRef: {name: {{ include "skeg.tokenSecretName" . | quote }}, key: token}
{{- /* An empty variable would turn authentication off. With the comma, Skeg refuses to start on an empty token. */}}
- name: SKEG_WEBHOOK_TOKEN
  value: "$(CHART_WEBHOOK_TOKEN),"
{{- end }}
{{- with .Values.registries.existingSecret }}
- name: SKEG_DOCKER_REGISTRY_CFG
  valueFrom:
    secretKeyRef: {name: {{ quote . }}, key: .dockerconfigjson}
{{- end }}
{{- if and .Values.ui.enabled .Values.ui.existingSecret }}
{{- range list "BASIC_AUTH_USER" "BASIC_AUTH_PASSWORD" }}
- name: {{ . }}
  valueFrom:
    secretKeyRef: {name: {{ quote $.Values.ui.existingSecret }}, key: {{ . }}}
{{- end }}
{{- end }}
{{- end }}

{{/* Server-side apply refuses a name that occurs twice, so extraEnv replaces the chart's variable. */}}
{{- define "skeg.env" -}}
{{- $replaced := list }}
{{- range .Values.extraEnv }}{{ $replaced = append $replaced .name }}{{ end }}
{{- $env := list }}
{{- range (include "skeg.chartEnv" . | fromYaml).env }}
  {{- if not (has .name $replaced) }}{{ $env = append $env . }}{{ end }}
{{- end }}
{{- range .Values.extraEnv }}
  {{- $variable := deepCopy . }}
  {{- if hasKey . "value" }}{{ $_ := set $variable "value" (include "skeg.text" .value) }}{{ end }}
  {{- $env = append $env $variable }}
{{- end }}
{{- toYaml $env }}
{{- end }}

{{/*
Under runAsNonRoot the kubelet refuses an image whose user is root or a name, so a sidecar with no runAsUser gets Skeg's.
OpenShift assigns a user itself, and refuses a pod that asks for another.
*/}}
{{- define "skeg.extraContainers" -}}
{{- $pod := .Values.podSecurityContext | default dict }}
{{- $openShift := .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
{{- $containers := deepCopy .Values.extraContainers }}
{{- range $containers }}
  {{- $context := .securityContext | default dict }}
  {{- $hasUser := or (hasKey $pod "runAsUser") (hasKey $context "runAsUser") }}
  {{- if and $pod.runAsNonRoot (not $hasUser) (not $openShift) }}
    {{- $_ := set $context "runAsUser" 65532 }}
    {{- if not (or (hasKey $pod "runAsGroup") (hasKey $context "runAsGroup")) }}
      {{- $_ := set $context "runAsGroup" 65532 }}
    {{- end }}
    {{- $_ := set . "securityContext" $context }}
  {{- end }}
{{- end }}
{{- toYaml $containers }}
{{- end }}
