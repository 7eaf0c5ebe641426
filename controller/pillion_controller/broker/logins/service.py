"""The parts of the perUser mode, put together."""

from pillion_controller.broker.issuers.trusted import Issuers
from pillion_controller.broker.logins.links import Links
from pillion_controller.broker.logins.pages import Pages
from pillion_controller.broker.logins.sealing import KeySource
from pillion_controller.broker.logins.store import Records
from pillion_controller.broker.logins.tokens import Tokens
from pillion_controller.broker.logins.upkeep import Upkeep
from pillion_controller.broker.servers import Servers
from pillion_controller.probing.hooks import Context
from pillion_kube.resources.kinds import Key


class Logins:
    """Owns the key, the records, the pages, and the work that must run beside them."""

    def __init__(
        self, context: Context, issuers: Issuers, servers: Servers, url: str, key_secret: Key
    ) -> None:
        keys = KeySource(context.kube, key_secret)
        links = Links(keys, url)
        self.records = Records(context.kube, keys, context.namespaces)
        self.tokens = Tokens(self.records, links)
        self.pages = Pages(issuers, servers, self.records, links)
        self.work = [keys.run, self.records.run, Upkeep(self.records, servers).run]
