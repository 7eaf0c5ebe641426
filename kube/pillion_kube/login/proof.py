"""How a caller of the login API shows that it may patch an MCPServer.

The caller writes the digest of a random value onto the object and presents the value. That works
with every kind of kubeconfig, and the API server's own authorization decides. The digest covers
the object and the action, so it is useless anywhere else, and the controller removes it on use.
"""

import hashlib

ANNOTATION = "pillion.dev/auth-proof"
HEADER = "Pillion-Proof"


def digest(uid: str, action: str, value: str) -> str:
    return hashlib.sha256(f"{uid}:{action}:{value}".encode()).hexdigest()
