# Series for `promtool test rules`, with a sample a minute. After 30 minutes the healthy ones fire no
# alert, and each case fires its own, with those labels and that value in its summary.
healthy:
  pillion_webhook_certificate_expiry_timestamp_seconds: 9999999x30
  pillion_webhook_admissions_total{result="error"}: 3x30
  pillion_webhook_admissions_total{result="injected"}: 0+5x30
  pillion_controller_leader{pod="a"}: 0x30
  pillion_controller_leader{pod="b"}: 1x30
  pillion_controller_mcpservers{available="False"}: 0x25 1x4
  pillion_controller_mcpservers{available="True"}: 4x30
  pillion_controller_tools_pending_approval{server="a/docs"}: 0x30
  pillion_oauth_renewals_total{server="a/docs", result="failure"}: 0+1x30
  pillion_oauth_renewals_total{server="a/docs", result="success"}: 0+1x30
  pillion_proxy_config_valid{namespace="a"}: 1x30
  pillion_proxy_server_up{namespace="a", pod="a", server="a/docs"}: 0x30
  pillion_proxy_server_up{namespace="a", pod="b", server="a/docs"}: 1x30
  pillion_proxy_tool_calls_total{namespace="a", server="a/docs", outcome="success"}: 0+50x30
  pillion_proxy_tool_calls_total{namespace="a", server="a/docs", outcome="tool_error"}: 0+50x30
  pillion_proxy_tool_calls_total{namespace="a", server="a/docs", outcome="failed"}: 0+10x30
  pillion_proxy_tool_calls_total{namespace="a", server="a/docs", outcome="refused"}: 0+10x30
  pillion_proxy_tool_calls_total{namespace="b", server="b/rare", outcome="failed"}: 0+0.2x30
  pillion_proxy_tool_calls_total{namespace="b", server="b/rare", outcome="refused"}: 0+1x30
  ark_mcp_tool_call_retries_total{server="a/docs", result="transient_error"}: 0+5x30
  pillion_broker_certificate_expiry_timestamp_seconds: 9999999x30
  pillion_broker_approvals_pending{approval_namespace="a"}: 0x29 1
  pillion_broker_notifications_total{result="failed"}: 0x30
  pillion_broker_refreshes_total{result="failure"}: 0+1x30
  pillion_broker_refreshes_total{result="success"}: 0+9x30

firing:
  PillionWebhookDown:
    series:
      pillion_webhook_certificate_expiry_timestamp_seconds: 9999999x10
  PillionWebhookFailing:
    series:
      pillion_webhook_admissions_total{result="error"}: 0x27 1x2
  PillionCertificateExpiring:
    series:
      pillion_webhook_certificate_expiry_timestamp_seconds: 86400x30
  PillionControllerDown:
    series:
      pillion_controller_leader: 0x30
  PillionServersUnavailable:
    series:
      pillion_controller_mcpservers{available="False"}: 2x30
    value: "2"
  PillionTokenRenewalFailing:
    series:
      pillion_oauth_renewals_total{server="a/docs", result="failure"}: 0+1x30
      pillion_oauth_renewals_total{server="a/docs", result="success"}: 7x30
    labels: {server: a/docs}
  PillionToolsAwaitApproval:
    series:
      pillion_controller_tools_pending_approval{server="a/docs"}: 1x30
    labels: {server: a/docs}
  PillionConfigRefused:
    series:
      pillion_proxy_config_valid{namespace="a", pod="a"}: 0x30
      pillion_proxy_config_valid{namespace="a", pod="b"}: 1x30
    labels: {namespace: a}
  PillionRetriesExhausted:
    series:
      ark_mcp_tool_call_retries_total{server="a/docs", result="exhausted"}: 0+1x30
    labels: {server: a/docs}
  PillionServerDownInPods:
    series:
      pillion_proxy_server_up{namespace="a", server="a/docs"}: 0x30
      pillion_proxy_server_up{namespace="b", server="a/docs"}: 1x30
    labels: {namespace: a, server: a/docs}
  PillionCallsFailing:
    series:
      pillion_proxy_tool_calls_total{server="a/docs", outcome="success"}: 0+2x30
      pillion_proxy_tool_calls_total{server="a/docs", outcome="failed"}: 0+1x30
      pillion_proxy_tool_calls_total{server="a/docs", outcome="timeout"}: 0+1x30
    labels: {server: a/docs}
    value: 50%
  PillionCallsRefused:
    series:
      pillion_proxy_tool_calls_total{namespace="a", server="a/docs", outcome="success"}: 0+1x30
      pillion_proxy_tool_calls_total{namespace="a", outcome="refused"}: 0+3x30
    labels: {namespace: a}
    value: 75%
  PillionBrokerDown:
    series:
      pillion_broker_certificate_expiry_timestamp_seconds: 9999999x10
  PillionBrokerCertificateExpiring:
    series:
      pillion_broker_certificate_expiry_timestamp_seconds: 86400x30
  PillionCallsAwaitApproval:
    series:
      pillion_broker_approvals_pending{approval_namespace="a"}: 0x27 1x2
    labels: {approval_namespace: a}
  PillionNotificationsFailing:
    series:
      pillion_broker_notifications_total{result="failed"}: 0x27 1x2
  PillionUserRefreshesFailing:
    series:
      pillion_broker_refreshes_total{result="failure"}: 0+2x30
      pillion_broker_refreshes_total{result="success"}: 0+1x30
