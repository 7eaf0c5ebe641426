"""The subset of Go's templates that Ark's manifests use. It does no I/O.

A template has text, fields such as `{{.a}}` and `{{.a.b}}`, and `{{if .a}}` with `{{else}}` and
`{{end}}`. Anything else between the braces is an error that names it. A value is never read as a
template. Where Go would print `<no value>`, filling in fails instead.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from pillion_core.errors import PillionError
from pillion_core.text import visible

MAX_LENGTH = 1 << 20
MAX_ACTIONS = 1000
MAX_DEPTH = 16

# The names from the top level down to a value: ("a", "b") for `.a.b`.
Path = tuple[str, ...]

_FIELD = re.compile(r"(?:\.[^\W\d]\w*)+")
_SUBSET = "Pillion fills in only {{.name}}, {{.a.b}}, {{if .name}}, {{else}} and {{end}}"
_KEYWORDS = ("range", "with", "define", "template", "block", "break", "continue")
# What an unsupported action is called, by the first of these that it matches.
_CONSTRUCTS = (
    (r"\A\Z", "an empty action"),
    (r"\A-(\s|\Z)|\s-\Z", "a trim marker"),
    (r"\A/\*", "a comment"),
    *((rf"\A{word}\b", f'the action "{word}"') for word in _KEYWORDS),
    (r"\Aelse\s+if\b", 'the action "else if"'),
    (r"\A(else|end)\b", 'more after "else" or "end"'),
    (r"\Aif\Z", 'an "if" with no condition'),
    (r"\A(if\s+)?\(?(?!if\b|true\b|false\b|nil\b)(?P<name>[^\W\d]\w*)", 'the function "{name}"'),
    (r"\A(if\s+)?\$", "a variable"),
    (r"\A(if\s+)?([\"'`\d+-]|true\b|false\b|nil\b)", "a constant"),
    (r"\|", "a pipeline"),
    (r"\(", "parentheses"),
    (r"\A(if\s+)?\.\Z", "the dot alone"),
    (r"\A(if\s+)?\.\S*\s+\S", "a field with arguments"),
)


class TemplateError(PillionError):
    """The template is not in the subset, or cannot be filled in."""


class MissingValue(TemplateError):
    """The template prints a field that has no value."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{written(path)} has no value")
        self.path = path


@dataclass(frozen=True)
class Value:
    """What one field stands for, before it is made text."""

    path: Path
    value: object

    @property
    def text(self) -> str:
        """A string as it is, and anything else as JSON."""
        if isinstance(self.value, str):
            return self.value
        return json.dumps(self.value, ensure_ascii=False, separators=(",", ":"))


@dataclass
class _Choice:
    """An `if`, with its two branches."""

    condition: Path
    line: int
    then: list["_Node"] = field(default_factory=list)
    otherwise: list["_Node"] | None = None


_Node = str | Path | _Choice


class Template:
    """A parsed template. Raises TemplateError, which gives the line and the construct."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise TemplateError(f"it is longer than {MAX_LENGTH:,} characters")
        self._nodes: list[_Node] = []
        # The fields that it prints, and those that it tests, in whichever branch.
        self.printed: set[Path] = set()
        self.tested: set[Path] = set()
        self._parse(text)

    @property
    def names(self) -> set[str]:
        """The top-level keys that it reads."""
        return {path[0] for path in self.printed | self.tested}

    def render(self, values: Mapping[str, object]) -> str:
        """Fills in the values, with no escaping."""
        pieces = self.pieces(values)
        return joined(piece if isinstance(piece, str) else piece.text for piece in pieces)

    def pieces(self, values: Mapping[str, object]) -> Iterator[str | Value]:
        """The template's own text and the values in turn, for a caller that escapes the values."""
        return _pieces(self._nodes, values)

    def _parse(self, text: str) -> None:
        unclosed: list[_Choice] = []
        for line, before, action in _actions(text):
            nodes = self._nodes
            if unclosed:
                last = unclosed[-1]
                nodes = last.then if last.otherwise is None else last.otherwise
            if before:
                nodes.append(before)
            match (action or "").split():
                case _ if action is None:
                    pass
                case [name] if _FIELD.fullmatch(name):
                    nodes.append(_path(name))
                    self.printed.add(_path(name))
                case ["if", name] if _FIELD.fullmatch(name):
                    if len(unclosed) == MAX_DEPTH:
                        raise TemplateError(f"line {line}: over {MAX_DEPTH} levels of {{{{if}}}}")
                    unclosed.append(_Choice(_path(name), line))
                    nodes.append(unclosed[-1])
                    self.tested.add(_path(name))
                case ["else"] if unclosed and unclosed[-1].otherwise is None:
                    unclosed[-1].otherwise = []
                case ["end"] if unclosed:
                    unclosed.pop()
                case ["else" | "end" as word]:
                    raise TemplateError(f"line {line}: {{{{{word}}}}} belongs to no {{{{if}}}}")
                case _:
                    raise TemplateError(f"line {line}: {_unsupported(action or '')}")
        if unclosed:
            raise TemplateError(f"line {unclosed[-1].line}: {{{{if}}}} has no {{{{end}}}}")


def render(text: str, values: Mapping[str, object]) -> str:
    return Template(text).render(values)


def written(path: Path) -> str:
    """A field as a template has it, for messages."""
    return "{{" + visible("".join(f".{name}" for name in path), limit=80) + "}}"


def joined(parts: Iterable[str]) -> str:
    """Stops at the limit, since a short template can repeat a long value many times."""
    kept, length = [], 0
    for part in parts:
        length += len(part)
        if length > MAX_LENGTH:
            raise TemplateError(f"filled in, it is longer than {MAX_LENGTH:,} characters")
        kept.append(part)
    return "".join(kept)


def _actions(text: str) -> Iterator[tuple[int, str, str | None]]:
    """Each action's line, the text before it and its inside. The last item has only text."""
    position, line = 0, 1
    for _ in range(MAX_ACTIONS + 1):
        start = text.find("{{", position)
        if start < 0:
            yield line, text[position:], None
            return
        line += text.count("\n", position, start)
        end = text.find("}}", start + 2)
        if end < 0:
            raise TemplateError(f"line {line}: {{{{ is not closed by }}}}")
        yield line, text[position:start], text[start + 2 : end]
        line += text.count("\n", start, end)
        position = end + 2
    raise TemplateError(f"it has over {MAX_ACTIONS:,} actions")


def _path(name: str) -> Path:
    return tuple(name.split(".")[1:])


def _unsupported(action: str) -> str:
    shown = "{{" + visible(action, limit=60) + "}}"
    start = " ".join(action[:200].split())
    for pattern, construct in _CONSTRUCTS:
        if found := re.search(pattern, start):
            return f"{shown} has {construct.format_map(found.groupdict())}, and {_SUBSET}"
    return f"{shown} is no field: a name starts with a dot, and has only letters, digits and _"


def _pieces(nodes: list[_Node], values: Mapping[str, object]) -> Iterator[str | Value]:
    for node in nodes:
        if isinstance(node, str):
            yield node
        elif isinstance(node, _Choice):
            # As in Go, false, 0, nothing and whatever is empty choose the second branch.
            branch = node.then if _find(node.condition, values) else node.otherwise
            yield from _pieces(branch or [], values)
        elif (value := _find(node, values)) is None:
            raise MissingValue(node)
        else:
            yield Value(node, value)


def _find(path: Path, values: object) -> object:
    for name in path:
        values = values.get(name) if isinstance(values, Mapping) else None
    return values
