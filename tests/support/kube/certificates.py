"""A certificate authority, for the test cluster itself and for tests that play an issuer."""

import datetime
import ipaddress
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Pair(NamedTuple):
    certificate: str
    key: str


def _address(host):
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


class Authority:
    def __init__(self, name="test-ca", parent=None, has_key_usage=True):
        """With a parent it is an intermediate CA."""
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string(f"CN={name}")
        may_sign = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        usage = [may_sign] if has_key_usage else []
        self.certificate = (parent or self)._sign(
            self._name, self._key, x509.BasicConstraints(True, None), *usage
        )

    def issue(self, subject, hosts=()):
        """A pair for a subject such as `CN=admin,O=system:masters`, to serve `hosts` with."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = [x509.SubjectAlternativeName(map(_address, hosts))] if hosts else []
        return Pair(
            self._sign(x509.Name.from_rfc4514_string(subject), key, *names),
            key.private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.PKCS8,
                serialization.NoEncryption(),
            ).decode(),
        )

    def _sign(self, subject, key, *extensions):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            self._name,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            now - day,
            now + 90 * day,
        )
        # Python 3.13 verifies strictly, and wants both identifiers.
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        certificate = builder.sign(self._key, hashes.SHA256())
        return certificate.public_bytes(serialization.Encoding.PEM).decode()
