"""Whether a call waits for a person's approval, and on what terms."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Raw

from pillion_core.config import Gate
from pillion_runtime.proxy.policy.selection import Grant


@dataclass(frozen=True)
class Hold:
    """What the approval stage must know of a call that has to wait."""

    timeout: float
    # Whether the call is sent if nobody has decided by then.
    proceeds: bool
    # The arguments as a person may see them: as they are sent, but for values from Secrets.
    arguments: Raw


def has_any(grant: Grant) -> bool:
    entries = (entry for listed in (grant.tools or {}).values() for entry in listed)
    is_by_agent = grant.agent is not None and bool(grant.agent.gates)
    return bool(grant.server.tools.gates) or is_by_agent or any(entry.gate for entry in entries)


def strictest(gates: Sequence[Gate], arguments: Raw) -> Hold | None:
    """The earliest refusal of any gate. If none refuses, the longest wait."""
    if refusing := [gate.timeout for gate in gates if gate.on_timeout == "reject"]:
        return Hold(min(refusing), False, arguments)
    return Hold(max(gate.timeout for gate in gates), True, arguments) if gates else None
