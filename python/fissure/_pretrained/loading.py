"""Loading a Hugging Face model, and running it so that the run counts the work."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from fissure._calls.pool import Pool
from fissure._calls.threads import call_function
from fissure._types.cases import Reply, Usage
from fissure._types.endpoints import Limits
from fissure._types.errors import InputError, import_extra

T = TypeVar("T")


def pretrained(kind: str, name: str, extra: str, **options: Any) -> Any:
    """A config, tokenizer or model, by its class in `transformers`, and with no progress bar."""
    import_extra("torch", extra)
    transformers = import_extra("transformers", extra)
    logging = transformers.utils.logging
    had_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        return getattr(transformers, kind).from_pretrained(name, **options)
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"The model `{name}` does not load: {error}\nGive a Hugging Face name or a folder."
        ) from error
    finally:
        if had_bars:
            logging.enable_progress_bar()


def ready_model(kind: str, name: str, extra: str) -> Any:
    """In float32, and on the GPU if there is one."""
    model = pretrained(kind, name, extra, dtype="float32").eval()
    return model.to("cuda" if import_extra("torch", extra).cuda.is_available() else "cpu")


def batches(sizes: Mapping[T, int], tokens: int) -> Iterator[list[T]]:
    """Each of up to so many tokens. Items of like size go together, to spend little on padding."""
    waiting = sorted(sizes, key=lambda item: -sizes[item])
    while waiting:
        count = max(1, tokens // sizes[waiting[0]])
        yield waiting[:count]
        del waiting[:count]


def encodable(text: str) -> str:
    """Tokenizers reject half a surrogate pair."""
    return text.encode(errors="replace").decode()


class LocalCalls:
    """One call at a time, off the event loop. Each is charged as a call of no tokens or dollars."""

    def __init__(self) -> None:
        self._pool = Pool(Limits(concurrency=1, timeout=3600, retries=0, price=0))

    async def call(self, work: Callable[[], T]) -> T:
        results: list[T] = []

        async def attempt() -> Reply:
            results.append(await call_function(work))
            return Reply(usage=Usage())

        await self._pool.call(attempt)
        return results[0]
