{{/* These checks are here because values.schema.json cannot give a helpful error message for them. */}}
{{- define "skeg.check" -}}
{{- include "skeg.checkKeelValues" . }}
{{- if contains ":" (base .Values.image.repository) }}
  {{- fail (printf "image.repository %q has a tag: put that in image.tag" .Values.image.repository) }}
{{- end }}
{{- with .Values.ui }}
  {{- if and .enabled (not .existingSecret) (not .proxyHeader) }}
    {{- fail "ui.enabled needs authentication: set ui.existingSecret to a Secret with BASIC_AUTH_USER and BASIC_AUTH_PASSWORD, or set ui.proxyHeader" }}
  {{- end }}
  {{- if and .enabled .existingSecret .proxyHeader }}
    {{- fail "ui.existingSecret and ui.proxyHeader are two ways to authenticate: set only one" }}
  {{- end }}
  {{- if and .enabled .proxyHeader (not $.Values.extraContainers) }}
    {{- fail "ui.proxyHeader makes the page listen on 127.0.0.1 only: add the proxy to extraContainers" }}
  {{- end }}
  {{- if and .actions (not .enabled) }}{{ fail "ui.actions needs ui.enabled" }}{{ end }}
{{- end }}
{{- if and .Values.existingSecret (eq .Values.webhooks.auth "none") }}
  {{- fail "existingSecret holds the webhook token, but webhooks.auth is none: remove one of the two" }}
{{- end }}
{{- if and .Values.ingress.enabled (not .Values.ingress.hosts) }}{{ fail "ingress.enabled needs ingress.hosts" }}{{ end }}
{{- if and .Values.httpRoute.enabled (not .Values.httpRoute.parentRefs) }}{{ fail "httpRoute.enabled needs httpRoute.parentRefs" }}{{ end }}
{{- include "skeg.checkExtraArgs" . }}
{{- end }}

{{- define "skeg.checkKeelValues" -}}
{{- $found := list }}
{{- range $key, $advice := .Files.Get "files/keel-values.yaml" | fromYaml }}
  {{- $path := splitList "." $key }}
  {{- $parent := $.Values }}
  {{- if rest $path }}{{ $parent = get $.Values (first $path) | default dict }}{{ end }}
  {{- if hasKey $parent (last $path) }}{{ $found = append $found (printf "  %s: %s" $key $advice) }}{{ end }}
{{- end }}
{{- if regexMatch "(^|/)(keelhq|keel-hq)/keel[^/]*$" .Values.image.repository }}
  {{- $found = append $found "  image: name Skeg's image in image.repository and image.tag" }}
{{- end }}
{{- range .Values.ingress.hosts }}
  {{- if and (kindIs "map" .) (hasKey . "paths") }}
    {{- $found = append $found "  ingress.hosts[].paths: remove it, since the Ingress exposes /v1/webhooks alone" }}
  {{- end }}
{{- end }}
{{- with uniq $found }}{{ fail (printf "these values belong to Keel's chart:\n%s" (join "\n" .)) }}{{ end }}
{{- end }}

{{- define "skeg.checkExtraArgs" -}}
{{- $secret := list "webhook-token" "basic-auth-password" "docker-registry-cfg" "webhook-endpoint" "slack-bot-token" "mattermost-endpoint" "teams-webhook-url" "discord-webhook-url" "shoutrrr-urls" "mail-smtp-pass" }}
{{- range .Values.extraArgs }}
  {{- $flag := regexFind "^--[a-z-]+" (toString .) | trimPrefix "--" }}
  {{- if has $flag $secret }}
    {{- fail (printf "--%s in extraArgs would show a secret to all who can read pods: set SKEG_%s from a Secret, with extraEnv or extraEnvFrom" $flag ($flag | upper | replace "-" "_")) }}
  {{- end }}
{{- end }}
{{- end }}
