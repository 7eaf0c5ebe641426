{{- if .Values.broker.enabled }}
{{- $name := include "pillion.name" . -}}
# The rules about who writes a ToolApproval. The CRD has those about what may change.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-approvals
  labels:
    {{- include "pillion.labels" (list . "broker") | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - operations: [CREATE, UPDATE, DELETE]
        apiGroups: [pillion.dev]
        apiVersions: ["*"]
        resources: [toolapprovals, toolapprovals/status]
  variables:
    - name: user
      expression: request.userInfo.username
    - name: decides
      expression: >-
        request.operation == 'UPDATE' && has(object.spec.decision) && !has(oldObject.spec.decision)
  validations:
    - message: Only Pillion's broker may create a ToolApproval or write its status
      reason: Forbidden
      expression: >-
        request.operation != 'CREATE' && request.?subResource.orValue('') != 'status' ||
        variables.user == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}-broker'
    - message: The ServiceAccount of the pod that asks may not decide, change or delete its request
      reason: Forbidden
      expression: >-
        request.operation == 'CREATE' || variables.user !=
        'system:serviceaccount:' + request.namespace + ':' + oldObject.spec.request.serviceAccount
    - message: spec.decision.by must be your own user name
      messageExpression: "'spec.decision.by must be your own user name: ' + variables.user"
      reason: Forbidden
      expression: "!variables.decides || object.spec.decision.by == variables.user"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-approvals
  labels:
    {{- include "pillion.labels" (list . "broker") | nindent 4 }}
spec:
  policyName: {{ $name }}-approvals
  validationActions: [Deny]
{{- end }}
