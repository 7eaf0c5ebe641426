"""Values that are written in place or taken from a Secret, a ConfigMap or a Service."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, PlainValidator, WithJsonSchema

from pillion_core import headers
from pillion_kube.resources.base import Model, Name, OptionalNamespace

DataKey = Annotated[str, Field(max_length=253, pattern=r"^[-._a-zA-Z0-9]+$")]
HeaderName = Annotated[str, Field(max_length=256, pattern=r"^[!#$%&'*+.^_`|~0-9A-Za-z-]+$")]


def _port(value: Any) -> str:
    if type(value) not in (int, str):
        raise ValueError("must be a port's name or number")
    return str(value).strip()


Port = Annotated[str, PlainValidator(_port), WithJsonSchema({"x-kubernetes-int-or-string": True})]


class KeyRef(Model):
    """One key of a Secret or a ConfigMap."""

    name: Name
    """The object's name. It is in the same namespace."""
    key: DataKey
    """The key that holds the value. Space around the value is trimmed."""
    optional: bool | None = None
    """If true, a missing object or key leaves the value out and is no error."""


class ServiceRef(Model):
    """A port and a path of a Service."""

    name: Name
    """The Service's name."""
    namespace: OptionalNamespace = ""
    """The Service's namespace. Default: the MCPServer's."""
    port: Port = ""
    """A port's name or number. Default: the Service's first port."""
    path: Annotated[str, Field(max_length=2048)] = ""
    """The endpoint's path, usually mcp or sse. A leading slash is optional."""


class KeySource(Model):
    """A Secret's or a ConfigMap's key."""

    one_of: ClassVar[tuple[str, ...]] = ("secret_key_ref", "config_map_key_ref")

    secret_key_ref: KeyRef | None = None
    """A key of a Secret."""
    config_map_key_ref: KeyRef | None = None
    """A key of a ConfigMap."""


class AddressSource(KeySource):
    """Where an address is kept."""

    one_of = (*KeySource.one_of, "service_ref")

    service_ref: ServiceRef | None = None
    """A Service, as http://NAME.NAMESPACE.svc:PORT/PATH, or https if its port says so."""


class Address(Model):
    """A server's URL, or where to find it."""

    one_of = ("value", "value_from")

    value: Annotated[str, Field(min_length=1, max_length=4096)] | None = None
    """The server's full http:// or https:// URL."""
    value_from: AddressSource | None = None
    """Where to find the URL."""


class HeaderValue(Model):
    """A header's value, or where to find it."""

    one_of = ("value", "value_from")

    value: Annotated[str, Field(max_length=headers.MAX_VALUE_LENGTH)] | None = None
    """The value itself."""
    value_from: KeySource | None = None
    """Where to find the whole value, including any "Bearer " in front."""


class Header(Model):
    """One HTTP header."""

    name: HeaderName
    """The header's name."""
    value: HeaderValue
    """The header's value."""
