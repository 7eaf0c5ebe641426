"""`pillion` with its guardrail checks taken out: the control that they are measured against."""

from unittest import mock

from pillion_cli.main import main
from pillion_runtime.proxy.policy.selection import Grant
from pillion_runtime.proxy.policy.terms import PLAIN
from pillion_runtime.proxy.servers.limits import Limiter


async def admit(_: Limiter) -> None:
    pass


with (
    mock.patch.multiple(Limiter, count=lambda *_: 0, enter=admit, leave=lambda _: None),
    mock.patch.multiple(
        Grant, terms=lambda *_: PLAIN, is_restricted=False, depends_on_definitions=False
    ),
):
    main()
