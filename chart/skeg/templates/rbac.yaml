{{- if .Values.rbac.create }}
{{- $name := include "skeg.globalName" . }}
{{- $clusterRules := list }}
{{- range uniq .Values.watchNamespaces }}
  {{- $rules := list (include "skeg.daemonRules" $) (include "skeg.namespaceReadRules" .) }}
  {{- include "skeg.role" (dict "root" $ "name" $name "namespace" . "bind" true "rules" (join "\n" $rules)) }}
{{- else }}
  {{- $clusterRules = list (include "skeg.daemonRules" .) (include "skeg.namespaceReadRules" "") (include "skeg.crdRules" .) }}
{{- end }}
{{- if include "skeg.clusterWide" (list .Values.rbac.nodes .) }}
  {{- $clusterRules = append $clusterRules (include "skeg.nodeRules" .) }}
{{- end }}
{{- /* After helm upgrade --reuse-values from an earlier chart, the values have neither gitops nor helm. */}}
{{- $gitops := .Values.gitops | default dict }}
{{- if include "skeg.clusterWide" (list (dig "readSources" "auto" $gitops) .) }}
  {{- if .Values.watchNamespaces }}
    {{- range concat .Values.watchNamespaces ($gitops.namespaces | default list) | uniq }}
      {{- include "skeg.role" (dict "root" $ "name" (printf "%s-gitops" $name) "namespace" . "bind" true "rules" (include "skeg.gitopsRules" $)) }}
    {{- end }}
  {{- else }}
    {{- $clusterRules = append $clusterRules (include "skeg.gitopsRules" .) }}
  {{- end }}
{{- end }}
{{- with $clusterRules }}
  {{- include "skeg.role" (dict "root" $ "name" $name "bind" true "rules" (join "\n" .)) }}
{{- end }}
{{- if not .Values.dryRun }}
  {{- range (.Values.helm).namespaces | default list | uniq }}
    {{- include "skeg.role" (dict "root" $ "name" (printf "%s-helm" $name) "namespace" . "bind" true "rules" (include "skeg.helmRules" $)) }}
  {{- end }}
  {{- include "skeg.role" (dict "root" . "name" (include "skeg.fullname" .) "namespace" .Release.Namespace "bind" true "rules" (include "skeg.releaseNamespaceRules" .)) }}
{{- end }}
{{- end }}
