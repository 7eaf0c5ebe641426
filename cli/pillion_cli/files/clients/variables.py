"""Fills in `${NAME}` and its relatives, and records what was taken from the caller."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pillion_cli.files.clients import syntax
from pillion_cli.files.clients.entry import EntryError
from pillion_cli.files.clients.fields import MAX_TEXT, as_text, quoted
from pillion_core.mcp.redaction import MARK, MIN_LENGTH

MAX_ADDED = 256 << 10

# These describe the machine and hold no credential, so every program may have them.
_GENERAL = re.compile(
    r"HOME|PATH|PWD|USER|LOGNAME|SHELL|TERM|TMPDIR|TZ|LANG|LC_\w+|XDG_\w+|DISPLAY|USERPROFILE"
)
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_BRACED = r"\$\{(?P<inner>[^{}]*+)\}"
_ANY_BARE = re.compile(rf"{_BRACED}|\$(?P<bare>{_NAME})")
# To most clients a bare $NAME is plain text, as in a password. One that is the whole value is not.
_WHOLE_BARE = re.compile(rf"{_BRACED}|(?:^|(?<=^Bearer ))\$(?P<bare>[A-Z][A-Z0-9_]++)$")
_VARIABLE = re.compile(rf"(?P<scope>env:)?(?P<name>{_NAME})(?::-(?P<default>.*))?", re.DOTALL)
_REFERENCE = re.compile(rf"\$\{{(?:env:)?({_NAME})")
_EDITOR = re.compile(r"(command|config|workspaceFolder):.*")
_CONFIG_FOLDERS = (".codex", ".cursor", ".gemini", ".vscode")


def is_general(name: str) -> bool:
    return _GENERAL.fullmatch(name) is not None


def input_variable(identifier: str) -> str:
    """The variable that answers what a client would ask for. An input may be named "path"."""
    return "INPUT_" + re.sub(r"[^A-Za-z0-9]+", "_", identifier).strip("_").upper()[:100]


@dataclass(frozen=True, repr=False)
class Surroundings:
    """Where a file is, and who reads it."""

    # None for standard input.
    path: Path | None
    environment: Mapping[str, str]
    current: Path
    home: Path

    @property
    def workspace(self) -> Path:
        """The project that the file belongs to. A user-wide file belongs to the current one."""
        if self.path is None:
            return self.current
        folder = self.path.parent
        if folder.name in _CONFIG_FOLDERS and folder.parent != self.home:
            return folder.parent
        return folder if self.path.name == ".mcp.json" else self.current

    def locate(self, path: str) -> Path:
        if path == "~" or path.startswith("~/"):
            return self.home / path[2:]
        return self.workspace / path


@dataclass(repr=False)
class Filler:
    """Fills in one entry's values. It goes on past an unset variable, so that all are reported."""

    surroundings: Surroundings
    # Gemini CLI's way: $NAME anywhere in a value.
    bare: bool = False
    # The defaults of VS Code's inputs, by id.
    inputs: Mapping[str, str] = field(default_factory=dict)
    taken: list[str] = field(default_factory=list)
    unset: list[str] = field(default_factory=list)
    # The values that came from outside the file, any of which may be a credential.
    private: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    added: int = 0

    def optional(self, name: str) -> str | None:
        """A variable of the caller's. An empty one counts as unset, as a missing CI secret is."""
        if not (value := self.surroundings.environment.get(name)):
            return None
        if self._is_private(name):
            self.taken.append(name)
            self.private.add(value)
        return as_text(value, f"the variable {quoted(name)}")

    def required(self, name: str, default: str | None = None) -> str:
        value = self.optional(name) or default
        if value is None:
            self.unset.append(name)
        return value or ""

    def passed_on(self, name: str) -> dict[str, str]:
        """The variable, for a client that hands it to the server if it is set."""
        if (value := self.optional(name)) is None:
            self.warnings.append(f"{quoted(name)} is not set; export it if the server needs it")
        return {} if value is None else {name: value}

    def fill(self, text: str, own: Mapping[str, str] | None = None) -> str:
        """`own` holds the entry's variables, which come before the caller's."""

        def value(found: re.Match[str]) -> str:
            filled = self._value(found["bare"] or found["inner"], own or {})
            self.added += len(filled or "")
            if self.added > MAX_ADDED:
                raise EntryError(f"its variables add more than {MAX_ADDED:,} characters to it")
            return found[0] if filled is None else filled

        return (_ANY_BARE if self.bare else _WHOLE_BARE).sub(value, text)

    def note_references(self, written: object) -> None:
        """Records the variables that any text inside the value refers to, and fills in none."""
        waiting = [written]
        while waiting:
            if isinstance(value := waiting.pop(), dict | list):
                waiting += value.values() if isinstance(value, dict) else value
            elif isinstance(value, str):
                self.taken += filter(self._is_private, _REFERENCE.findall(value))

    def without_values(self, sentence: str) -> str:
        """Hides each quotation that holds a private value, as one of `-e ${TOKEN}` would."""
        # A quotation may have been cut, so a value is known by its start.
        starts = [value[:MIN_LENGTH] for value in self.private if len(value) >= MIN_LENGTH]
        return re.sub(
            r'(?<=")[^"]+(?=")',
            lambda found: MARK if any(start in found[0] for start in starts) else found[0],
            sentence,
        )

    def _is_private(self, name: str) -> bool:
        return bool(self.surroundings.environment.get(name)) and not is_general(name)

    def read(self, path: str) -> str:
        try:
            with self.surroundings.locate(path).open("rb") as file:
                return as_text(syntax.decode(file.read(4 * MAX_TEXT + 8)), quoted(path))
        except (OSError, syntax.SyntaxProblem) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise EntryError(f"cannot read {quoted(path)}: {cause}") from None

    def read_variables(self, path: str) -> dict[str, str]:
        try:
            return syntax.dotenv(self.read(path))
        except syntax.SyntaxProblem as error:
            raise EntryError(f"{quoted(path)}: {error}") from None

    def _value(self, reference: str, own: Mapping[str, str]) -> str | None:
        """None for something that no client fills in, which then stays as it is."""
        reference = re.sub(r"^(env|input|file): +", r"\1:", reference.strip())
        workspace = self.surroundings.workspace
        places = {
            "userHome": self.surroundings.home,
            "workspaceFolder": workspace,
            "workspaceRoot": workspace,
            "workspaceFolderBasename": workspace.name,
            "pathSeparator": "/",
            "/": "/",
        }
        if reference in places:
            return as_text(str(places[reference]), reference)
        if found := _VARIABLE.fullmatch(reference):
            if found["name"] in own and not found["scope"]:
                self.private.add(own[found["name"]])
                return own[found["name"]]
            return self.required(found["name"], found["default"])
        match reference.partition(":"):
            case ("input", ":", identifier):
                return self.required(input_variable(identifier), self.inputs.get(identifier))
            case ("file", ":", path):
                self.private.add(content := self.read(path).strip())
                return content
        if _EDITOR.fullmatch(reference):
            raise EntryError(
                f"only an editor can fill in {quoted(reference)}; write the value or ${{NAME}}"
            )
        return None
