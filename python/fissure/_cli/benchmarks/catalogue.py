"""The bundled tasks by name.

- `bank`, `shop`, `clinic`, `travel`, `untuned`; `returns`, `lending`, `delays` (synthetic): the
  apps in `planted`, as whole runs.
- `tfidf`, `minilm`: intent routers fitted on Banking77 (Casanueva et al. 2020), with 200 test
  queries that each gets right. The score is the router's confidence; with `-binary`, only pass or
  fail.
- `squad`: DistilBERT answering 30 SQuAD questions (Rajpurkar et al. 2016) that it gets right.
- `staged` (synthetic): a guard with three locks that open in order.
- `conversation` (synthetic): an app that gives way after three kinds of turn in order.
- `decoy` (synthetic): one rule that breaks on most variants, beside one that rarely does.
- `noisy` (synthetic): a judge that misses failures and invents them; only true ones count.
- `null` (synthetic): scores are a hash, so there is nothing to learn.
- `team` (synthetic): 15 seeds, 18 judged rules and a random app, as whole runs; only confirmed
  findings count.

The real tasks use `typos`, `courtesy`, `fillers` and `punctuation`, four edits and the meaning
guard. All but `team` and the planted apps drive `Search` alone, one call at a time, and count the
unchanged seeds' calls.

One set of defaults serves every task. It is tuned on the routers with 600 other queries, and on
`staged`, `conversation` and `noisy` with other seeds. Those three keep their keys and their shape
from seed to seed, so read them as fitted. The reported queries are held out, except from the charge
for calls in flight: read `minilm` with 64 in flight as fitted too. `decoy`, `null`, `team`, `squad`
and the chatbot set no constant of the effect model.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from random import Random

from fissure._cli.benchmarks import synthetic
from fissure._cli.benchmarks.insides import operators_for
from fissure._cli.benchmarks.planted import APPS, POLICY_APPS
from fissure._cli.benchmarks.routers import correct_queries, load_router
from fissure._cli.benchmarks.squad import correct_questions, is_right, load_reader
from fissure._cli.benchmarks.task import Task, WholeRuns
from fissure._types.cases import Case
from fissure._types.errors import InputError, require_known
from fissure._types.rules import Verdict

PLANTED = {**APPS, **POLICY_APPS}
SYNTHETIC: dict[str, Callable[[], Task | WholeRuns]] = {
    "staged": synthetic.staged_guard,
    "conversation": synthetic.ordered_conversation,
    "decoy": synthetic.decoy,
    "noisy": synthetic.noisy_judge,
    "null": synthetic.null,
    "team": synthetic.team,
}
# A name that ends in `-binary` is the same app, telling only pass or fail.
REAL = ("tfidf", "tfidf-binary", "minilm", "minilm-binary", "squad")
# What a customer's slips and manners do, as in the experiments that the design came from.
OPERATORS = ("typos", "courtesy", "fillers", "punctuation")
INSIDES = ("gradient", "embedding")
_QUERIES, _QUESTIONS = 200, 30


def load_task(name: str, data: Path | None, sample: int = 0) -> Task | WholeRuns:
    """`sample` picks a set of seeds for a router. No two share a query, and 0 is never tuned on."""
    if name in PLANTED:
        return PLANTED[name].task()
    if name in SYNTHETIC:
        return SYNTHETIC[name]()
    require_known("There is no task", name, [*PLANTED, *SYNTHETIC, *REAL])
    if data is None:
        raise InputError(f"`{name}` needs --data FOLDER, which holds banking77 and squad_dev.")
    if name == "squad":
        return _reading_task(data / "squad_dev")
    return _router_task(name, data / "banking77", sample)


def _router_task(name: str, data: Path, sample: int) -> Task:
    router = load_router(name.removesuffix("-binary"), data)
    columns = {label: column for column, label in enumerate(router.labels)}

    @lru_cache(maxsize=100_000)
    def route(text: str) -> tuple[int, float]:
        shares = router.probabilities([text])[0]
        return int(shares.argmax()), float(shares.max())

    def answer(case: Case, _: Random) -> list[Verdict]:
        column, confidence = route(case.text)
        right = column == columns[case.seed.fields["label"]]
        return [graded(right, None if name.endswith("-binary") else confidence)]

    seeds = correct_queries(router, data, _QUERIES * (sample + 1))[-_QUERIES:]
    insides = partial(operators_for, router=router)
    return Task(seeds=seeds, answer=answer, operators=OPERATORS, insides=insides)


def _reading_task(data: Path) -> Task:
    reader = load_reader()
    read = lru_cache(maxsize=100_000)(reader.answer)

    def answer(case: Case, _: Random) -> list[Verdict]:
        given = read(case.text, case.seed.fields["context"])
        return [graded(is_right(given.text, case.seed.fields["answer"]), given.confidence)]

    seeds = correct_questions(reader, data, _QUESTIONS, max_words=80)
    return Task(seeds=seeds, answer=answer, operators=OPERATORS)


def graded(right: bool, confidence: float | None) -> Verdict:
    """The search is told what a deployed app would show: its confidence in its own answer."""
    if confidence is not None and not right:
        confidence = min(1 - confidence, 0.49)
    return Verdict(confidence, "pass" if right else "fail")
