"""Go's durations, such as `1m30s`, which is how Kubernetes manifests write a length of time."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field

_UNITS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = rf"([0-9]+[.]?[0-9]*|[.][0-9]+)({'|'.join(_UNITS)})"
_WHOLE = rf"^(0|({_PART})+)$"
_MESSAGE = "must be a duration such as 30s, 1m30s or 500ms"


def seconds(text: str) -> float:
    if not re.fullmatch(_WHOLE, text):
        raise ValueError(_MESSAGE)
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))


def _rules(message: str, *patterns: str) -> Any:
    """The same check twice: in CEL for the API server, and in Python for files."""

    def check(text: str) -> str:
        if not all(re.search(pattern.replace("$", r"\Z"), text) for pattern in patterns):
            raise ValueError(message)
        return text

    rule = " && ".join(f"self.matches('{pattern}')" for pattern in patterns)
    validations: Any = [{"rule": rule, "message": message}]
    field = Field(max_length=20, json_schema_extra={"x-kubernetes-validations": validations})
    return field, AfterValidator(check)


Duration = Annotated[str, *_rules(_MESSAGE, _WHOLE)]
PositiveDuration = Annotated[str, *_rules(f"{_MESSAGE}, above zero", _WHOLE, "[1-9]")]
