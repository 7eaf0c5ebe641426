"""Whose a task is. Its id is sealed for that owner, and is unknown to anybody else."""

from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.calls.tasks import ids, key
from pillion_runtime.proxy.calls.tasks.ids import Reference
from pillion_runtime.proxy.servers.server import Server


def seal(call: Call, server: Server, reference: Reference) -> str:
    return ids.seal(_key(server), server.name, _owner(call, server), reference)


def unseal(call: Call, server: Server, identifier: str) -> Reference | None:
    return ids.unseal(_key(server), identifier, _owner(call, server))


def _key(server: Server) -> bytes:
    return key.load(server.sidecar.settings.config)


def _owner(call: Call, server: Server) -> object:
    """Ids outlast an upgrade, so what this returns for a request must never change."""
    run = call.overrides.get(server.name, ())
    # A verified user keeps their tasks when their run's token is renewed.
    who = (call.user.key, tuple(name for name, _ in run)) if call.user else (None, run)
    # A namespace's pods share the key, and another Agent may have the tool on laxer terms.
    agent = server.scope.selection.agent
    return server.grant.server.source, agent, call.caller.route, who
