"""JSON with comments, TOML and `.env`: how a file was typed does not change what it says."""

import codecs
import json
from collections.abc import Callable

from benchmarks.fuzz.inputs import APART, texts
from pillion_cli.files.clients import syntax

SEEDS = (
    b'{"a": [1, 2.50,], /* c */ "b": "//x\\"" // d\n,}\xff*/ "\\ ,]',
    b'[mcp_servers.a]\ncommand = "x" # c\nargs = ["""a\nb""", 1.0]\n\xff#',
    b"export A = \"x\\n\" # c\nB='y\nz'\n\n# d\nC=a b #e\n\xff $A",
)
WORDS = (b"//", b"/*", b"*/", b",]", b",}", b'\\"', b"\\ud800", b"1e999", b"\xc2\xa0", b"=", APART)
MAX_INPUT = 400


def check(data: bytes) -> None:
    text, value = texts(data, 2)
    _outcome(syntax.jsonc, data)
    if not set(text) & set("\r\0\ufeff"):
        for parse in (syntax.jsonc, syntax.toml, syntax.dotenv):
            plain, windows = _outcome(parse, text.encode()), text.replace("\n", "\r\n")
            assert _outcome(parse, codecs.BOM_UTF8 + windows.encode()) == plain
            assert _outcome(parse, windows.encode("utf-16")) == plain

    # Comments hide whatever they hold, and strings keep whatever they hold.
    string, line = json.dumps(value, ensure_ascii=False), text.replace("\n", " ")
    block = text.replace("*/", "* /")
    assert syntax.jsonc(f'//{line}\n{{"k":/*{block}*/[{string},//{line}\n],}}') == {"k": [value]}
    quoted = value.replace("\\", "\\\\").replace('"', '\\"')
    assert syntax.dotenv(f'#{line}\nA="{quoted}" #{line}\nB=1') == {"A": value, "B": "1"}


def _outcome(parse: Callable[[str], object], data: bytes) -> str:
    try:
        return repr(parse(syntax.decode(data)))
    except syntax.SyntaxProblem as problem:
        assert str(problem).isprintable()
        return str(problem)
