"""What the worker lets an expression do, and what it says of one that is wrong."""

import signal

import pytest

from pillion_core.expressions import checks
from pillion_core.expressions.errors import ExpressionError, OverLimit
from pillion_core.expressions.sandbox import Job, Sandbox


@pytest.fixture(scope="module")
def sandbox():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("A_CREDENTIAL", "hunter22")
        sandbox = Sandbox()
        yield sandbox
        sandbox.close()


def jq(sandbox, program, text="null"):
    return sandbox.run(Job("jq_filter", "apply", ([program], [text]), 5))[0]


@pytest.mark.parametrize(
    ("program", "text", "output"),
    [
        (".id", '{"id": 12345678901234567890123}', "12345678901234567890123"),
        (".[] # each", '["\\u00e9", 2]', '["\u00e9",2]'),
        ("empty", "1", ""),
        ("$ENV, env", "1", "[{},{}]"),
    ],
)
def test_a_filter_gives_json_and_sees_no_variables(sandbox, program, text, output):
    assert jq(sandbox, program, text) == output


def test_a_filter_reads_no_file(sandbox, tmp_path):
    (tmp_path / "data.json").write_text('"hunter22"')
    (tmp_path / "data.jq").write_text('module {"word": "hunter22"}; def word: "hunter22";')
    search = f'{{search: "{tmp_path}"}}'
    for program in (f'import "data" as $d {search}; $d', f'include "data" {search}; word'):
        assert "syntax error" in checks.jq_filter(program)
        with pytest.raises(ExpressionError, match="syntax error"):
            jq(sandbox, program)
    with pytest.raises(ExpressionError, match="module not found"):
        jq(sandbox, f'"{tmp_path}/data" | modulemeta')


def test_a_job_that_takes_too_much_memory_costs_only_itself(sandbox):
    with pytest.raises(OverLimit, match="160 MiB"):
        jq(sandbox, '"x" * . | length', "500000000")
    assert jq(sandbox, ".", "1") == "1"


def test_a_worker_that_left_for_want_of_work_is_replaced(sandbox):
    jq(sandbox, ".")
    sandbox._worker.send_signal(signal.SIGALRM)
    assert jq(sandbox, ".", "2") == "2"


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("args.branch ==", "line 1, column 15: Syntax error"),
        ("arg.branch == 'a'", "undeclared reference to 'arg.branch'"),
        ("args.branch.startWith('a')", "undeclared reference to 'startWith'"),
        ("args.branch.matches('(')", "invalid regular expression"),
        ("args.n > 1 ? 'yes' : 'no'", "must give true or false, not string"),
        ("tool.title == 'a'", "tool has no field title"),
        ("agent.name == 'a'", "agent is a name"),
        ("args.a == '\0'", "NUL"),
        ("[1]" + ".map(x, {x: x})" * 25 + " == []", "more than its limit"),
    ],
)
def test_a_wrong_expression_is_refused_with_its_cause(expression, cause):
    assert cause in checks.condition(expression)


@pytest.mark.parametrize(
    "expression",
    [
        "args.force",
        "args.agent.name == 'a' // agent.name",
        "args.items.all(tool, tool.title != '')",
        "args.env.lowerAscii().matches(r'^\\w+$')",
        "user == null || user.email.endsWith('@example.com')",
    ],
)
def test_a_sound_expression_is_accepted(expression):
    assert checks.condition(expression) is None
