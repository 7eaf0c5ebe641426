"""Which certificates are trusted. The answer is the same on every Python version."""

import functools
import ssl

from pillion_core.server_errors import ServerError


@functools.lru_cache(maxsize=16)
def context(ca: str | None) -> ssl.SSLContext:
    """Trusts the system's authorities, and the PEM certificates in `ca` as well."""
    trusting = ssl.create_default_context()
    trusting.set_alpn_protocols(["http/1.1"])
    align(trusting)
    if ca is not None:
        try:
            trusting.load_verify_locations(cadata=ca)
        except (ssl.SSLError, TypeError, ValueError):
            raise ServerError("spec.pillion.tls.ca is not a PEM certificate") from None
    return trusting


def context_of_only(ca: str) -> ssl.SSLContext:
    """Trusts those PEM certificates and no others. Raises SSLError or ValueError for other text."""
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.load_verify_locations(cadata=ca)
    align(trusting)
    return trusting


def align(verifying: ssl.SSLContext) -> None:
    """Sets the two checks whose defaults changed in Python 3.13.

    Strict checking refuses a CA that lacks key-usage extensions, as many private ones do. Partial
    chains let an intermediate CA be trusted without its root.
    """
    verifying.verify_flags &= ~ssl.VERIFY_X509_STRICT
    verifying.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
