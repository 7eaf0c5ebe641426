"""The Tool kind."""

from typing import Annotated, Any, Literal

from pydantic import Field

from pillion_kube.resources.base import (
    Lenient,
    Model,
    Name,
    OptionalNamespace,
    Resource,
    Rule,
    Word,
)
from pillion_kube.resources.mcpserver import Audit, Limits, Results, Retry, Tls
from pillion_kube.resources.parts.approval import Approval
from pillion_kube.resources.parts.http import HttpRequest

MAX_TOOL_NAME = 1024
_NEEDS_MCP = "a Tool of type mcp needs the field mcp"


class ServerRef(Model):
    """A reference to an MCPServer."""

    name: Name
    """The MCPServer's name."""
    namespace: OptionalNamespace = ""
    """Its namespace. Default: the Tool's. Another one must list the Tool's in shareWith."""


class McpBinding(Model):
    """A server, and one of its tools."""

    mcp_server_ref: ServerRef
    """The server that has the tool."""
    tool_name: Annotated[str, Field(min_length=1, max_length=MAX_TOOL_NAME)]
    """The server's own name for the tool."""


class ToolAnnotations(Model):
    """MCP's hints about a tool."""

    title: str | None = None
    """A name for people."""
    read_only_hint: bool | None = None
    """The tool changes nothing."""
    destructive_hint: bool | None = None
    """The tool may destroy something."""
    idempotent_hint: bool | None = None
    """Calling it twice does no more than calling it once."""
    open_world_hint: bool | None = None
    """The tool deals with things outside its server."""


class Builtin(Model):
    """A tool that the sidecar answers itself."""

    name: Word
    """noop, which echoes its arguments, or terminate, which ends the run with a response."""


class ToolExtensions(Model):
    """`spec.pillion`: for an http or builtin Tool, what an MCPServer has for its tools."""

    retry: Retry = Retry()
    """Which failed calls are repeated."""
    limits: Limits = Limits()
    """How much each pod may use the tool."""
    results: Results = Results()
    """How a long result is cut."""
    audit: Audit = Audit()
    """What the call log keeps."""
    tls: Tls = Tls()
    """How the API's certificate is checked."""


class ToolSpec(Model):
    """What a user, or the controller, writes for a Tool."""

    cross_checks = (
        Rule(
            "pillion",
            "is for http and builtin Tools; for this one, set it on the MCPServer",
            "self.type != 'mcp' || !has(self.pillion)",
            lambda spec: spec.type != "mcp" or "pillion" not in spec.model_fields_set,
        ),
        Rule(
            "",
            _NEEDS_MCP,
            "self.type != 'mcp' || has(self.mcp)",
            lambda spec: spec.type != "mcp" or spec.mcp is not None,
        ),
    )

    type: Literal["mcp", "http", "agent", "team", "builtin"]
    """Pillion serves mcp, http and builtin. It reports Ark's other types as Unsupported."""
    description: str = ""
    """What the tool does. For type mcp, Agents get the server's own description."""
    input_schema: dict[str, Any] | None = None
    """The JSON Schema of its arguments. For type mcp, Agents get the server's own schema."""
    annotations: ToolAnnotations | None = None
    """Hints about the tool. For type http, they replace those that the method gives."""
    mcp: McpBinding | None = None
    """Which tool of which MCPServer this is."""
    approval: Approval | None = None
    """Whether a person must approve each call. It binds every pod, with or without an Agent."""
    http: HttpRequest | None = None
    """The request that a Tool of type http makes."""
    agent: dict[str, Any] | None = None
    """Accepted for Ark's manifests, and not used."""
    team: dict[str, Any] | None = None
    """Accepted for Ark's manifests, and not used."""
    builtin: Builtin | None = None
    """Which built-in tool this is."""
    pillion: ToolExtensions = ToolExtensions()
    """Pillion's own settings, all optional."""


class ToolStatus(Lenient):
    """What the controller reports of a Tool."""

    state: str = ""
    """Ready, or one word for why the tool cannot be used."""
    message: str = ""
    """The cause and the fix, for people."""


class Tool(Resource):
    """A tool that Agents can list: an MCPServer's, an HTTP request or a built-in one."""

    spec: ToolSpec
    """Which tool this is."""
    status: ToolStatus = ToolStatus()
    """Whether it can be used."""
