"""The public names that the components, and users' manifests, agree on."""

GROUP = "ark.mckinsey.com"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

INJECT_LABEL = "pillion.dev/inject"
# The webhook sets it to "true" on each pod that it injects, so that those can be selected.
INJECTED_LABEL = "pillion.dev/injected"
IMPORT_ANNOTATION = "pillion.dev/import"
SERVERS_ANNOTATION = "pillion.dev/servers"
AGENT_ANNOTATION = "pillion.dev/agent"
AGENTS_ANNOTATION = "pillion.dev/agents"
MODELS_ANNOTATION = "pillion.dev/models"
TOOL_SEARCH_ANNOTATION = "pillion.dev/tool-search"
CONFIG_REVISION_ANNOTATION = "pillion.dev/config-revision"

SIDECAR_NAME = "pillion-proxy"
CONFIG_SECRET = "pillion-config"
CONFIG_KEY = "config.json"
# Beside the config: the key with which sidecars seal the ids of tasks.
TASK_KEY = "task.key"

PROXY_PORT = 7411
ADMIN_PORT = 7412
URL_VARIABLE = "AGENT_MCP_URL"
SERVERS_VARIABLE = "AGENT_MCP_SERVERS"
# The sidecar gets these for its call log.
POD_NAME_VARIABLE = "PILLION_POD_NAME"
POD_NAMESPACE_VARIABLE = "PILLION_POD_NAMESPACE"
SERVICE_ACCOUNT_VARIABLE = "PILLION_SERVICE_ACCOUNT"
# The sidecar alone gets these two, and only while the broker is enabled.
BROKER_URL_VARIABLE = "PILLION_BROKER_URL"
BROKER_TOKEN_FILE = "/var/run/secrets/pillion.dev/broker/token"
# The sidecar's own ServiceAccount tokens, for the servers in workload mode.
WORKLOAD_TOKENS_FOLDER = "/var/run/secrets/pillion.dev/workload"

SESSION_HEADER = "Pillion-Session"
SESSION_META = "pillion.dev/session"
# Names the run of a Query, whose overrides the sidecar holds.
RUN_HEADER = "Pillion-Run"
OVERRIDES_HEADER = "Pillion-Overrides"
OVERRIDES_META = "pillion.dev/overrides"
USER_HEADER = "Pillion-User"
USER_META = "pillion.dev/user"
# Where commands read the user's JWT, which on a command line would show in the process list.
USER_VARIABLE = "PILLION_USER"
# A request asks for tool search, or for the whole list, whatever the pod's annotation says.
TOOL_SEARCH_HEADER = "Pillion-Tool-Search"
TOOL_SEARCH_META = "pillion.dev/tool-search"
# In a tool result's `_meta`, as {"server": NAME}, when the server refused a run's own credential.
UNAUTHORIZED_META = "pillion.dev/unauthorized"
# In a result's `_meta`, as {"server": NAME}: the server may have acted on the request more than
# once, or has lost the state that the client had built up.
REPEATED_META = "pillion.dev/repeated"
STATE_LOST_META = "pillion.dev/state-lost"
# In a progress notice's `_meta`, as {"name": NAME, "state": "waiting" or "released"}.
APPROVAL_META = "pillion.dev/approval"
# In the `_meta` of a result that was cut, as {"id": ID, "offset": NUMBER}: where to read on.
RESULT_META = "pillion.dev/result"
# In a result's `_meta` or an error's data, as {"server": NAME, "url": LINK}: the user must log in.
LOGIN_META = "pillion.dev/login"
# In the `_meta` of the built-in tool terminate's result, as {"response": TEXT}: the run is over.
TERMINATE_META = "pillion.dev/terminate"

LOGIN_TOOL = "login"
SEARCH_TOOL = "pillion__search_tools"
CALL_TOOL = "pillion__call_tool"
READ_RESULT_TOOL = "pillion__read_result"
