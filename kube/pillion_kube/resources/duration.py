"""Go's durations, such as `1m30s`, which is how Kubernetes manifests write a length of time."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

_UNITS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = rf"([0-9]+[.]?[0-9]*|[.][0-9]+)({'|'.join(_UNITS)})"
_WHOLE = rf"^(0|({_PART})+)$"
_MESSAGE = "must be a duration such as 30s, 1m30s or 500ms"
_POSITIVE_MESSAGE = f"{_MESSAGE}, above zero"


def seconds(text: str) -> float:
    if not re.fullmatch(_WHOLE, text):
        raise ValueError(_MESSAGE)
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))


def _check(text: str) -> str:
    seconds(text)
    return text


def _check_positive(text: str) -> str:
    if seconds(text) == 0:
        raise ValueError(_POSITIVE_MESSAGE)
    return text


Duration = Annotated[
    str,
    Field(
        max_length=20,
        json_schema_extra={
            "x-kubernetes-validations": [{"rule": f"self.matches('{_WHOLE}')", "message": _MESSAGE}]
        },
    ),
    AfterValidator(_check),
]
PositiveDuration = Annotated[
    str,
    Field(
        max_length=20,
        json_schema_extra={
            "x-kubernetes-validations": [
                {
                    "rule": f"self.matches('{_WHOLE}') && self.matches('[1-9]')",
                    "message": _POSITIVE_MESSAGE,
                }
            ]
        },
    ),
    AfterValidator(_check_positive),
]
