"""A CEL expression's result depends on no argument that its outline does not name."""

from pillion_core.expressions import cel, outline
from pillion_core.expressions.errors import ExpressionError

SEEDS = (
    b'args.a == "x" || args["b"] > 1 // args.c',
    b"'c' in args && has(args.b) && r'''\\''' != \"args\"",
    b'["x"].exists(v, args.a.startsWith(v)) ? args.b == 2 : size(args) == 3',
    # The library's message about this one is cut inside a character.
    "'\\\u0756'".encode(),
)
WORDS = (
    b"args",
    b".a",
    b".`b`",
    b'["c"]',
    b" in ",
    b'"""',
    b"r'",
    b"\\'",
    b"//",
    b"\r",
    b"\n",
    b"+",
)
MAX_INPUT = 120
ARGUMENTS = {"a": "x", "b": 2, "c": True, "ab": False, "": True}


def _result(expression: str, arguments: dict[str, object]) -> bool | None:
    try:
        return cel.evaluate(expression, {"args": arguments})
    except ExpressionError:
        return None


def check(data: bytes) -> None:
    expression = data.decode(errors="ignore")
    shape = outline.of(expression)
    if shape.reads_any_argument or not shape.is_quick(100, 10):
        return
    named = {name: value for name, value in ARGUMENTS.items() if name in shape.arguments}
    assert _result(expression, named) == _result(expression, ARGUMENTS)
