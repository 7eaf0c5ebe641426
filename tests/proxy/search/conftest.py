from tests.proxy.identity.conftest import broker, per_user, start
from tests.proxy.rules.conftest import pod
from tests.proxy.tasks.conftest import jobs, state_folder

__all__ = ["broker", "jobs", "per_user", "pod", "start", "state_folder"]
