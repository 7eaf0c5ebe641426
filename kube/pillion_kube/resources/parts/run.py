"""`spec.pillion.run`: a stdio server that Pillion starts, and the command line that starts it."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, WithJsonSchema

from pillion_kube.resources.base import Model, Name, Rule, matching
from pillion_kube.resources.parts.values import KeySource

_WORD = "[A-Za-z0-9][-A-Za-z0-9_.]*"
# Neither kind of package can start with a dash, so npx and uvx never read one as an option.
NPM_PATTERN = rf"^(@{_WORD}/)?{_WORD}(@[-A-Za-z0-9_.+^~<>=*]+)?$"
PYPI_PATTERN = rf"^{_WORD}(\[{_WORD}(,{_WORD})*\])?((@|[<>=!~]=|[<>])[-A-Za-z0-9_.+!*<>=~,]+)?$"
IMAGE_PATTERN = r"^[A-Za-z0-9][-A-Za-z0-9_.:/@]*$"
VARIABLE_PATTERN = r"^[A-Za-z_][-A-Za-z0-9_.]*$"
_QUANTITY_PATTERN = r"^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$"
_REFERENCE = re.compile(r"\$\$|\$\(([^()]*)\)")

Npm = Annotated[str, matching(NPM_PATTERN, "must be a package, as NAME or NAME@VERSION", 256)]
Pypi = Annotated[str, matching(PYPI_PATTERN, "must be a package, as NAME or NAME==VERSION", 256)]
Image = Annotated[str, matching(IMAGE_PATTERN, "must be an image, as NAME or NAME:TAG", 512)]
VariableName = Annotated[
    str, matching(VARIABLE_PATTERN, "must be letters, digits and _, with no digit first", 256)
]
Text = Annotated[str, matching(r"^[^\x00]*$", "must not hold a NUL character", 65536)]
Words = Annotated[tuple[Text, ...], Field(max_length=256)]
MountPath = Annotated[
    str, matching(r"^/[^:\x00]+$", "must be an absolute path, such as /data", 1024)
]


def _quantity(value: Any) -> str:
    if type(value) not in (int, str) or not re.fullmatch(_QUANTITY_PATTERN, str(value)):
        raise ValueError("must be a quantity, such as 500m or 256Mi")
    return str(value)


Quantity = Annotated[
    str,
    PlainValidator(_quantity),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": _QUANTITY_PATTERN}),
]


class Variable(Model):
    """One environment variable of the server."""

    one_of = ("value", "value_from")

    name: VariableName
    """The variable's name."""
    value: Text | None = None
    """The value itself. $(NAME) stands for an earlier variable, and $$ for one $."""
    value_from: KeySource | None = None
    """Where to find the value."""


class Resources(Model):
    """A container's requests and limits."""

    requests: dict[str, Quantity] = Field(default_factory=dict, max_length=16)
    """What the server is sure to get, such as cpu and memory."""
    limits: dict[str, Quantity] = Field(default_factory=dict, max_length=16)
    """The most that it may use, all sessions together."""


class ClaimSource(Model):
    """A PersistentVolumeClaim."""

    claim_name: Name
    """The claim's name."""


class SecretSource(Model):
    """A Secret, with a file for each key."""

    secret_name: Name
    """The Secret's name."""


class ConfigMapSource(Model):
    """A ConfigMap, with a file for each key."""

    name: Name
    """The ConfigMap's name."""


class EmptyDir(Model):
    """A folder that lasts as long as the pod."""

    size_limit: Quantity | None = None
    """The most that it may hold."""


class Volume(Model):
    """A volume, and where the server sees it."""

    one_of = ("persistent_volume_claim", "secret", "config_map", "empty_dir")

    mount_path: MountPath
    """Where the server sees the volume."""
    read_only: bool = False
    """Whether the server is kept from writing to it."""
    persistent_volume_claim: ClaimSource | None = None
    """A claim, for what must outlast the pod."""
    secret: SecretSource | None = None
    """A Secret's keys, as files."""
    config_map: ConfigMapSource | None = None
    """A ConfigMap's keys, as files."""
    empty_dir: EmptyDir | None = None
    """An empty folder."""


def _not_in_a_pod(field: str, instead: str) -> Rule:
    return Rule(
        field,
        f"cannot be set with placement: pod; {instead}",
        f"!has(self.{field}) || !has(self.placement) || self.placement != 'pod'",
        lambda run: field not in run.model_fields_set or run.placement != "pod",
    )


class Run(Model):
    """A stdio server that Pillion starts."""

    cross_checks = (
        Rule(
            "",
            "set one of npm, pypi and image, or else only a command",
            "(has(self.npm) ? 1 : 0) + (has(self.pypi) ? 1 : 0) + (has(self.image) ? 1 : 0) == 1"
            " || !has(self.npm) && !has(self.pypi) && !has(self.image)"
            " && has(self.command) && size(self.command) > 0",
            lambda run: len(run.sources) == 1 or (not run.sources and bool(run.command)),
        ),
        _not_in_a_pod("image", "use npm or pypi, or placement: service"),
        _not_in_a_pod("resources", "annotate the pod with pillion.dev/run-memory"),
        _not_in_a_pod("volumes", "annotate the pod with pillion.dev/run-volumes"),
    )

    npm: Npm | None = None
    """An npm package, as NAME or NAME@VERSION. It is run with npx."""
    pypi: Pypi | None = None
    """A PyPI package, as NAME or NAME==VERSION. It is run with uvx."""
    image: Image | None = None
    """An image whose entrypoint is the server. It needs no shell and no Python."""
    command: Words = ()
    """The program to run, in place of the package's own or the image's entrypoint. With no package
    or image, the server runs only under `pillion run`."""
    args: Words = ()
    """The server's arguments. Here and in command, $(NAME) stands for a variable of env, and $$
    for one $."""
    env: Annotated[tuple[Variable, ...], Field(max_length=256)] = ()
    """The server's environment. Agents never see it."""
    placement: Literal["service", "pod"] | None = None
    """service, the default, runs the server in a Deployment of its own. pod runs it in each pod
    that names it in the annotation pillion.dev/run."""
    resources: Resources = Resources()
    """The requests and limits of a service's container."""
    volumes: Annotated[tuple[Volume, ...], Field(max_length=32)] = ()
    """The volumes of a service."""

    @property
    def sources(self) -> list[str]:
        """The package or the image. A bare command has neither."""
        return [source for source in (self.npm, self.pypi, self.image) if source]

    @property
    def secret_names(self) -> set[str]:
        """The variables that come from a Secret."""
        return {it.name for it in self.env if it.value_from and it.value_from.secret_key_ref}


def command_line(run: Run) -> list[str]:
    """The program and its arguments, with each $(NAME) still in place.

    For an image they are what runs inside it, and follow its entrypoint unless there is a command.
    """
    if run.npm:
        # The two dashes keep npx from reading the server's options as its own.
        chosen = [f"--package={run.npm}", "--", *run.command] if run.command else ["--", run.npm]
        return ["npx", "--yes", *chosen, *run.args]
    if run.pypi:
        program = run.command or [re.split(r"[^-\w.]", run.pypi)[0]]
        return ["uvx", "--from", requirement(run.pypi), *program, *run.args]
    return [*run.command, *run.args]


def requirement(pypi: str) -> str:
    """The package as pip takes it. uvx also takes NAME@VERSION and NAME@latest."""
    return pypi.removesuffix("@latest").replace("@", "==")


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Fills in each $(NAME) as the kubelet does. One that names no variable stays as it is."""
    return _REFERENCE.sub(
        lambda found: "$" if found[1] is None else variables.get(found[1], found[0]), text
    )


def literal(text: str) -> str:
    """What to write so that `expand` gives exactly this text."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def expand_all(words: Iterable[str], variables: Mapping[str, str]) -> list[str]:
    return [expand(word, variables) for word in words]


def pinning_advice(run: Run) -> str | None:
    """How to pin the package or the image, unless it names one version already."""
    if run.npm and not re.search(r".@[=v]?\d+\.\d+\.\d+([-+][-\w.+]+)?$", run.npm):
        return f"npm: {re.sub(r'(?<=.)@.*', '', run.npm)}@VERSION"
    if run.pypi and not re.search(r"(@|==)v?\d[-\w.+!]*$", run.pypi):
        return f"pypi: {re.split(r'[@<>=!~]', run.pypi)[0]}==VERSION"
    if run.image and "@" not in run.image:
        tag = run.image.rpartition("/")[2].partition(":")[2]
        if tag in ("", "latest"):
            return f"image: {run.image.removesuffix(':latest')}:VERSION"
    return None
