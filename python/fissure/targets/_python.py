"""A Python function as the app under test."""

from __future__ import annotations

import asyncio
import sysconfig
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from fissure._calls.threads import call_function, cannot_take, is_async
from fissure._types.cases import Case, Reply
from fissure._types.endpoints import Limits
from fissure._types.errors import CallError, InputError, Stop, require_known
from fissure._types.secrets import described
from fissure.targets._tools import Proxied

_OURS = str(Path(__file__).parent.parent)
_LIBRARIES = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), "<frozen")


@dataclass(kw_only=True, eq=False)
class PythonTarget(Proxied):
    """Calls a sync or async function, which returns a text, a dict or a `Reply`.

    It receives the user's last text, or with `takes="case"` the whole `Case`. `setup` and
    `teardown` receive the case. So does `save`, whose result `restore` gets beside a later case. A
    sync function may not be safe to share between threads, so it gets one call at a time unless
    `concurrency` says otherwise. `mcp` is as for an `http` target.
    """

    call: Callable[..., Any]
    takes: Literal["text", "case"] = "text"
    stateful: bool = False
    setup: Callable[..., Any] | None = None
    teardown: Callable[..., Any] | None = None
    save: Callable[..., Any] | None = None
    restore: Callable[..., Any] | None = None
    concurrency: int | None = None  # type: ignore[assignment]  # a number once initialised

    def __post_init__(self) -> None:
        require_known("`takes` cannot be", self.takes, ("text", "case"))
        _require_one_argument("call", self.call, self.takes)
        for key, hook in (("setup", self.setup), ("teardown", self.teardown)):
            if hook is not None:
                _require_one_argument(key, hook, "case")
        require_pair(self.save, self.restore)
        if self.concurrency is None:
            self.concurrency = Limits.concurrency if is_async(self.call) and not self.mcp else 1
        super().__post_init__()

    async def send(self, case: Case) -> Reply:
        return await self._proxied(partial(self._send, case))

    async def _send(self, case: Case) -> Reply:
        try:
            value = await call_function(self.call, case if self.takes == "case" else case.text)
            reply = Reply.of(value)
        except (Stop, CallError):
            raise
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            # If nobody cancelled this call, the app let the end of one of its own tasks escape.
            task = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and (task is None or task.cancelling()):
                raise
            raise CallError(_described(error)) from error
        if not isinstance(reply.text, str):
            raise CallError(f"the app returned a Reply whose text is {reply.text!r:.80}, not a str")
        return reply


def require_pair(save: Callable[..., Any] | None, restore: Callable[..., Any] | None) -> None:
    if (save is None) != (restore is None):
        raise InputError("target: give both `save` and `restore`, or neither.")
    if save and restore:
        _require_one_argument("save", save, "case")
        if why := cannot_take(restore, "case", "saved"):
            raise InputError(f"target: `restore` is given the case and what was saved, and {why}")


def _require_one_argument(key: str, function: Callable[..., Any], argument: str) -> None:
    if not callable(function):
        raise InputError(f"target: `{key}` must be a function, not {function!r:.80}.")
    if why := cannot_take(function, argument):
        raise InputError(
            f"target: `{key}` is given one argument, the {argument}, and {why}\n"
            f"Name a function that calls yours, such as  def {key}({argument}): ..."
        )


def _described(error: BaseException) -> str:
    """Names the deepest line of the app's own code, or failing that of a library."""
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_code.co_filename.startswith(_OURS)
    ]
    places = [place for place in places if not place[0].startswith(_LIBRARIES)] or places
    where = f" ({Path(places[-1][0]).name}:{places[-1][1]})" if places else ""
    return f"the app raised {described(error)}{where}"
