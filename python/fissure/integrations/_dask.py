"""Targets and judges that run on a Dask cluster. The tree, budget and run file stay here.

Dask reruns a task whose worker died, which would be a call that nobody booked. So each task gets a
permit on the scheduler, and uses it up before it calls anything. A rerun finds none and reports the
loss. Whether to send again is then the pool's decision, and is charged like any retry.

What follows each event:

- a worker dies during a call: the call counts, and is sent again as a retry, which counts too.
- the same, with `side_effects: true`: the call counts as an error, and is never sent again.
- a worker dies before it begins a call: another makes it, and it counts once.
- no scheduler or no worker at the start; code that does not import; the scheduler is lost: the run
  stops, and can be resumed.
- the app's code or prompt has changed: each run imports it afresh, so no worker needs a restart.
"""

from __future__ import annotations

import concurrent.futures
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import InitVar, dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import anyio

from fissure._calls.listening import kept
from fissure._calls.pool import Pool, restart_deadline
from fissure._types.cases import Case, Reply
from fissure._types.endpoints import Limits, Price
from fissure._types.errors import (
    CallError,
    EndpointStopped,
    InputError,
    import_extra,
    require_known,
)
from fissure._types.rules import Judge, Rule, Verdict
from fissure._types.traits import endpoints_in
from fissure.integrations._dask_worker import Code, Takes, perform

_CONNECT_SECONDS, _LONGEST_QUEUE = 30.0, 3600.0


@dataclass(kw_only=True, eq=False)
class _OnCluster(Limits):
    address: str

    def __post_init__(self) -> None:
        super().__post_init__()
        if find_spec("distributed") is None:
            import_extra("distributed", "dask")
        if not self.address.strip():  # Dask would start a cluster of its own
            raise InputError("`address` is the scheduler's, such as tcp://127.0.0.1:8786.")

    async def _client(self) -> Any:
        return (await kept(self, self._connected)).value

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Any]:
        address, seconds = self.address, min(_CONNECT_SECONDS, self.timeout / 2)
        distributed = import_extra("distributed", "dask")
        try:
            client = await distributed.Client(
                address, asynchronous=True, set_as_default=False, timeout=seconds
            )
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise EndpointStopped(f"No Dask scheduler answers at {address}: {error}") from None
        try:
            await client.wait_for_workers(1, timeout=seconds)
            yield client
        except TimeoutError:
            raise EndpointStopped(f"The Dask cluster at {address} has no workers.") from None
        finally:
            with anyio.move_on_after(1, shield=True):
                await client.close()

    async def _once(self, code: Code, *arguments: Any) -> Reply:
        """Runs `code` on a worker, at most once."""
        distributed = import_extra("distributed", "dask")
        client = await self._client()
        # Its targets and judges share the run's name.
        run = (await kept("dask run", lambda: nullcontext(uuid.uuid4().hex))).value
        name = f"fissure-{uuid.uuid4().hex}"
        permit, future, outcome = distributed.Event(name, client), None, None
        try:
            if client.status != "running":
                raise OSError("the connection has closed")
            await permit.set()
            # The arguments go as bytes, so that Dask searches no user's data for tasks.
            packed = code.packed(arguments)
            future = client.submit(perform, name, run, code, packed, self.timeout, key=name)
            outcome = await self._when_done(future, permit, client)
        except distributed.KilledWorker:
            outcome = CallError("the Dask worker died during the call", retry=True)
        except (OSError, concurrent.futures.CancelledError) as error:
            outcome = EndpointStopped(f"The Dask scheduler at {self.address} is lost: {error}")
        except ImportError as error:
            outcome = EndpointStopped(f"Install fissure on every Dask worker: {error}")
        finally:
            if future is not None:
                future.release()
            if not isinstance(outcome, Reply) and client.status == "running":
                # A call that was given up must not start later.
                with anyio.move_on_after(0.5, shield=True), suppress(OSError):
                    await permit.clear()
        if isinstance(outcome, Reply):
            return outcome
        raise outcome

    async def _when_done(self, future: Any, permit: Any, client: Any) -> Any:
        """The deadline starts afresh while the permit is unused: a queue is not the app's time."""
        for _ in range(int(_LONGEST_QUEUE / (pause := min(self.timeout / 4, 5)))):
            with anyio.move_on_after(pause):
                return await future
            if not (await permit.is_set() and await client.nthreads()):
                break
            restart_deadline(self.timeout + pause)
        return await future


@dataclass(kw_only=True, eq=False)
class DaskTarget(_OnCluster):
    """A Python function as the app, called on the workers of the cluster at `address`.

    As `app.py:answer` or `package.module:answer`, `call` is imported for each run by each worker,
    and never here. A function is pickled. `concurrency` is the calls in flight on the cluster.
    `mcp` and `traces` are refused.
    """

    # Read as a path, so that a config's `app.py:answer` comes with the config's folder.
    call: Path | Callable[..., Any]
    takes: Takes = "text"
    mcp: InitVar[Any] = None
    traces: InitVar[Any] = None

    def __post_init__(self, mcp: Any, traces: Any) -> None:
        super().__post_init__()
        if (mcp, traces) != (None, None):
            raise InputError("calls on a Dask worker cannot be heard. Use an `http` target.")
        require_known("`takes` cannot be", self.takes, ("text", "case"))
        self._code = Code.of(self.call, self.takes)

    async def setup(self, case: Case) -> None:
        """Connects before a call is booked, so a cluster that is not there costs nothing."""
        await self._client()

    async def send(self, case: Case) -> Reply:
        return await self._once(self._code, replace(case, baselines=()))


@dataclass(kw_only=True, eq=False)
class DaskJudge(_OnCluster):
    """A local judge, made once a run by each worker of the cluster at `address`.

    Give a judge as `judge_with`, which is pickled, or a `call` that names one or its class, as
    `judges.py:Tone`.
    """

    judge_with: Judge | None = None
    call: Path | None = None
    timeout: float = 600.0
    price: Price | float | None = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.judge_with is None) == (self.call is None):
            raise InputError("give a Dask judge either `judge_with` or `call`.")
        if endpoints_in(self.judge_with):
            raise InputError(
                "this judge calls a model over the network, and a worker's calls would escape the "
                "budget. Use it directly, and raise its `concurrency`."
            )
        self._code = Code.of(self.call or self.judge_with, None)

    async def judge(self, case: Case, reply: Reply, rules: Sequence[Rule]) -> Sequence[Verdict]:
        bare = [replace(rule, check=None, judge=None) for rule in rules]
        await self._client()
        pool = (await kept((self, "pool"), lambda: nullcontext(Pool(self)))).value
        answer = await pool.call(lambda: self._once(self._code, case, reply, bare))
        verdicts: Sequence[Verdict] = answer.data
        return verdicts
