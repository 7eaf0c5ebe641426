{{- range .Values.namespaces }}
{{- if has . (include "pillion.excludedNamespaces" $ | fromJsonArray) }}
{{- fail (printf "\n\nnamespaces lists %q, which is never injected. Give the agents a namespace of their own." .) }}
{{- end }}
{{- end }}

{{- if eq (int .Values.runtime.port) (int .Values.runtime.adminPort) }}
{{- fail "\n\nruntime.port and runtime.adminPort must differ." }}
{{- end }}

{{- if and .Values.broker.enabled (eq .Values.tls.provider "existing") (not .Values.tls.existing.brokerSecretName) }}
{{- fail (printf "\n\nThe broker needs a certificate for %s from the CA in tls.existing.caBundle. Name its Secret in tls.existing.brokerSecretName." (include "pillion.host" (list . "broker"))) }}
{{- end }}

{{- /* Argo CD and a plain `helm template` look nothing up. */}}
{{- $live := lookup "v1" "Namespace" "" "kube-system" }}
{{- $certManager := or (.Capabilities.APIVersions.Has "cert-manager.io/v1") (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "certificates.cert-manager.io") }}
{{- if and $live (eq .Values.tls.provider "cert-manager") (not $certManager) }}
{{- fail `

The webhook needs a certificate, and this cluster has no cert-manager. Do one of these:
  - install cert-manager, then run this command again;
  - let Helm make the certificate: --set tls.provider=self-signed
  - bring your own: --set tls.provider=existing --set tls.existing.secretName=NAME --set-file tls.existing.caBundle=ca.crt` }}
{{- end }}

{{- /*
Values outlive the command that set them, so on an upgrade `true` may be left over from the install.
There, only the number of this very revision counts as asking.
*/}}
{{- $consent := ternary "true" (toString .Release.Revision) .Release.IsInstall }}
{{- $asked := has (toString .Values.crds.takeOver) (list $consent (toString .Release.Revision)) }}
{{- /* Argo CD does tell which kinds the cluster serves, and only Ark has Teams. */}}
{{- $arkIsListed := and (not $live) (.Capabilities.APIVersions.Has "ark.mckinsey.com/v1alpha1/Team") }}
{{- range $plural := list "mcpservers" "tools" "agents" "models" "queries" }}
{{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (print $plural ".ark.mckinsey.com") }}
{{- /* Pillion's labels stay on a CRD that Ark is applied over. Its schema, which names Pillion, does not. */}}
{{- $foreign := and $crd (not (contains "Pillion" (toJson $crd.spec.versions))) }}
{{- if and (or $foreign $arkIsListed) (not $asked) }}
{{- fail (printf `

%s, so Ark is or was installed here.
Pillion replaces Ark's controller for MCPServers, Tools, Agents, Models and Queries, and cannot share a cluster with it. Do one of these:
  - install Pillion in another cluster;
  - back up your resources, stop Ark's controller and remove its admission webhooks, then hand the CRDs over:
    --set crds.takeOver=%s --take-ownership (with Helm 4, also --force-conflicts)`
  (ternary "The cluster has Ark's kind Team" (printf "The CRD %s.ark.mckinsey.com is not Pillion's" $plural) (empty $foreign))
  $consent) }}
{{- end }}
{{- end }}
