{{- if .Values.rbac.create }}
{{- $name := include "skeg.globalName" . }}
{{- $clusterRules := list }}
{{- range uniq .Values.watchNamespaces }}
  {{- include "skeg.role" (dict "root" $ "name" $name "namespace" . "bind" true "rules" (include "skeg.daemonRules" $)) }}
{{- else }}
  {{- $clusterRules = list (include "skeg.daemonRules" .) (include "skeg.crdRules" .) }}
{{- end }}
{{- if include "skeg.clusterWide" (list .Values.rbac.nodes .) }}
  {{- $clusterRules = append $clusterRules (include "skeg.nodeRules" .) }}
{{- end }}
{{- with $clusterRules }}
  {{- include "skeg.role" (dict "root" $ "name" $name "bind" true "rules" (join "\n" .)) }}
{{- end }}
{{- if not .Values.dryRun }}
  {{- include "skeg.role" (dict "root" . "name" (include "skeg.fullname" .) "namespace" .Release.Namespace "bind" true "rules" (include "skeg.releaseNamespaceRules" .)) }}
{{- end }}
{{- end }}
