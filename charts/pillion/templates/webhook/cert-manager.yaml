{{- if eq .Values.tls.provider "cert-manager" }}
{{- $name := include "pillion.name" . }}
{{- if not .Values.tls.certManager.issuerRef }}
# A CA stands between the self-signing Issuer and the serving certificate, so that a renewal
# leaves caBundle valid while the replicas pick up their new files.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "pillion.metadata" (list . "webhook" "self-signer") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "pillion.metadata" (list . "webhook" "ca") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  secretName: {{ $name }}-ca-cert
  duration: 87600h0m0s
  # With the same key, a renewed CA still vouches for what the old one signed.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {group: cert-manager.io, kind: Issuer, name: {{ $name }}-self-signer}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "pillion.metadata" (list . "webhook" "ca") | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca-cert}
{{- end }}
{{- range $component := include "pillion.tlsComponents" . | fromJsonArray }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "pillion.metadata" (list $ $component) | nindent 2 }}
spec:
  dnsNames: [{{ include "pillion.host" (list $ $component) }}]
  secretName: {{ include "pillion.tlsSecret" (list $ $component) }}
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{ $.Values.tls.certManager.issuerRef | default (dict "group" "cert-manager.io" "kind" "Issuer" "name" (print $name "-ca")) | toJson }}
{{- end }}
{{- end }}
