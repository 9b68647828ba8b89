{{- if and .Values.rbac.create .Values.rbac.userRoles }}
{{- range $namespace := uniq .Values.watchNamespaces | default (list "") }}
{{- $reads := include "skeg.namespaceReadRules" $namespace }}
{{- $roles := dict "viewer" (include "skeg.viewerRules" $) "approver" (include "skeg.approverRules" $) }}
{{- if include "skeg.hasFreezer" $ }}
  {{- $_ := set $roles "freezer" (include "skeg.freezerRules" $namespace) }}
{{- end }}
{{- range $role, $rules := $roles }}
  {{- $name := printf "%s-%s.%s" (include "skeg.fullname" $) $role $.Release.Namespace }}
  {{- include "skeg.role" (dict "root" $ "name" $name "namespace" $namespace "rules" (printf "%s\n%s" $rules $reads)) }}
{{- end }}
{{- end }}
{{- end }}
