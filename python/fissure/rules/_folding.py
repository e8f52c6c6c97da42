"""Its names now live in `_types/folding.py`."""

from fissure._types.folding import UNSPACED, count_words, fold, plain_words

__all__ = ["UNSPACED", "count_words", "fold", "plain_words"]
