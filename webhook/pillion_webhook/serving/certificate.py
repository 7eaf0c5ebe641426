"""The webhook's serving certificate, with its metrics."""

from pathlib import Path

from cryptography import x509

from pillion_core.serving_certificate import ServingCertificate
from pillion_webhook.serving import metrics


def load(certificate: Path, key: Path) -> ServingCertificate:
    def note_expiry(pem: bytes) -> None:
        expiry = x509.load_pem_x509_certificate(pem).not_valid_after_utc
        metrics.CERTIFICATE_EXPIRY.set(expiry.timestamp())

    def count(result: str) -> None:
        metrics.CERTIFICATE_RELOADS.labels(result).inc()

    return ServingCertificate(certificate, key, note_expiry, count)
