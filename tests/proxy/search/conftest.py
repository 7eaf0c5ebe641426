from tests.proxy.rules.conftest import pod

__all__ = ["pod"]
