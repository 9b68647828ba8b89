{{/*
Not empty if this release installs and upgrades the CRD. Helm refuses to install
over an object that is someone else's, so such a CRD is only checked.
*/}}
{{- define "skeg.ownsCRD" -}}
{{- $setting := toString .Values.crd.install }}
{{- if eq $setting "true" }}true
{{- else if and (eq $setting "auto") (include "skeg.mayReadCRD" .) }}
  {{- $ours := .Files.Get "files/crd.yaml" | fromYaml }}
  {{- $theirs := lookup $ours.apiVersion $ours.kind "" $ours.metadata.name }}
  {{- $notes := dig "metadata" "annotations" (dict) $theirs }}
  {{- $revision := "skeg.dev/schema-revision" }}
  {{- $theirRevision := get $notes $revision | int }}
  {{- $ourRevision := get $ours.metadata.annotations $revision | int }}
  {{- /* This is CRDOldestCompatibleRevision in internal/kube, and a test compares them. */}}
  {{- $oldestCompatibleRevision := 1 }}
  {{- if not $theirs }}true
  {{- else if gt $theirRevision $ourRevision }}
    {{- /* A newer CRD serves this version too, and is never downgraded. */}}
  {{- else if and (eq (get $notes "meta.helm.sh/release-name") .Release.Name) (eq (get $notes "meta.helm.sh/release-namespace") .Release.Namespace) }}true
  {{- else if and (ge $theirRevision $oldestCompatibleRevision) (lt $theirRevision $ourRevision) }}
    {{- /* The daemon works with this older CRD, so its owner need not upgrade it first. */}}
  {{- else if ne (toJson $theirs.spec.versions) (toJson $ours.spec.versions) }}
    {{- fail (printf "the CRD %s is outdated, and is not this release's to upgrade. Upgrade the release that owns it first, or run with this version's binary: skeg crd | kubectl apply --server-side --force-conflicts -f -" $ours.metadata.name) }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
A lookup that is forbidden ends the install, and whoever sets watchNamespaces may have no
right to read CRDs. Such a release looks only if the CRD is missing, or was when it was installed.
*/}}
{{- define "skeg.mayReadCRD" -}}
{{- $spec := (.Files.Get "files/crd.yaml" | fromYaml).spec }}
{{- if or (not .Values.watchNamespaces) (not (.Capabilities.APIVersions.Has (printf "%s/%s" $spec.group (first $spec.versions).name))) }}true
{{- else }}
  {{- lookup "apps/v1" "Deployment" .Release.Namespace (include "skeg.fullname" .) | dig "metadata" "annotations" "chart.skeg.dev/owns-crd" "" }}
{{- end }}
{{- end }}
