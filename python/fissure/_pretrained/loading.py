"""Loading a Hugging Face model by name or from a folder."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fissure._types.errors import InputError, import_extra


@contextmanager
def loading(name: str, extra: str) -> Iterator[Any]:
    """Gives `transformers`, without its progress bars, and turns a failure into `InputError`."""
    import_extra("torch", extra)
    transformers = import_extra("transformers", extra)
    logging = transformers.utils.logging
    had_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield transformers
    except InputError:
        raise
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"The model `{name}` does not load: {error}\nGive a Hugging Face name or a folder."
        ) from error
    finally:
        if had_bars:
            logging.enable_progress_bar()


def on_best_device(model: Any) -> Any:
    return model.eval().to("cuda" if import_extra("torch", "local").cuda.is_available() else "cpu")


def encodable(text: str) -> str:
    """Tokenizers reject half a surrogate pair."""
    return text.encode(errors="replace").decode()
