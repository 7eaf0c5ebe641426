"""What the three kinds share: metadata, conditions, and rules stated once for Python and CEL."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from pillion_core.errors import PillionError
from pillion_core.text import visible
from pillion_kube.resources.kinds import Json, Key

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
NAMESPACE_PATTERN = rf"^{_LABEL}$"
NAME_PATTERN = rf"^{_LABEL}(\.{_LABEL})*$"
_OPTIONAL_NAMESPACE_PATTERN = rf"^({_LABEL})?$"
_URL_PATTERN = r"^https?://\S+$"

Name = Annotated[str, Field(max_length=253, pattern=NAME_PATTERN)]
NamespaceName = Annotated[str, Field(max_length=63, pattern=NAMESPACE_PATTERN)]
# Ark reads an empty namespace as the object's own, so this type allows one.
OptionalNamespace = Annotated[str, Field(max_length=63, pattern=_OPTIONAL_NAMESPACE_PATTERN)]
Word = Annotated[str, Field(min_length=1, max_length=256)]
Url = Annotated[str, Field(max_length=4096, pattern=_URL_PATTERN)]
# One of a ValidationError's `errors()`.
_Problem = Mapping[str, Any]


class InvalidError(PillionError):
    """An object does not fit its schema. The message names fields, never their values."""


class Rule(NamedTuple):
    """A condition on several fields of a model, for the API server and for Python."""

    # The field that a refusal names. Empty names the model itself.
    field: str
    message: str
    cel: str
    holds: Callable[[Any], bool]


class _BrokenRule(ValueError):
    """Carries the field of a rule to the message that names it."""

    def __init__(self, rule: Rule) -> None:
        super().__init__(rule.message)
        self.field = rule.field


def matching(pattern: str, message: str, max_length: int) -> Any:
    """Annotates a string that must match the pattern, with what to say when it does not."""
    _PLAINER[pattern] = message
    return Field(max_length=max_length, pattern=pattern)


class Model(BaseModel):
    """A part of a spec. It refuses unknown fields, which may be restrictions of a later release.

    So a field added later must not have a default in the CRD: during an upgrade, the API server
    would show it to the old controller on every object.
    """

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
    )

    # Fields of which exactly one must be set.
    one_of: ClassVar[tuple[str, ...]] = ()
    cross_checks: ClassVar[tuple[Rule, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        # As the API server does, so that `headers:` with nothing under it means no headers.
        if isinstance(data, dict):
            return {name: value for name, value in data.items() if value is not None}
        return data

    @model_validator(mode="after")
    def _check_one_of(self) -> Self:
        if self.one_of and sum(getattr(self, name) is not None for name in self.one_of) != 1:
            raise ValueError(self._one_of_message())
        return self

    @model_validator(mode="after")
    def _check_rules(self) -> Self:
        for rule in type(self).cross_checks:
            if not rule.holds(self):
                raise _BrokenRule(rule)
        return self

    @classmethod
    def _one_of_message(cls) -> str:
        return f"set exactly one of: {', '.join(map(to_camel, cls.one_of))}"

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: Any) -> Json:
        schema: Json = handler.resolve_ref_schema(handler(core_schema))
        if cls.one_of:
            count = " + ".join(f"(has(self.{to_camel(name)}) ? 1 : 0)" for name in cls.one_of)
            rule = {"rule": f"{count} == 1", "message": cls._one_of_message()}
            schema["x-kubernetes-validations"] = [rule]
        for check in cls.cross_checks:
            rule = {"rule": check.cel, "message": check.message}
            rule |= {"fieldPath": f".{check.field}"} if check.field else {}
            if rule not in schema.setdefault("x-kubernetes-validations", []):
                schema["x-kubernetes-validations"].append(rule)
        return schema

    def to_json(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


class Lenient(Model):
    """A model that ignores unknown fields, for data that other programs or releases write too."""

    model_config = ConfigDict(extra="ignore")


class Metadata(Lenient):
    """The part of an object's metadata that Pillion reads."""

    name: Name
    namespace: NamespaceName = "default"
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Resource(Model):
    """A whole object. `parse` reads one, or says which fields are wrong."""

    api_version: str = ""
    kind: str = ""
    metadata: Metadata

    @property
    def key(self) -> Key:
        return self.metadata.namespace, self.metadata.name

    @classmethod
    def parse(cls, body: Json) -> Self:
        try:
            return cls.model_validate(body, by_name=False)
        except ValidationError as error:
            problems = [cls._past_quotes(body, problem) for problem in error.errors()[:5]]
        raise InvalidError("; ".join(map(_explain, problems)))

    @classmethod
    def _past_quotes(cls, body: Json, problem: _Problem) -> _Problem:
        """The problem that a value would still have in quotes, so that no advice leads to it."""
        if _wants_quotes(problem):
            try:
                cls.model_validate(_quoted(body, problem["loc"]), by_name=False)
            except ValidationError as error:
                return next((e for e in error.errors() if e["loc"] == problem["loc"]), problem)
        return problem


def timestamp(seconds: float) -> str:
    """A moment as Kubernetes writes it, in RFC 3339."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _wants_quotes(problem: _Problem) -> bool:
    return problem["type"] == "string_type" and not isinstance(problem["input"], dict | list | None)


def _quoted(value: Any, path: Sequence[int | str]) -> Any:
    """A copy of the value in which what lies at that path is a string."""
    if not path:
        return str(value).lower()
    if isinstance(value, dict):
        return {k: _quoted(item, path[1:]) if k == path[0] else item for k, item in value.items()}
    if isinstance(value, list):
        return [_quoted(item, path[1:]) if i == path[0] else item for i, item in enumerate(value)]
    return value


def explain(error: ValidationError) -> str:
    return "; ".join(map(_explain, error.errors()[:5]))


def _explain(problem: _Problem) -> str:
    path = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in problem["loc"])
    if isinstance(error := problem.get("ctx", {}).get("error"), _BrokenRule) and error.field:
        path += f".{error.field}"
    kind = problem.get("ctx", {}).get("pattern", problem["type"])
    message = _PLAINER.get(kind, problem["msg"].removeprefix("Value error, "))
    if _wants_quotes(problem):
        message += "; put it in quotes"
    return visible(f"{path.lstrip('.')}: {message}", limit=300)


_NAME_RULE = (
    "must be a Kubernetes name, of lower-case letters, digits and dashes, with no dash at an end"
)
# By pydantic's type of error or, for a string that does not match, by the pattern.
_PLAINER = {
    "extra_forbidden": "unknown field",
    "missing": "required",
    "model_type": "must be a mapping",
    "dict_type": "must be a mapping",
    "tuple_type": "must be a list",
    "string_type": "must be a string",
    NAME_PATTERN: _NAME_RULE,
    NAMESPACE_PATTERN: _NAME_RULE,
    _OPTIONAL_NAMESPACE_PATTERN: _NAME_RULE,
    _URL_PATTERN: "must be a full http:// or https:// URL, with no spaces",
}
