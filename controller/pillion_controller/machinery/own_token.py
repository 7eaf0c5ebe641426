"""What the controller's own ServiceAccount token tells of the cluster."""

from pathlib import Path

import jwt

_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/token")


def api_audiences(file: Path = _FILE) -> tuple[str, ...]:
    """The audiences that the API server accepts, all of which it writes into a pod's usual token.

    There are none to read for a controller that runs outside a pod.
    """
    try:
        claims = jwt.decode(file.read_bytes().strip(), options={"verify_signature": False})
    except (OSError, jwt.PyJWTError):
        return ()
    audience = claims.get("aud") or ()
    return (audience,) if isinstance(audience, str) else tuple(audience)
