"""Checks each reference to a Secret, a ConfigMap or a Service, as far as the files show them."""

import re
from collections.abc import Iterator

from pillion_cli.checks import services, sources, wording
from pillion_cli.checks.files.given import Given
from pillion_cli.checks.files.reading import Reading
from pillion_cli.checks.findings import Note, failure, some, unknown
from pillion_cli.checks.sources import Source
from pillion_controller.render import resolve
from pillion_kube.resources.kinds import MCP_SERVER, NAMESPACE, SECRET, SERVICE, Json, Kind, key_of
from pillion_kube.resources.lookup import Unresolved
from pillion_kube.resources.mcpserver import MCPServer
from pillion_kube.resources.parts.values import Address


class References:
    """One namespace's references. It must run before stand-ins fill the gaps."""

    def __init__(self, reading: Reading, given: Given, namespace: str) -> None:
        self._reading, self._given, self._namespace = reading, given, namespace
        self._objects = reading.objects
        self._found = list(sources.in_namespace(self._objects, namespace))
        self._used = {(it.kind, it.namespace, it.name) for _, _, it in self._found}
        self._unused: dict[tuple[Kind, str], list[str]] = {}

    def notes(self) -> Iterator[Note]:
        told = set()
        for kind, body, source in self._found:
            place = source.kind, source.namespace, source.name
            yield from self._reading.invalid.get(place, ()) if place not in told else ()
            found = None if place in self._reading.invalid else self._of(source)
            # A Secret that is merely not here is named once, however many use it.
            if found and not (found.result == "unknown" and place in told):
                yield found.about(self._objects.subject(kind, *key_of(body)), source.field)
            told.add(place)
        yield from self._ports_in_addresses()

    def _of(self, source: Source) -> Note | None:
        key = source.namespace, source.name
        body = self._objects.get(source.kind, *key)
        if source.may_be_absent:
            return None
        if source.kind is SECRET and key in self._reading.sealed:
            return _of_key(source, self._reading.sealed[key])
        if body is None:
            return None if self._given.has(source.kind, source.name) else self._absent(source)
        if source.kind is not SERVICE:
            return _of_key(source, [*body["data"], *body.get("binaryData", ())])
        try:
            address = Address.model_validate({"valueFrom": {"serviceRef": source.written}})
            resolve.url_of(address, self._namespace, self._objects, "")
        except Unresolved as error:
            return failure(str(error), "name one of those in port")
        except ValueError:
            # This is a part of a spec that takes no Service, which rendering reports.
            pass
        return None

    def _absent(self, source: Source) -> Note:
        kind, name, objects = source.kind, source.name, self._objects
        unused = self._unused_names(kind, source.namespace)
        missing = f'{kind.name} "{name}" is not in the files for namespace {source.namespace}'
        flag = f"--exists {kind.name.lower()}/{name}"
        hashed = (
            each for each in unused if re.fullmatch(rf"{re.escape(name)}-[a-z0-9]{{10}}", each)
        )
        if generated := next(hashed, None):
            return failure(
                f'{missing}, and "{generated}" is: Kustomize does not rename this reference',
                "set the generator's options.disableNameSuffixHash, or add a nameReference",
            )
        if meant := wording.nearest(name, unused, cutoff=0.85):
            return failure(missing, f'write "{meant}"; if it is kept elsewhere, pass {flag}')
        # Secrets are seldom in a repository. Files that hold a kind are taken to hold all of it.
        is_whole = objects.get(NAMESPACE, "", source.namespace) or objects.all(
            kind, source.namespace
        )
        if kind is not SECRET and is_whole:
            return failure(missing, f"create it; if it is kept elsewhere, pass {flag}")
        return unknown(missing, f"see that the cluster has it, and pass {flag}")

    def _unused_names(self, kind: Kind, namespace: str) -> list[str]:
        if (kind, namespace) not in self._unused:
            names = [body["metadata"]["name"] for body in self._objects.all(kind, namespace)]
            if kind is SECRET:
                names += (name for owner, name in self._reading.sealed if owner == namespace)
            unused = [name for name in names if (kind, namespace, name) not in self._used]
            self._unused[kind, namespace] = unused
        return self._unused[kind, namespace]

    def _ports_in_addresses(self) -> Iterator[Note]:
        for server in self._objects.parsed(MCP_SERVER, self._namespace, MCPServer):
            url = ((server.spec.address and server.spec.address.value) or "").strip()
            key = services.named_by(url, self._namespace)
            ports = _fixed_ports(self._objects.get(SERVICE, *key)) if key else []
            if key and ports and (port := services.port_of(url)) not in (None, *ports):
                yield failure(
                    f'Service "{key[1]}" has no port {port} (it has: {some(map(str, ports))})',
                    "correct the port, or use valueFrom.serviceRef",
                ).about(self._objects.subject(MCP_SERVER, *server.key), "spec.address.value")


def _of_key(source: Source, keys: list[str] | None) -> Note | None:
    if keys is None or source.key is None or source.key in keys:
        return None
    return failure(
        f'{source.kind.name} "{source.name}" has no key "{source.key}"',
        wording.choose(source.key, keys, "add that key"),
    )


def _fixed_ports(service: Json | None) -> list[int]:
    """Empty for a Service that is only a name in DNS, through which any port can be reached."""
    spec = (service or {}).get("spec", {})
    is_name_only = spec.get("type") == "ExternalName" or spec.get("clusterIP") == "None"
    return [] if is_name_only else [port["port"] for port in spec.get("ports", ())]
