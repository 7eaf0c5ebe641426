"""How any part of the broker turns a request down."""

from pillion_core import broker_api
from pillion_core.errors import PillionError


class Refused(PillionError):
    """Carries the `Refusal` that the sidecar gets. `code` is a key of `broker_api.STATUS`."""

    def __init__(self, code: str, message: str, phase: broker_api.Phase | None = None) -> None:
        super().__init__(message)
        self.refusal = broker_api.Refusal(code, message, phase)
