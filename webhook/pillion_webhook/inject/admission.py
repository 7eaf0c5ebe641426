"""AdmissionReview in, AdmissionReview out. No I/O."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from pillion_core.mcp import json_shape
from pillion_core.text import visible
from pillion_webhook.inject import exposure, injection
from pillion_webhook.inject import pod as pods
from pillion_webhook.inject.errors import MalformedError, RefusalError
from pillion_webhook.inject.injection import Decision
from pillion_webhook.inject.settings import Settings

API_VERSION = "admission.k8s.io/v1"
# The API server takes objects of up to 3 MiB, and the review of an update holds two.
MAX_REVIEW_BYTES = 8 << 20
# Three bytes of JSON can take two hundred once decoded. A large pod has a few thousand values.
MAX_REVIEW_VALUES = 250_000

Result = Literal["injected", "skipped", "allowed", "refused"]


class Kind(msgspec.Struct):
    """The API group and kind of the object under review."""

    kind: str = "Pod"
    group: str = ""


class Request(msgspec.Struct, rename="camel"):
    """What the API server asks about one object."""

    uid: str
    kind: Kind = msgspec.field(default_factory=Kind)
    operation: str = "CREATE"
    namespace: str = ""
    dry_run: bool | None = None
    object: dict[str, Any] | None = None
    old_object: dict[str, Any] | None = None

    @property
    def is_for_pod(self) -> bool:
        return (self.kind.group, self.kind.kind) == ("", "Pod")

    @property
    def pod_name(self) -> str:
        metadata = (self.object or {}).get("metadata")
        names = metadata if isinstance(metadata, dict) else {}
        return str(names.get("name") or names.get("generateName") or "")[:253]


class _Review(msgspec.Struct, rename="camel"):
    """The envelope of a request."""

    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: Request


@dataclass(frozen=True)
class Answer:
    """The review to send back, and what the log and the metrics record of it."""

    request: Request
    result: Result
    reason: str | None
    review: dict[str, Any]


Judge = Callable[[Request, Settings], Decision]


def mutate(request: Request, settings: Settings) -> Decision:
    """Injects a new pod. The API server sends only those that the labels select."""
    if request.is_for_pod and request.operation == "CREATE":
        return injection.decide(request.object or {}, settings)
    return Decision()


def validate(request: Request, settings: Settings) -> Decision:
    """Refuses a pod that exposes the config Secret, even if it opted out or is being updated."""
    if request.is_for_pod and request.operation in ("CREATE", "UPDATE"):
        before = pods.read(request.old_object) if request.old_object else None
        exposure.check(pods.read(request.object), settings, before)
    return Decision()


def answer(body: bytes, judge: Judge, settings: Settings) -> Answer:
    """Judges one review. Raises MalformedError if the body is not an AdmissionReview."""
    request = _read(body)
    try:
        decision = judge(request, settings)
    except RefusalError as refusal:
        status = {"code": 403, "reason": "Forbidden", "message": str(refusal)}
        return Answer(request, "refused", str(refusal), _review(request, False, status=status))
    fields: dict[str, Any] = {}
    if decision.warnings:
        fields["warnings"] = [f"Pillion: {warning}" for warning in decision.warnings]
    if decision.skipped:
        return Answer(request, "skipped", decision.skipped.value, _review(request, True, **fields))
    if not decision.patch:
        return Answer(request, "allowed", None, _review(request, True))
    patch = base64.b64encode(msgspec.json.encode(decision.patch)).decode()
    review = _review(request, True, patchType="JSONPatch", patch=patch, **fields)
    return Answer(request, "injected", None, review)


def _read(body: bytes) -> Request:
    if json_shape.larger_than(body, MAX_REVIEW_VALUES):
        raise MalformedError(f"the review holds more than {MAX_REVIEW_VALUES:,} JSON values")
    try:
        return msgspec.json.decode(body, type=_Review).request
    except RecursionError:
        problem = "it is nested too deeply"
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        problem = visible(str(error), limit=300)
    raise MalformedError(f"the body is not an {API_VERSION} AdmissionReview: {problem}")


def _review(request: Request, allowed: bool, **fields: Any) -> dict[str, Any]:
    response = {"uid": request.uid, "allowed": allowed, **fields}
    return {"apiVersion": API_VERSION, "kind": "AdmissionReview", "response": response}
