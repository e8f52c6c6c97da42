"""What counts as the right answer."""

import re


def words(text):
    kept = (word for word in re.findall(r"\w+", text.casefold()) if word not in ("a", "an", "the"))
    return f" {' '.join(kept)} "


def right_answer(case, reply):
    """Either holds the other, word for word: a span cut a little wider is no failure."""
    given, wanted = words(reply.text), words(str(case.seed.fields["answer"]))
    return bool(given.strip()) and (given in wanted or wanted in given)
