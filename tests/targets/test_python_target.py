import asyncio
import sys

import anyio
import pytest

from fissure._types.cases import Case, Reply
from fissure._types.errors import BudgetSpent, CallError, InputError
from fissure.targets._python import PythonTarget

pytestmark = pytest.mark.anyio
CASE = Case.of({"id": "17", "input": "Where is my card?"})


async def shout(text):
    return text.upper()


async def test_the_function_gets_the_text_or_the_case():
    assert (await PythonTarget(call=shout).send(CASE)).text == "WHERE IS MY CARD?"
    target = PythonTarget(call=lambda case: {"text": case.seed.id, "n": 1}, takes="case")
    assert (await target.send(CASE)).data == {"text": "17", "n": 1}


def test_only_async_functions_are_called_side_by_side_by_default():
    assert PythonTarget(call=str.upper).concurrency == 1
    assert PythonTarget(call=shout).concurrency == 8
    assert PythonTarget(call=str.upper, concurrency=3).concurrency == 3


async def test_an_exception_names_its_type_message_and_line_and_is_not_retried():
    def app(text):
        return {}["balance"]

    with pytest.raises(CallError) as caught:
        await PythonTarget(call=app).send(CASE)
    line = app.__code__.co_firstlineno + 1
    assert f"KeyError: 'balance' (test_python_target.py:{line})" in str(caught.value)
    assert not caught.value.retry


@pytest.mark.parametrize("value", [None, 7, {"answer": "x"}, Reply(text=None), iter("ab")])
async def test_a_useless_return_value_is_a_call_error(value):
    with pytest.raises(CallError):
        await PythonTarget(call=lambda text: value).send(CASE)


async def test_an_app_that_exits_or_cancels_itself_does_not_end_the_run():
    async def exits(text):
        sys.exit(1)

    async def cancels(text):
        raise asyncio.CancelledError

    for app in (exits, cancels, sys.exit):
        with pytest.raises(CallError):
            await PythonTarget(call=app).send(CASE)


async def test_a_real_cancellation_passes():
    async def hangs(text):
        await anyio.sleep_forever()

    with anyio.move_on_after(0.01) as scope:
        await PythonTarget(call=hangs).send(CASE)
    assert scope.cancelled_caught


@pytest.mark.parametrize("error", [CallError("busy", retry=True), BudgetSpent("spent")])
async def test_the_apps_own_call_errors_and_stops_pass_unchanged(error):
    def app(text):
        raise error

    with pytest.raises(type(error)) as caught:
        await PythonTarget(call=app).send(CASE)
    assert caught.value is error


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"call": lambda: ""}, "`call` is given one argument"),
        ({"call": lambda text, user: ""}, "user"),
        ({"call": "app.py"}, "must be a function"),
        ({"call": shout, "setup": lambda: None}, "`setup`"),
        ({"call": shout, "takes": "cases"}, "Did you mean `case`"),
        ({"call": shout, "concurrency": 0}, "above 0"),
    ],
)
def test_a_wrong_setting_is_refused_before_any_call(keys, message):
    with pytest.raises(InputError, match=message):
        PythonTarget(**keys)
