# Prometheus rules. With monitoring.alerts, the chart installs them as a PrometheusRule.
groups:
  - name: pillion
    rules:
      - alert: PillionWebhookDown
        expr: absent(pillion_webhook_certificate_expiry_timestamp_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No webhook replica answers, so labelled namespaces get no injected pods.
      - alert: PillionWebhookFailing
        expr: sum(increase(pillion_webhook_admissions_total{result="error"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The webhook failed on a pod. Its log has the cause.
      - alert: PillionCertificateExpiring
        expr: min(pillion_webhook_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The webhook's certificate ends within a week.
      - alert: PillionControllerDown
        expr: absent(pillion_controller_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No controller holds the Lease, so configs and OAuth tokens are going stale.
      - alert: PillionServersUnavailable
        expr: max(pillion_controller_mcpservers{available="False"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} MCPServers are not available. `pillion status -A` says why."
      - alert: PillionTokenRenewalFailing
        expr: >-
          sum by (server) (increase(pillion_oauth_renewals_total{result="failure"}[15m])) > 0
          unless sum by (server) (increase(pillion_oauth_renewals_total{result="success"}[15m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The OAuth token of {{ $labels.server }} cannot be renewed.
      - alert: PillionToolsAwaitApproval
        expr: max by (server) (pillion_controller_tools_pending_approval) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Changed tools of {{ $labels.server }} are withheld. Review them with `pillion diff`.
      - alert: PillionConfigRefused
        expr: count by (namespace) (pillion_proxy_config_valid == 0) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Sidecars in {{ $labels.namespace }} lack a current config. `pillion check` says why.
      - alert: PillionRetriesExhausted
        expr: sum by (server) (increase(ark_mcp_tool_call_retries_total{result="exhausted"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Calls to {{ $labels.server }} keep failing after all their retries.
      - alert: PillionServerDownInPods
        expr: max by (namespace, server) (pillion_proxy_server_up) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No pod in {{ $labels.namespace }} can use {{ $labels.server }}. `pillion check` says why.
      - alert: PillionCallsFailing
        expr: >-
          (sum by (server) (increase(pillion_proxy_tool_calls_total{outcome=~"failed|timeout"}[10m])) >= 5)
          / sum by (server) (increase(pillion_proxy_tool_calls_total[10m])) > 0.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.server }} get no answer."
      - alert: PillionCallsRefused
        expr: >-
          (sum by (namespace) (increase(pillion_proxy_tool_calls_total{outcome="refused"}[10m])) >= 20)
          / sum by (namespace) (increase(pillion_proxy_tool_calls_total[10m])) > 0.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Sidecars in {{ $labels.namespace }} refuse {{ $value | humanizePercentage }} of the calls.
            Their call log has each reason.
