{{/* Pod Security "restricted". The images name their user, so OpenShift is free to pick another. */}}
{{- define "pillion.securityContext" -}}
runAsNonRoot: true
readOnlyRootFilesystem: true
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* Turns a map of variables into a container's list, as JSON. A value is a scalar or {valueFrom}. */}}
{{- define "pillion.env" -}}
{{- $variables := list }}
{{- range $name, $value := . }}
{{- if kindIs "map" $value }}
{{- $variables = append $variables (merge (dict "name" $name) $value) }}
{{- else if not (kindIs "invalid" $value) }}
{{- /* toString would write a large number with an exponent. */}}
{{- $variables = append $variables (dict "name" $name "value" (ternary $value (toJson $value) (kindIs "string" $value))) }}
{{- end }}
{{- end }}
{{- toJson $variables }}
{{- end }}

{{/* Requests and limits as JSON. Helm drops a null only where values.yaml has the key. */}}
{{- define "pillion.resources" -}}
{{- $resources := deepCopy . }}
{{- range $quantities := $resources }}
{{- range $name, $quantity := $quantities }}
{{- if kindIs "invalid" $quantity }}{{ $_ := unset $quantities $name }}{{ end }}
{{- end }}
{{- end }}
{{- toJson $resources }}
{{- end }}

{{/* The `runner` values as JSON, for the controller and the webhook. */}}
{{- define "pillion.runner" -}}
{{- $runner := .Values.runner }}
{{- $env := deepCopy $runner.env }}
{{- with $runner.npmRegistry }}{{ $_ := set $env "NPM_CONFIG_REGISTRY" . }}{{ end }}
{{- with $runner.pypiIndex }}{{ $_ := set $env "UV_DEFAULT_INDEX" . }}{{ end }}
{{- dict
  "image" (include "pillion.image" (list . $runner.image))
  "imagePullPolicy" $runner.image.pullPolicy
  "imagePullSecrets" $runner.image.pullSecrets
  "user" (int $runner.user)
  "resources" (include "pillion.resources" $runner.resources | fromJson)
  "env" (include "pillion.env" $env | fromJsonArray)
  | toJson }}
{{- end }}

{{/* What the control plane's Deployments share, from (list $ COMPONENT).
     It ends inside the pod's spec. */}}
{{- define "pillion.deployment" -}}
{{- $root := first . }}
{{- $values := get $root.Values (last .) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "pillion.metadata" . | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "pillion.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "pillion.labels" . | fromYaml) $values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $annotations := deepCopy $values.podAnnotations }}
        {{- if eq (last .) "webhook" }}
        {{- /* The webhook reads its settings once, so a change must replace its pods. */}}
        {{- $_ := set $annotations "checksum/settings" (include "pillion.settings" $root | sha256sum) }}
        {{- end }}
        {{- toYaml $annotations | nindent 8 }}
    spec:
      serviceAccountName: {{ include "pillion.name" $root }}-{{ last . }}
      enableServiceLinks: false
      nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") $values.nodeSelector | toJson }}
      {{- range $field := list "tolerations" "affinity" "priorityClassName" }}
      {{- with get $values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with $root.Values.webhook.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range $key := list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ $key }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "pillion.selector" $ | nindent 14 }}
        {{- end }}
{{- end }}

{{/* The start of their container, from (list $ COMPONENT). */}}
{{- define "pillion.container" -}}
{{- $image := (first .).Values.webhook.image -}}
name: {{ last . }}
image: {{ include "pillion.image" (list (first .) $image) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
resources: {{ include "pillion.resources" (get (first .).Values (last .)).resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- include "pillion.securityContext" . | nindent 2 }}
{{- end }}

{{/* From (list PORT SCHEME READINESS-PATH). */}}
{{- define "pillion.probes" -}}
{{- $target := printf "port: %s, scheme: %s" (index . 0) (index . 1) -}}
startupProbe:
  httpGet: {path: /healthz, {{ $target }}}
  periodSeconds: 1
  failureThreshold: 120
readinessProbe:
  httpGet: {path: {{ last . }}, {{ $target }}}
  periodSeconds: 3
  timeoutSeconds: 3
livenessProbe:
  httpGet: {path: /healthz, {{ $target }}}
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}

{{- define "pillion.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "pillion.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "pillion.selector" . | nindent 6 }}
{{- end }}
