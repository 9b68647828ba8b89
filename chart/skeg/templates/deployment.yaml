{{- include "skeg.check" . -}}
{{- $volumes := .Values.extraVolumes | default list }}
{{- $mounts := .Values.extraVolumeMounts | default list }}
{{- range $name, $upstream := .Values.upstreams }}
  {{- $volume := printf "upstream-%s" $name }}
  {{- $item := dict "key" ($upstream.key | default "kubeconfig") "path" "kubeconfig" }}
  {{- $volumes = append $volumes (dict "name" $volume "secret" (dict "secretName" $upstream.existingSecret "items" (list $item))) }}
  {{- $mounts = append $mounts (dict "name" $volume "mountPath" (printf "/etc/skeg/upstreams/%s" $name) "readOnly" true) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "skeg.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "skeg.labels" . | nindent 4 }}
  {{- if and .Values.watchNamespaces (include "skeg.ownsCRD" .) }}
  annotations:
    chart.skeg.dev/owns-crd: "true"
  {{- end }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "skeg.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "skeg.textMap" (list (include "skeg.selectorLabels" . | fromYaml) .Values.podLabels) | nindent 8 }}
      annotations: {{- include "skeg.textMap" (list .Values.podAnnotations (dict "kubectl.kubernetes.io/default-container" "skeg")) | nindent 8 }}
    spec:
      serviceAccountName: {{ include "skeg.serviceAccountName" . | quote }}
      automountServiceAccountToken: true
      {{- /* A Service named skeg would inject SKEG_* variables, which look like Skeg's own settings. */}}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.preStopSeconds 25 }}
      containers:
        - name: skeg
          image: {{ include "skeg.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{- include "skeg.args" . | nindent 12 }}
          env: {{- include "skeg.env" . | nindent 12 }}
          ports:
            - {name: http, containerPort: 9300}
            {{- if and .Values.ui.enabled (not .Values.ui.proxyHeader) }}
            - {name: ui, containerPort: 9301}
            {{- end }}
          {{- /* If Skeg refuses to start, this makes kubectl describe show the reason. */}}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with .Values.preStopSeconds }}
          lifecycle:
            preStop:
              sleep: {seconds: {{ . }}}
          {{- end }}
          {{- range $field, $value := dict
            "envFrom" .Values.extraEnvFrom
            "volumeMounts" $mounts
            "resources" .Values.resources
            "securityContext" .Values.securityContext
            "startupProbe" .Values.startupProbe
            "livenessProbe" .Values.livenessProbe
            "readinessProbe" .Values.readinessProbe }}
          {{- with $value }}
          {{ $field }}: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- end }}
        {{- if .Values.extraContainers }}
        {{- include "skeg.extraContainers" . | nindent 8 }}
        {{- end }}
      {{- range $field, $value := dict
        "securityContext" .Values.podSecurityContext
        "imagePullSecrets" .Values.imagePullSecrets
        "volumes" $volumes
        "priorityClassName" .Values.priorityClassName
        "nodeSelector" (include "skeg.textMap" (list .Values.nodeSelector) | fromYaml)
        "tolerations" .Values.tolerations
        "affinity" .Values.affinity
        "topologySpreadConstraints" .Values.topologySpreadConstraints }}
      {{- with $value }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "skeg.selectorLabels" . | nindent 20 }}
      {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "skeg.selectorLabels" . | nindent 14 }}
      {{- end }}
