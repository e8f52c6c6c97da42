"""What a failing status means for the run: try again, give this call up, or stop."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime

from fissure._calls.meter import current_meter, current_role
from fissure._types.errors import CallError, EndpointStopped, InputError
from fissure._types.secrets import excerpt

_BILLING = re.compile(
    r"insufficient_quota|credit_balance_exhausted|_spend_limit_exceeded|billing_hard_limit"
    r"|credit balance is too low|exceeded your current quota, please check your plan"
)


class StatusError(CallError):
    """A failing status, with the body that came with it."""

    refused = True
    status = 0
    body = ""


def failure(status: int, headers: Mapping[str, str], body: str) -> StatusError | EndpointStopped:
    """The error to raise. `headers` must answer to lower-case names."""
    said = f"HTTP {status}: {excerpt(body)}"
    role = current_role.get() if current_meter.get() else "endpoint"
    if status == 402 or (status in (400, 403, 429) and _BILLING.search(body)):
        return EndpointStopped(f"The {role}'s account is out of credit. {said}")
    if status in (401, 403, 407):
        hint = ""
        if status == 403 and role in ("target", "endpoint"):
            hint = "\nIf this is a guardrail's reply, set  guardrail_statuses: [403]"
        return EndpointStopped(f"The {role} refuses these credentials. {said}{hint}")
    if 300 <= status < 400:
        location = excerpt(headers.get("location", "").partition("?")[0])
        said = f"HTTP {status}: a redirect to {location}, which is not followed"
    retry = status in (408, 409, 425, 429) or (status >= 500 and status not in (501, 505))
    wait = _retry_after(headers) if retry else None
    error = StatusError(
        said,
        retry=retry,
        retry_after=wait,
        throttled=status in (429, 529) or (status == 503 and wait is not None),
        # A gateway's 5xx or timeout says nothing of what the app behind it did.
        acted=not 400 <= status < 500 or status in (408, 409),
    )
    error.status, error.body = status, body
    return error


def check_guardrail_statuses(statuses: Sequence[int]) -> None:
    for status in statuses:
        if not isinstance(status, int) or not 300 <= status < 600:
            raise InputError(f"`guardrail_statuses` lists statuses from 300 to 599, not {status}.")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(ValueError):
            if math.isfinite(wait := float(headers.get(name, "")) * unit) and wait >= 0:
                return wait
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())
    return None
