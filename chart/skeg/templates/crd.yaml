{{- /*
This is a template because Helm never upgrades what is in crds/. The annotations keep the CRD on uninstall,
since deleting it would delete every record.
*/}}
{{- if include "skeg.ownsCRD" . }}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- $_ = set $crd.metadata.annotations "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- toYaml $crd }}
{{- end }}
