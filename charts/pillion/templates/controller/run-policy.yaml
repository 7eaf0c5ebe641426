{{- if .Values.runner.services }}
{{- $name := include "pillion.name" . -}}
# RBAC cannot tell one Deployment from another. Without this policy, the right to run stdio servers
# would let the controller run anything in any namespace, as any ServiceAccount.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-run
  labels:
    {{- include "pillion.labels" (list . "controller") | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {operations: [CREATE, UPDATE, DELETE], apiGroups: [apps], apiVersions: [v1], resources: [deployments]}
      - {operations: [CREATE, UPDATE, DELETE], apiGroups: [""], apiVersions: [v1], resources: [services]}
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}-controller'
  variables:
    # Each is a list of the one spec that the request writes, or else empty.
    - name: pods
      expression: "object != null && request.kind.kind == 'Deployment' ? [dyn(object).spec.template.spec] : []"
    - name: services
      expression: "object != null && request.kind.kind == 'Service' ? [dyn(object).spec] : []"
  validations:
    - message: Pillion's controller may write only what it keeps for an MCPServer
      reason: Forbidden
      expression: >-
        [dyn(object), dyn(oldObject)].all(each, each == null ||
          each.metadata.name.startsWith('pillion-run-') &&
          'pillion.dev/server' in each.metadata.?labels.orValue({}) &&
          each.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'MCPServer'))
    - message: "Pillion's controller may run servers only in a namespace labelled pillion.dev/run: enabled"
      reason: Forbidden
      expression: >-
        object == null ||
        namespaceObject.metadata.?labels[?'pillion.dev/run'].orValue('') == 'enabled'
    - message: A server's pod may have no API token, no ServiceAccount and none of the node's namespaces
      reason: Forbidden
      expression: >-
        variables.pods.all(pod,
          !pod.?automountServiceAccountToken.orValue(true) &&
          pod.?serviceAccountName.orValue('') in ['', 'default'] &&
          !pod.?hostNetwork.orValue(false) && !pod.?hostPID.orValue(false) && !pod.?hostIPC.orValue(false))
    - message: A server's pod may mount only Secrets, ConfigMaps, claims and empty folders
      reason: Forbidden
      expression: >-
        variables.pods.all(pod, pod.?volumes.orValue([]).all(volume,
          has(volume.secret) || has(volume.configMap) || has(volume.persistentVolumeClaim) || has(volume.emptyDir)))
    - message: A server's containers may have no privileges
      reason: Forbidden
      expression: >-
        variables.pods.all(pod,
          pod.?securityContext.?runAsNonRoot.orValue(false) &&
          (pod.containers + pod.?initContainers.orValue([])).all(container,
            !container.?securityContext.?allowPrivilegeEscalation.orValue(true) &&
            !container.securityContext.?privileged.orValue(false) &&
            container.securityContext.?runAsNonRoot.orValue(true) &&
            size(container.securityContext.?capabilities.?add.orValue([])) == 0 &&
            container.?ports.orValue([]).all(port, port.?hostPort.orValue(0) == 0)))
    - message: A server's Service may be reachable only inside the cluster
      reason: Forbidden
      expression: >-
        variables.services.all(service,
          service.type == 'ClusterIP' && size(service.?externalIPs.orValue([])) == 0)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-run
  labels:
    {{- include "pillion.labels" (list . "controller") | nindent 4 }}
spec:
  policyName: {{ $name }}-run
  validationActions: [Deny]
{{- end }}
