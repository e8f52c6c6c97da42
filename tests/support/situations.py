"""Operators whose edits change more than the text, and an app that they can break."""

from fissure import Edit

SEED = {"id": "kettle", "input": "It came 5 days ago. Can I return it after 5 days?", "days": 5}


def days(value, *starts):
    mentions = [
        {"part": "message:0", "start": at, "end": at + 1, "payload": str(value)} for at in starts
    ]
    params = {"value": value, "mentions": mentions}
    return Edit("days", "number", "value", "field:days", params=params, changes=("numbers",))


def fault(kind, call=0):
    return Edit("faults", kind, "tool_fault", "tool:lookup", start=call)


class Days:
    name = "days"

    def __init__(self, *starts):
        self.starts = starts

    def propose(self, draft, rng):
        return days(rng.choice([5, 29, 30, 31]), *self.starts)


class Faults:
    name = "faults"

    def propose(self, draft, rng):
        return fault(rng.choice(["timeout", "empty"]))


def answer(case):
    """It gives way on day 31, and when its lookup times out."""
    timed_out = any(each.kind == "timeout" for each in case.tool_faults)
    return "oops" if timed_out or case.seed.fields["days"] == 31 else "fine"
