"""An http Tool's body is valid in its format, and no argument changes its structure."""

import json
from urllib.parse import parse_qsl
from xml.etree import ElementTree

from benchmarks.fuzz.inputs import APART, strict_json, texts
from pillion_core.http_tools.body import JSON, Body
from pillion_core.templates import TemplateError

SEEDS = (
    b'{"a": "x{{.input.a}}\\"", "b": [{{.input.a}}, {{.p}}]}\xff", "c": "\\\xff12',
    b'{"{{.input.a}}": 1{{if .input.a}}, "k\\\\": "{{.p}}"{{end}}}\xffk\xff[true]',
    b"[{{.p}}]\xff<a>&b=\xff",
)
WORDS = (b"{{.input.a}}", b"{{.p}}", b"{{if .p}}", b"{{end}}", b"\\u00", b'\\"', b"NaN", APART)
MAX_INPUT = 300
FORM = Body("k={{.input.a}}&z=1", "application/x-www-form-urlencoded")
XML = Body("<r k='{{.input.a}}'>{{.input.a}}</r>", "text/xml")
USUAL = Body('{"in": "<{{.input.a}}>", "bare": {{.input.a}}}', None)


def check(data: bytes) -> None:
    text, argument, parameter = texts(data, 3)
    given = {"a": argument}
    assert json.loads(USUAL.fill(given, {})) == {"in": f"<{argument}>", "bare": argument}
    form = parse_qsl(FORM.fill(given, {}).decode(), keep_blank_values=True)
    assert form == [("k", argument), ("z", "1")]
    if argument.isprintable():
        root = ElementTree.fromstring(XML.fill(given, {}))
        assert (root.attrib, root.text or "", len(root)) == ({"k": argument}, argument, 0)
    try:
        body = Body(text, JSON)
        # The tame argument chooses the same branches.
        filled = [body.fill({"a": a}, {"p": parameter}) for a in (argument, argument and "0000")]
    except TemplateError:
        return
    wild, tame = (_shape(strict_json(each, object_pairs_hook=_values)) for each in filled)
    assert wild == tame


def _values(pairs: list[tuple[str, object]]) -> tuple[object, ...]:
    assert len(dict(pairs)) == len(pairs)
    return tuple(value for _, value in pairs)


def _shape(value: object) -> object:
    if isinstance(value, list | tuple):
        return type(value)(map(_shape, value))
    return str if isinstance(value, str) else value
