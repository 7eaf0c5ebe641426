"""Whether a Tool that a user wrote can be used."""

from pillion_controller.render import declared, gates, scope, tools
from pillion_core.text import visible
from pillion_kube.resources.base import InvalidError
from pillion_kube.resources.kinds import MCP_SERVER, Json
from pillion_kube.resources.lookup import Lookup, Unresolved
from pillion_kube.resources.tool import Tool, ToolStatus

_UNSUPPORTED = ToolStatus(
    state="Unsupported", message="Pillion serves only Tools of type mcp, http and builtin"
)
_BODY_UNSENT = ToolStatus(
    state="Ready", message="spec.http.body is not sent, since the method is not POST, PUT or PATCH"
)


def of(body: Json, lookup: Lookup) -> ToolStatus:
    try:
        tool = Tool.parse(body)
        if tools.is_declared(body):
            declared.server(body, lookup)
            http = tool.spec.http if tool.spec.type == "http" else None
            return (
                _BODY_UNSENT if http and http.body and not declared.has_body(http) else tools.READY
            )
        if tool.spec.type != "mcp" or tool.spec.mcp is None:
            return _UNSUPPORTED
        user, reference = tool.metadata.namespace, tool.spec.mcp.mcp_server_ref
        key = reference.namespace or user, reference.name
        if key[0] == user and not lookup.get(MCP_SERVER, *key):
            imported = [each for each in scope.imports(lookup, user)[0] if each[1] == key[1]]
            if len(imported) != 1:
                return ToolStatus(state="ServerNotFound", message=scope.not_found(key))
            key = imported[0]
        if key[0] != user:
            scope.shared(lookup, key, user)
    except InvalidError as error:
        return ToolStatus(state="InvalidSpec", message=visible(str(error)))
    except scope.NotShared as error:
        return ToolStatus(state="ServerNotShared", message=str(error))
    except Unresolved as error:
        return ToolStatus(state="Unresolved", message=str(error))
    return gates.status(body)
