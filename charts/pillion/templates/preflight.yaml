{{- range .Values.namespaces }}
{{- if has . (include "pillion.excludedNamespaces" $ | fromJsonArray) }}
{{- fail (printf "\n\nnamespaces lists %q, which is never injected. Give the agents a namespace of their own." .) }}
{{- end }}
{{- end }}

{{- if eq (int .Values.runtime.port) (int .Values.runtime.adminPort) }}
{{- fail "\n\nruntime.port and runtime.adminPort must differ." }}
{{- end }}

{{- /* `helm template` looks nothing up, so it passes the checks below. */}}
{{- $live := lookup "v1" "Namespace" "" "kube-system" }}
{{- if and $live (eq .Values.tls.provider "cert-manager") (not (.Capabilities.APIVersions.Has "cert-manager.io/v1")) }}
{{- fail `

The webhook needs a certificate, and this cluster has no cert-manager. Do one of these:
  - install cert-manager, then run this command again;
  - let Helm make the certificate: --set tls.provider=self-signed
  - bring your own: --set tls.provider=existing --set tls.existing.secretName=NAME --set-file tls.existing.caBundle=ca.crt` }}
{{- end }}

{{- range $kind := list "mcpservers" "tools" "agents" }}
{{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (print $kind ".ark.mckinsey.com") }}
{{- $ours := eq (dig "metadata" "labels" "app.kubernetes.io/part-of" "" $crd) "pillion" }}
{{- if and $crd (not $ours) (not $.Values.crds.takeOver) }}
{{- fail (printf `

The CRD %s.ark.mckinsey.com is not Pillion's, so Ark is or was installed here.
Pillion replaces Ark's controller for MCPServers, Tools and Agents, and cannot share a cluster with it. Do one of these:
  - install Pillion in another cluster;
  - back up your resources, stop Ark's controller and remove its admission webhooks, then hand the CRDs over:
    --set crds.takeOver=true --take-ownership (with Helm 4, also --force-conflicts)` $kind) }}
{{- end }}
{{- end }}
