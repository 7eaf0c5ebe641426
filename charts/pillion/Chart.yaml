apiVersion: v2
name: pillion
description: Gives agents on Kubernetes their MCP tools, through an injected sidecar
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.33.0-0"
keywords: [mcp, agents, sidecar]
