"""A broker with no issuer, which loads none of the code for users."""

from typing import NoReturn

from pillion_controller.broker import serving
from pillion_controller.broker.refusal import Refused
from pillion_core import user_api


class NoUsers:
    """Stands in for `service.Users`, and refuses each user with the reason."""

    work = ()
    pages = None

    def add_routes(self, api: serving.Api) -> None:
        for path in (user_api.VERIFY_PATH, user_api.TOKEN_PATH, user_api.CHECK_PATH):
            api.add("POST", path, self.verify)

    async def verify(self, *asked: object) -> NoReturn:
        raise Refused("bad-user", "no user can be verified until the chart has broker.userIssuers")

    def is_ready(self) -> bool:
        return True

    async def close(self) -> None:
        """There is nothing to wait for."""
