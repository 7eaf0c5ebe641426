# Prometheus rules. With monitoring.alerts and broker.enabled, the chart adds them to alerts.yaml's.
groups:
  - name: pillion-broker
    rules:
      - alert: PillionBrokerDown
        expr: absent(pillion_broker_certificate_expiry_timestamp_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No broker replica answers, so calls that need approval or a verified user are refused.
      - alert: PillionBrokerCertificateExpiring
        expr: min(pillion_broker_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The broker's certificate ends within a week.
      - alert: PillionCallsAwaitApproval
        expr: max by (approval_namespace) (pillion_broker_approvals_pending) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Calls wait for a person. See `pillion approvals list -n {{ $labels.approval_namespace }}`.
      - alert: PillionNotificationsFailing
        expr: sum(increase(pillion_broker_notifications_total{result="failed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The broker could not tell anyone of a waiting call. Its log has the cause.
      - alert: PillionUserRefreshesFailing
        expr: >-
          (sum(increase(pillion_broker_refreshes_total{result="failure"}[15m])) >= 5)
          / sum(increase(pillion_broker_refreshes_total[15m])) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Most refreshes of users' tokens fail. The broker's log has the cause.
