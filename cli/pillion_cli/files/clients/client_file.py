"""Tells a client's file from a manifest, and parses it."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pillion_cli.files.clients import dialects, registry, syntax
from pillion_cli.files.clients.variables import Surroundings

_CODEX_TABLE = re.compile(r"^[ \t]*+\[[ \t]*+mcp_servers\b", re.MULTILINE)
_JSON_ROOT = re.compile(r"\A\s*+[{/]")
_SERVERS = re.compile(r"\b(mcpServers|servers|packages|remotes)\W?\s*+:", re.IGNORECASE)
_MANIFEST = re.compile(r"\bapiVersion\W?\s*+:")


@dataclass(frozen=True)
class ClientFile:
    """A parsed file that lists MCP servers."""

    source: str
    # None for standard input.
    path: Path | None
    document: dict[str, Any] = field(repr=False)
    is_toml: bool = False

    def surroundings(self) -> Surroundings:
        """Those of this process."""
        return Surroundings(self.path, os.environ, Path.cwd(), Path.home())


def parse(source: str, path: Path | None, data: bytes, expected: bool) -> ClientFile | None:
    """None if the file is not a client's. Raises SyntaxProblem if it is, but is broken.

    With `expected`, a file that shows no sign of either kind is taken for a broken client's file.
    """
    # A wrong byte must not hide what kind of file this is.
    sample = data.decode(json.detect_encoding(data), "replace")
    may_be_manifest = _MANIFEST.search(sample) is not None
    is_toml = path is not None and path.suffix.lower() == ".toml"
    if is_toml or (_CODEX_TABLE.search(sample) and not may_be_manifest):
        return ClientFile(source, path, syntax.toml(syntax.decode(data)), is_toml=True)
    is_likely = expected or _SERVERS.search(sample) is not None
    if not (is_likely or _JSON_ROOT.search(sample)):
        return None
    try:
        document = syntax.jsonc(syntax.decode(data))
    except syntax.SyntaxProblem:
        # YAML's flow style starts as JSON does, and its own parser explains its faults better.
        if may_be_manifest or not is_likely:
            return None
        raise
    if not isinstance(document, dict) or "kind" in document:
        return None
    is_known = registry.server_of(document) or dialects.lists_servers(document)
    return ClientFile(source, path, document) if is_known else None
