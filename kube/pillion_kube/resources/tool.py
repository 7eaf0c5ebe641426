"""The Tool kind."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from pillion_kube.resources.base import Lenient, Model, Name, OptionalNamespace, Resource
from pillion_kube.resources.parts.approval import Approval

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


class ToolSpec(Model):
    """What a user, or the controller, writes for a Tool."""

    type: Literal["mcp", "http", "agent", "team", "builtin"]
    """Pillion serves only mcp. It accepts Ark's other types and reports them as Unsupported."""
    description: str = ""
    """What the tool does. Agents get the server's own description."""
    input_schema: dict[str, Any] | None = None
    """The JSON Schema of its arguments. Agents get the server's own schema."""
    annotations: ToolAnnotations | None = None
    """The server's hints about the tool."""
    mcp: McpBinding | None = None
    """Which tool of which MCPServer this is."""
    approval: Approval | None = None
    """Whether a person must approve each call. It binds every pod, with or without an Agent."""
    http: dict[str, Any] | None = None
    """Accepted for Ark's manifests, and not used."""
    agent: dict[str, Any] | None = None
    """Accepted for Ark's manifests, and not used."""
    team: dict[str, Any] | None = None
    """Accepted for Ark's manifests, and not used."""
    builtin: dict[str, Any] | None = None
    """Accepted for Ark's manifests, and not used."""

    @model_validator(mode="after")
    def _check_binding(self) -> Self:
        if self.type == "mcp" and self.mcp is None:
            raise ValueError(_NEEDS_MCP)
        return self


class ToolStatus(Lenient):
    """What the controller reports of a Tool."""

    state: str = ""
    """Ready, or one word for why the tool cannot be used."""
    message: str = ""
    """The cause and the fix, for people."""


class Tool(Resource):
    """One tool of an MCPServer, under a name that Agents can refer to."""

    spec: ToolSpec = Field(
        json_schema_extra={
            "x-kubernetes-validations": [
                {"rule": "self.type != 'mcp' || has(self.mcp)", "message": _NEEDS_MCP}
            ]
        }
    )
    """Which tool this is."""
    status: ToolStatus = ToolStatus()
    """Whether it can be used."""
