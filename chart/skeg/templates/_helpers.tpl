{{- define "skeg.fullname" -}}
{{ .Values.fullnameOverride | default .Release.Name | replace "." "-" }}
{{- end }}

{{/* The name of an object outside the release's namespace. It includes that namespace, as releases may share a name. */}}
{{- define "skeg.globalName" -}}
{{ include "skeg.fullname" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "skeg.serviceName" -}}
{{ .Values.service.name | default (include "skeg.fullname" .) }}
{{- end }}

{{- define "skeg.serviceAccountName" -}}
{{ .Values.serviceAccount.name | default (include "skeg.fullname" .) }}
{{- end }}

{{- define "skeg.tokenSecretName" -}}
{{ .Values.existingSecret | default (printf "%s-webhook" (include "skeg.fullname" .)) }}
{{- end }}

{{- define "skeg.selectorLabels" -}}
app.kubernetes.io/name: {{ .Values.nameOverride | default .Chart.Name | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "skeg.labels" -}}
{{ include "skeg.selectorLabels" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimAll "-._" }}
{{- end }}

{{/* Formats a scalar as a string. --set and YAML parse true and 20260101 as other types, but Kubernetes needs strings. */}}
{{- define "skeg.text" -}}
{{ if kindIs "float64" . }}{{ int64 . }}{{ else if not (kindIs "invalid" .) }}{{ . }}{{ end }}
{{- end }}

{{/* Merges a list of maps into one map of strings. An earlier map takes precedence. */}}
{{- define "skeg.textMap" -}}
{{- $merged := dict }}
{{- range reverse . }}
  {{- range $key, $value := . }}{{ $_ := set $merged $key (include "skeg.text" $value) }}{{ end }}
{{- end }}
{{- toYaml $merged }}
{{- end }}

{{- define "skeg.image" -}}
{{- $tag := include "skeg.text" .Values.image.tag | default .Chart.AppVersion }}
{{- .Values.image.repository }}:{{ $tag }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* Takes (list SETTING $). Not empty if a setting of auto, true or false allows a cluster-wide object. */}}
{{- define "skeg.clusterWide" -}}
{{- $setting := toString (first .) }}
{{- if or (eq $setting "true") (and (eq $setting "auto") (not (last .).Values.watchNamespaces)) }}true{{ end }}
{{- end }}

{{/* The pod's port that the Service's ui port leads to. */}}
{{- define "skeg.uiPort" -}}
{{ if .Values.ui.proxyHeader }}{{ .Values.ui.proxyPort }}{{ else }}9301{{ end }}
{{- end }}

{{/* Nine tenths of a memory quantity, in bytes. The rest is for what the Go runtime does not count. */}}
{{- define "skeg.goMemLimit" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- $unit := regexFind "[A-Za-z]*$" (toString .) }}
{{- if not (hasKey $units $unit) }}{{ fail (printf "resources.limits.memory %q is no amount of memory, such as 256Mi" .) }}{{ end }}
{{- mulf (trimSuffix $unit (toString .)) (get $units $unit) 0.9 | int64 }}
{{- end }}
