"""How much of the login API one caller may use."""

import pytest

from pillion_controller.oauth.errors import ApiError
from pillion_controller.oauth.login_api.admission import REQUESTS_PER_SECOND, Throttle


def test_one_peer_cannot_use_up_the_rate_of_others():
    throttle = Throttle()
    for _ in range(REQUESTS_PER_SECOND):
        throttle.admit("pod", 1.0)
    with pytest.raises(ApiError, match="requests in a second"):
        throttle.admit("pod", 1.9)
    throttle.admit("user", 1.9)
    throttle.admit("pod", 2.0)
