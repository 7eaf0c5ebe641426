"""Which addresses the controller may connect to.

Whoever writes an MCPServer, and the server itself, choose where the controller connects. Private
ranges are allowed, since that is where Services are.
"""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from pillion_core.server_errors import AddressRefused

Address = IPv4Address | IPv6Address

_REFUSED = {
    ip_network(network): what
    for what, networks in {
        "a link-local address": ["169.254.0.0/16", "fe80::/10"],
        "a cloud metadata address": [
            "100.100.100.200/32",  # Alibaba
            "168.63.129.16/32",  # Azure
            "192.0.0.192/32",  # Oracle
            "fd00:ec2::/32",  # AWS
            "fd20:ce::254/128",  # Google
        ],
        "not the address of one host": [
            "0.0.0.0/8",
            "224.0.0.0/4",
            "255.255.255.255/32",
            "ff00::/8",
        ],
    }.items()
    for network in networks
}
# IPv6 ranges that end in an IPv4 address: compatible, mapped, and the two of NAT64.
_CARRY_IPV4 = [*map(ip_network, ["::/96", "::ffff:0:0/96", "64:ff9b::/96", "64:ff9b:1::/48"])]


class LoopbackRefused(AddressRefused):
    """The address means a server in the agent's own pod, which the controller cannot see."""


def guard(address: Address, allow_loopback: bool = False) -> None:
    """Raises unless the controller may connect. The message does not quote the address."""
    address = _destination(address)
    if address.is_loopback and not allow_loopback:
        raise LoopbackRefused("the host is a loopback address, which the controller does not call")
    for network, what in _REFUSED.items():
        if address in network:
            raise AddressRefused(f"the host is {what}, so the controller does not call it")


def is_loopback(url: str) -> bool:
    """Whether the URL's host is loopback on its face, with no DNS."""
    host = (urlsplit(url).hostname or "").rstrip(".")
    try:
        return _destination(ip_address(host)).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def _destination(address: Address) -> Address:
    if isinstance(address, IPv4Address) or int(address) == 1:
        return address
    if any(address in network for network in _CARRY_IPV4):
        return IPv4Address(address.packed[-4:])
    return address.sixtofour or address
