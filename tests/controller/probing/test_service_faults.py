"""Which cause is named for a Service that cannot be reached."""

import pytest

from pillion_controller.probing import service_faults
from pillion_controller.probing.service_faults import Backend

URL = "http://docs.team.svc:80/mcp"
BARE = Backend(True, (), ())
DECLARING = Backend(True, (("http", 8000),), ())
PROBED = Backend(True, (("http", 8000),), ("http",))
UNREADY = Backend(False, (), ())


def service(target=8000, **spec):
    return {"spec": {"ports": [{"port": 80, "targetPort": target}], **spec}}


def fault(found, backends, url=URL, is_refused=True, may_quote=True):
    asked = service_faults.address(url, "team")
    return asked and service_faults.fault(asked, found, backends, is_refused, may_quote)


CASES = [
    (None, None, URL, "does not exist"),
    (service(), [], URL, "no ready endpoints: its selector matches no pod"),
    (service(), [UNREADY], "http://docs.team/", "no ready endpoints: none of its pods is ready"),
    (service(), [BARE], "https://DOCS.team.svc.cluster.local./", "address (it has: 80)"),
    (service(9000), [DECLARING], URL, "port 9000, which its ready pods do not declare"),
    (service("web"), [DECLARING], URL, "its pods have none of that name"),
    (service(), [UNREADY, DECLARING], URL, "probably listens only on a loopback address"),
    (service("http"), [DECLARING], URL, "probably listens only on a loopback address"),
    (service(), [PROBED], URL, "passes its readiness probe"),
    (service(), [BARE], URL, "either its targetPort is wrong, or the server listens only on"),
    (service(publishNotReadyAddresses=True), [UNREADY], URL, "either its targetPort"),
    (service(clusterIP="None"), [DECLARING], URL, "8000); correct the address's port"),
    (service(), [BARE], "http://docs/", "write the host in full: docs.team.svc"),
]


@pytest.mark.parametrize(("found", "backends", "url", "cause"), CASES)
def test_each_fault_has_its_own_sentence(found, backends, url, cause):
    assert cause in fault(found, backends, url)
    discreet = fault(found, backends, url, may_quote=False)
    assert not any(word in discreet for word in ("docs", "team", "80", "9000", "web"))


@pytest.mark.parametrize(
    ("found", "backends", "options"),
    [
        (None, None, {"url": "https://example.test/"}),
        (None, None, {"url": "http://10.0.0.1/"}),
        (service(type="ExternalName"), None, {}),
        (service(), None, {}),
        (service(), [DECLARING], {"is_refused": False}),
    ],
)
def test_no_cause_is_made_up(found, backends, options):
    assert fault(found, backends, **options) is None
