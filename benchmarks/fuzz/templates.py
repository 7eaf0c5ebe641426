"""A Go template is refused, or is filled in as a plain reading says. A value stays text."""

import re

from benchmarks.fuzz.inputs import APART, texts
from pillion_core.templates import MissingValue, Template, TemplateError

SEEDS = (
    b"Hello {{ .a }}, {{if .b.c}}{{.b.c}}{{else}}nobody{{end}}}\xff{{.b}}\xffx",
    b"{{if .a}}\n{{if .none}}1{{else}}2{{end}}{{ end }} {{- range .x | f}}\xff\xff}}",
)
WORDS = (b"{{", b"}}", b"{{if .a}}", b"{{else}}", b"{{end}}", b"{{.a}}", b".b.c", b"if ", APART)
MAX_INPUT = 300


def check(data: bytes) -> None:
    text, a, c = texts(data, 3)
    try:
        template = Template(text)
    except TemplateError as refusal:
        assert str(refusal).isprintable()
        assert 1 <= int(re.findall(r"^line (\d+)", str(refusal))[0]) <= text.count("\n") + 1
        return
    if ("b",) in template.printed:
        return
    try:
        filled = template.render({"a": a, "b": {"c": c}})
    except MissingValue:
        filled = None
    assert filled == _plainly(text, {".a": a, ".b.c": c, ".b": "an object"})


def _plainly(text: str, values: dict[str, str]) -> str | None:
    out, branches = "", list[bool]()
    for index, part in enumerate(re.split(r"\{\{(.*?)\}\}", text, flags=re.DOTALL)):
        words = part.split()
        if index % 2 == 0:
            out += part * all(branches)
        elif words[0] == "if":
            branches.append(bool(values.get(words[1])))
        elif words == ["else"]:
            branches[-1] = not branches[-1]
        elif words == ["end"]:
            branches.pop()
        elif all(branches):
            if words[0] not in values:
                return None
            out += values[words[0]]
    assert not branches
    return out
