"""Turns an MCPServer into the entry that a probe and a sidecar both call it with."""

import functools
import ssl
from collections.abc import Collection, Iterable
from urllib.parse import quote

from msgspec.structs import replace

from pillion_controller.render import identity, rules, run, values
from pillion_controller.tokens import secret as tokens
from pillion_core import config, headers, runner
from pillion_core.server_list import is_http_url
from pillion_core.text import visible
from pillion_kube.pins import record
from pillion_kube.resources.kinds import CONFIG_MAP, SERVICE, Json
from pillion_kube.resources.lookup import Lookup, Unresolved, secret
from pillion_kube.resources.mcpserver import MCPServer
from pillion_kube.resources.parts.duration import seconds
from pillion_kube.resources.parts.run import Run
from pillion_kube.resources.parts.values import Address, Header, KeySource, ServiceRef

MAX_URL_LENGTH = 8192


def server(resource: MCPServer, lookup: Lookup) -> config.ServerConfig:
    """The server's entry. Raises Unresolved, whose message holds no Secret's value."""
    spec, extensions = resource.spec, resource.spec.pillion
    namespace, name = resource.key
    url = address(resource, lookup)
    policy, overrides = extensions.tools, extensions.overrides
    sent = header_values(spec.headers, namespace, lookup)
    takes_no_login = spec.authorization.client_credentials if spec.authorization else spec.headers
    bearer, dpop_key = _token(resource, url, lookup)
    entry = config.ServerConfig(
        name,
        source=f"{namespace}/{name}",
        url=url,
        secret_url=has_secret_address(resource),
        transport=spec.transport,
        headers=sent,
        secret_headers=secret_names(spec.headers, sent),
        bearer=bearer,
        dpop_key=dpop_key,
        login=None if takes_no_login else tokens.login_command(resource),
        ca=authority(extensions.tls.ca, namespace, lookup),
        timeout=seconds(spec.timeout),
        tool_call_timeout=seconds(spec.tool_call_timeout) if spec.tool_call_timeout else None,
        retry_policy=extensions.retry.policy,
        sessions=extensions.sessions or "perClient",
        overrides=config.Overrides(
            overrides.allow, overrides.require, rules.trimmed(overrides.keep)
        ),
        tools=rules.of(policy).added_to(
            config.ToolPolicy(
                allow=None if policy.allow is None else rules.trimmed(policy.allow),
                deny=rules.trimmed(policy.deny),
                read_only=policy.read_only,
                pins=_pins(resource, lookup) if policy.pin else None,
                always_listed=rules.trimmed(policy.always_listed),
            )
        ),
        limits=config.Limits(
            extensions.limits.max_concurrent_calls, extensions.limits.calls_per_minute
        ),
        audit_arguments=extensions.audit.arguments or "none",
        max_characters=extensions.results.max_characters,
    )
    if extensions.run:
        return _started(entry, resource, extensions.run, lookup)
    return identity.applied(entry, resource)


def for_probes(resource: MCPServer, lookup: Lookup) -> config.ServerConfig:
    """The entry with the token that only the controller may use, if there is one."""
    entry, reference = server(resource, lookup), resource.spec.pillion.oauth.listing_token_ref
    if reference is None:
        return entry
    try:
        token = values.read(
            KeySource(secret_key_ref=reference), resource.metadata.namespace, lookup
        )
        if problem := headers.problem("Authorization", token or ""):
            raise Unresolved(problem)
    except Unresolved as error:
        raise Unresolved(f"oauth.listingTokenRef: {error}") from None
    return replace(entry, bearer=tokens.without_scheme(token or "") or None)


def _started(
    entry: config.ServerConfig, resource: MCPServer, spec: Run, lookup: Lookup
) -> config.ServerConfig:
    """The entry of a server that Pillion starts, whose only credential is its bridge's key."""
    sent = run.headers(resource, spec, lookup)
    return replace(
        entry,
        socket=runner.socket_path(entry.name) if spec.placement == "pod" else None,
        headers=sent,
        secret_headers=tuple(sent),
        login=None,
    )


def has_secret_address(resource: MCPServer) -> bool:
    source = resource.spec.address.value_from if resource.spec.address else None
    return source is not None and source.secret_key_ref is not None


def address(resource: MCPServer, lookup: Lookup) -> str:
    written, namespace = resource.spec.address, resource.metadata.namespace
    if written is None:
        assert resource.spec.pillion.run
        return run.address(resource, resource.spec.pillion.run)
    try:
        return url_of(written, namespace, lookup, "https://mcp.example.com/mcp")
    except Unresolved as error:
        raise Unresolved(f"address: {error}") from None


def url_of(written: Address, namespace: str, lookup: Lookup, example: str) -> str:
    if (source := written.value_from) is None:
        url = (written.value or "").strip()
    elif source.service_ref:
        url = _service_url(source.service_ref, namespace, lookup)
    else:
        url = values.read(source, namespace, lookup, may_be_optional=False) or ""
    if len(url) > MAX_URL_LENGTH:
        raise Unresolved(f"the URL is longer than {MAX_URL_LENGTH} characters")
    if not is_http_url(url):
        raise Unresolved(f"it must be a full URL such as {example}")
    return url


def header_values(written: Iterable[Header], namespace: str, lookup: Lookup) -> dict[str, str]:
    layers = []
    for header in written:
        source = header.value.value_from
        try:
            value = values.read(source, namespace, lookup) if source else (header.value.value or "")
            if value is None:
                continue
            if problem := headers.problem(header.name, value.strip()):
                raise Unresolved(f"{values.describe(source)}: {problem}" if source else problem)
        except Unresolved as error:
            raise Unresolved(f"header {header.name}: {error}") from None
        layers.append({header.name: value.strip()})
    return headers.merge(*layers)


def secret_names(written: Iterable[Header], sent: Collection[str]) -> tuple[str, ...]:
    """Those of the `sent` header names that one of the written headers takes from a Secret."""
    from_secrets = {
        header.name.lower()
        for header in written
        if header.value.value_from and header.value.value_from.secret_key_ref
    }
    return tuple(sorted(name for name in sent if name.lower() in from_secrets))


def _token(resource: MCPServer, url: str, lookup: Lookup) -> tuple[str | None, str | None]:
    """The access token that may be sent to `url`, and its DPoP key: all that a sidecar gets."""
    if (keys := tokens.reference(resource)) is None:
        return None, None
    namespace = resource.metadata.namespace
    held = tokens.TokenSecret(keys, namespace, secret(lookup, namespace, keys.name))
    bearer = held.bearer(url)
    return bearer, held.grant.dpop_key if bearer and held.grant else None


def stored_pins(resource: MCPServer, lookup: Lookup) -> Json | None:
    """The ConfigMap that holds the server's pins."""
    namespace, name = resource.key
    return lookup.get(CONFIG_MAP, namespace, record.record_name(name))


def _pins(resource: MCPServer, lookup: Lookup) -> dict[str, str]:
    """Tool name to approved digest. Before the first discovery, nothing is approved."""
    stored = stored_pins(resource, lookup)
    try:
        return record.approved(stored) if stored else {}
    except record.RecordError as error:
        raise Unresolved(str(error)) from None


def authority(source: KeySource | None, namespace: str, lookup: Lookup) -> str | None:
    if source is None:
        return None
    try:
        pem = values.read(source, namespace, lookup)
        return None if pem is None else _certificates(pem)
    except Unresolved as error:
        raise Unresolved(f"tls.ca: {error}") from None
    except (ssl.SSLError, ValueError, TypeError):
        raise Unresolved(
            f"tls.ca: {values.describe(source)} must hold certificates in PEM"
        ) from None


# Every render resolves every server, and a whole bundle takes tens of milliseconds to parse.
@functools.lru_cache(maxsize=16)
def _certificates(pem: str) -> str:
    """The certificates alone. Such a file often holds a private key, which pods must not get."""
    lines = []
    for block in pem.split(ssl.PEM_HEADER)[1:]:
        lines += [ssl.PEM_HEADER, *block.partition(ssl.PEM_FOOTER)[0].split(), ssl.PEM_FOOTER]
    certificates = "".join(f"{line}\n" for line in lines)
    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=certificates)
    return certificates


def _service_url(reference: ServiceRef, namespace: str, lookup: Lookup) -> str:
    namespace = reference.namespace or namespace
    service = lookup.get(SERVICE, namespace, reference.name)
    if service is None:
        raise Unresolved(f'Service "{reference.name}" is not in namespace {namespace}; create it')
    port = _port(reference, service.get("spec", {}).get("ports") or [])
    # "https-mcp" is how Istio and others name a port's protocol.
    secure = "https" in (port.get("name", "").split("-")[0], port.get("appProtocol", "").lower())
    path = quote(reference.path.strip().removeprefix("/"), safe="/%?=&:@+,;$!*'()~")
    host = f"{reference.name}.{namespace}.svc:{port['port']}"
    return f"{'https' if secure else 'http'}://{host}/{path}"


def _port(reference: ServiceRef, ports: list[Json]) -> Json:
    for port in ports:
        if reference.port in ("", port.get("name"), str(port["port"])):
            return port
    offered = [f"{port.get('name', '')} {port['port']}".strip() for port in ports]
    wanted = f'port "{visible(reference.port, limit=64)}"' if reference.port else "port"
    raise Unresolved(
        f'Service "{reference.name}" has no {wanted} (it has: {values.listing(offered)})'
    )
