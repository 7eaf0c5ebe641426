from tests.proxy.identity.conftest import broker, per_user, start
from tests.proxy.rules.conftest import pod

__all__ = ["broker", "per_user", "pod", "start"]
