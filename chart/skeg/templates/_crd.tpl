{{/*
Not empty if this release installs and upgrades the CRD. Helm refuses to install over an object that the release
does not own, so the chart only checks that such a CRD is compatible.
*/}}
{{- define "skeg.ownsCRD" -}}
{{- $setting := toString .Values.crd.install }}
{{- if eq $setting "true" }}true
{{- else if and (eq $setting "auto") (include "skeg.mayReadCRD" .) }}
  {{- $ours := .Files.Get "files/crd.yaml" | fromYaml }}
  {{- $theirs := lookup $ours.apiVersion $ours.kind "" $ours.metadata.name }}
  {{- $annotations := dig "metadata" "annotations" (dict) $theirs }}
  {{- $revision := "skeg.dev/schema-revision" }}
  {{- $theirRevision := get $annotations $revision | int }}
  {{- $ourRevision := get $ours.metadata.annotations $revision | int }}
  {{- /* This is CRDOldestCompatibleRevision in internal/kube, and a test compares them. */}}
  {{- $oldestCompatibleRevision := 1 }}
  {{- if not $theirs }}true
  {{- else if gt $theirRevision $ourRevision }}
    {{- /* A newer CRD serves this version too, and is never downgraded. */}}
  {{- else if and (eq (get $annotations "meta.helm.sh/release-name") .Release.Name) (eq (get $annotations "meta.helm.sh/release-namespace") .Release.Namespace) }}true
  {{- else if and (ge $theirRevision $oldestCompatibleRevision) (lt $theirRevision $ourRevision) }}
    {{- /* The daemon works with this older CRD, so its owner need not upgrade it first. */}}
  {{- else if ne (toJson $theirs.spec.versions) (toJson $ours.spec.versions) }}
    {{- fail (printf "the CRD %s is outdated, and is not this release's to upgrade. Upgrade the release that owns it first, or run with this version's binary: skeg crd | kubectl apply --server-side --force-conflicts -f -" $ours.metadata.name) }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
Not empty if the chart should look up the CRD. A forbidden lookup fails the install, and a user who sets
watchNamespaces may not be allowed to read CRDs. With watchNamespaces, the chart therefore looks it up only if the
cluster does not serve the API yet, or if this release installed it.
*/}}
{{- define "skeg.mayReadCRD" -}}
{{- $spec := (.Files.Get "files/crd.yaml" | fromYaml).spec }}
{{- if or (not .Values.watchNamespaces) (not (.Capabilities.APIVersions.Has (printf "%s/%s" $spec.group (first $spec.versions).name))) }}true
{{- else }}
  {{- lookup "apps/v1" "Deployment" .Release.Namespace (include "skeg.fullname" .) | dig "metadata" "annotations" "chart.skeg.dev/owns-crd" "" }}
{{- end }}
{{- end }}
