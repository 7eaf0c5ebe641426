"""A serving certificate, which follows its two files without a restart.

Loading a bad pair into an `SSLContext` leaves that context unusable. So each pair gets a new one,
and a handshake switches to the latest that loaded.
"""

import ssl
from collections.abc import Callable
from pathlib import Path

from pillion_core import log
from pillion_core.errors import PillionError


class CertificateError(PillionError):
    """The files are not a certificate and its key."""


class ServingCertificate:
    """Owns the TLS context in use, and replaces it when the files change.

    `on_load` gets the PEM of each certificate that loads, and may refuse it with ValueError.
    `on_reload` gets "ok" or "failed" each time the files have changed.
    """

    def __init__(
        self,
        certificate: Path,
        key: Path,
        on_load: Callable[[bytes], None],
        on_reload: Callable[[str], None],
    ) -> None:
        self._on_load, self._on_reload = on_load, on_reload
        self._files = certificate, key
        self._seen = self._fingerprint()
        self._current = self._load()
        self.listening_context = self._current
        # OpenSSL calls this for every handshake, whether or not the client names a host.
        self.listening_context.sni_callback = self._switch

    def refresh(self) -> None:
        """Takes up changed files. A pair that does not load leaves the last good one in use."""
        seen, self._seen = self._seen, self._fingerprint()
        if seen == self._seen:
            return
        try:
            self._current = self._load()
        except CertificateError as error:
            self._on_reload("failed")
            log.warning("keeping the previous certificate", reason=str(error))
        else:
            self._on_reload("ok")
            log.info("reloaded the certificate")

    def _switch(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        self.refresh()
        connection.context = self._current

    def _fingerprint(self) -> list[int] | None:
        try:
            return [hash(file.read_bytes()) for file in self._files]
        except OSError:
            return None

    def _load(self) -> ssl.SSLContext:
        certificate, key = self._files
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            # Without a password, OpenSSL would prompt for one if the key is encrypted.
            context.load_cert_chain(certificate, key, password="")
            self._on_load(certificate.read_bytes())
        except (ssl.SSLError, ValueError):
            problem = "they are not a PEM certificate and its unencrypted key"
        except OSError as error:
            problem = str(error.strerror)
        else:
            return context
        raise CertificateError(f"cannot use {certificate} and {key}: {problem}")
