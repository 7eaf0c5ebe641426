{{- /* The self-signed Secrets are here because the CA must be made once for them and for caBundle. */}}
{{- $name := include "pillion.name" . }}
{{- $caBundle := .Values.tls.existing.caBundle }}
{{- if eq .Values.tls.provider "self-signed" }}
{{- $days := 3650 }}
{{- $ca := (lookup "v1" "Secret" .Release.Namespace (print $name "-ca")).data }}
{{- if not $ca }}
{{- $made := genCA (print $name "-ca") $days }}
{{- $ca = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) }}
{{- end }}
{{- $caBundle = get $ca "tls.crt" | b64dec }}
{{- $secrets := dict "ca" $ca }}
{{- range $component := include "pillion.tlsComponents" . | fromJsonArray }}
{{- $serving := (lookup "v1" "Secret" $.Release.Namespace (include "pillion.tlsSecret" (list $ $component))).data }}
{{- if ne (get (default dict $serving) "ca.crt") (get $ca "tls.crt") }}
{{- $signer := buildCustomCert (get $ca "tls.crt") (get $ca "tls.key") }}
{{- $made := genSignedCert (print $name "-" $component) nil (list (include "pillion.host" (list $ $component))) $days $signer }}
{{- $serving = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) "ca.crt" (get $ca "tls.crt") }}
{{- end }}
{{- $_ := set $secrets (print $component "-tls") $serving }}
{{- end }}
{{- range $suffix, $data := $secrets }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "pillion.metadata" (list $ (ternary "broker" "webhook" (eq $suffix "broker-tls")) $suffix) | nindent 2 }}
type: kubernetes.io/tls
data: {{ toJson $data }}
---
{{- end }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "pillion.labels" (list . "webhook") | nindent 4 }}
  {{- if eq .Values.tls.provider "cert-manager" }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}-webhook
  {{- end }}
webhooks:
  # Patches nothing. It refuses a container that would get at the config Secret, also in a pod that
  # opted out. The conditions keep every other request from calling it.
  - name: guard.pillion.dev
    {{- include "pillion.admission" (list . $caBundle "/validate" (list "enabled" "opt-in")) | nindent 4 }}
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [pods, pods/ephemeralcontainers]
    matchConditions:
      - name: adds-or-changes-a-container
        expression: >-
          request.operation == 'CREATE' ||
          request.?subResource.orValue('') == 'ephemeralcontainers' ||
          object.spec.?initContainers.orValue([]).map(c, c.?image.orValue('')) !=
          oldObject.spec.?initContainers.orValue([]).map(c, c.?image.orValue(''))
      - name: refers-to-the-config-secret
        expression: >-
          object.spec.?volumes.orValue([]).exists(v,
            v.?secret.?secretName.orValue('') == 'pillion-config' ||
            v.?projected.?sources.orValue([]).exists(s, s.?secret.?name.orValue('') == 'pillion-config')) ||
          [
            object.spec.?containers.orValue([]),
            object.spec.?initContainers.orValue([]),
            object.spec.?ephemeralContainers.orValue([])
          ].exists(group, group.exists(c,
            c.?env.orValue([]).exists(e, e.?valueFrom.?secretKeyRef.?name.orValue('') == 'pillion-config') ||
            c.?envFrom.orValue([]).exists(e, e.?secretRef.?name.orValue('') == 'pillion-config')))
  {{- range $mode := list "enabled" "opt-in" }}
  - name: {{ $mode }}.inject.pillion.dev
    {{- include "pillion.admission" (list $ $caBundle "/mutate" (list $mode)) | nindent 4 }}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
    # A misspelt label value reaches the webhook, which refuses it.
    objectSelector:
      matchExpressions:
        - {key: pillion.dev/inject, operator: NotIn, values: [disabled]}
        {{- if eq $mode "opt-in" }}
        - {key: pillion.dev/inject, operator: Exists}
        {{- end }}
  {{- end }}

{{- /* What the three webhooks share, from (list $ CA PATH NAMESPACE-LABELS). */}}
{{- define "pillion.admission" }}
{{- $root := first . -}}
admissionReviewVersions: [v1]
sideEffects: None
reinvocationPolicy: Never
failurePolicy: {{ $root.Values.webhook.failurePolicy }}
timeoutSeconds: {{ $root.Values.webhook.timeoutSeconds }}
clientConfig:
  service:
    name: {{ include "pillion.name" $root }}-webhook
    namespace: {{ $root.Release.Namespace | quote }}
    path: {{ index . 2 }}
    port: 443
  {{- /* cert-manager owns this field, and even an empty value would conflict with it. */}}
  {{- if ne $root.Values.tls.provider "cert-manager" }}
  caBundle: {{ b64enc (index . 1) }}
  {{- end }}
namespaceSelector:
  matchExpressions:
    - {key: pillion.dev/inject, operator: In, values: {{ toJson (last .) }}}
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ include "pillion.excludedNamespaces" $root }}
    {{- with $root.Values.namespaces }}
    - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
{{- end }}
