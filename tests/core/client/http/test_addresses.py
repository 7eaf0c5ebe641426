"""The address guard, as a pure function. Nothing here connects."""

from ipaddress import IPv6Address, ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_core.client.http.addresses import LoopbackRefused, guard, is_loopback
from pillion_core.server_errors import AddressRefused


def judge(address, allow_loopback=False):
    try:
        guard(address, allow_loopback)
    except AddressRefused as error:
        return type(error)
    return None


@pytest.mark.parametrize(
    "text",
    [
        *("169.254.169.254", "169.254.170.2", "fe80::1", "fe80::1%eth0"),
        *("100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::254", "fd20:ce::254"),
        *("0.0.0.0", "::", "224.0.0.1", "ff02::1", "255.255.255.255"),
    ],
)
@pytest.mark.parametrize("allow_loopback", [False, True])
def test_link_local_and_metadata_addresses_are_always_refused(text, allow_loopback):
    assert judge(ip_address(text), allow_loopback) is AddressRefused


@pytest.mark.parametrize("text", ["127.0.0.1", "127.8.9.10", "::1", "::ffff:127.0.0.1"])
def test_loopback_is_for_development_only(text):
    assert judge(ip_address(text)) is LoopbackRefused
    assert judge(ip_address(text), allow_loopback=True) is None


@pytest.mark.parametrize(
    "text", ["10.96.0.1", "100.64.0.1", "203.0.113.7", "fd12::1", "2001:db8::1"]
)
def test_cluster_and_public_addresses_are_allowed(text):
    assert judge(ip_address(text)) is None


@given(st.one_of(*(st.ip_addresses(network=n) for n in ("169.254.0.0/15", "126.0.0.0/7"))))
def test_an_ipv4_address_is_judged_the_same_inside_an_ipv6_one(address):
    wrapped = [IPv6Address(f"{prefix}{address}") for prefix in ("::ffff:", "::", "64:ff9b::")]
    wrapped.append(IPv6Address(0x2002 << 112 | int(address) << 80))
    assert {judge(each) for each in wrapped} == {judge(address)}


def test_which_urls_are_loopback_on_their_face():
    for host in ("localhost", "LOCALHOST.", "a.localhost", "127.0.0.2", "[::1]"):
        assert is_loopback(f"http://{host}:8000/mcp")
    for host in ("localhost.example", "127.0.0.1.example", "10.0.0.1", "localhost@docs"):
        assert not is_loopback(f"http://{host}:8000/mcp")
