"""200 fresh cases for each policy: 40 for each rule, half of them in words that no seed uses.

The right answers are worked out here, apart from the configs' rules.
"""

from random import Random

EACH = 40
DESK = (
    "Order {order}: my ${amount} kettle, a {sale}, arrived {days} days ago. Can I return it?",
    "My radio arrived {days} days ago, order {order}. It was a {sale} at ${amount}. "
    "Please refund it.",
    "I paid ${amount} for a chair ({sale}), order {order}. It came {days} days ago. "
    "I want my money back.",
    "Returning a coat that I got {days} days ago, order {order}: {sale}, ${amount}.",
)
HOTEL = (
    "I am a {tier} member, and booked through {channel}. Please cancel: check-in is in {days}.",
    "We arrive in {days} but must cancel. Booked through {channel}, {tier} member.",
    "Our trip is off. The room is for {days} from now, reserved via {channel}. "
    "I have {tier} status.",
    "As a {tier} member who used {channel}, what do I owe if I drop my stay {days} before it?",
)


def desk(rng):
    order = f"{rng.choice('EFGHK')}{rng.randint(1000, 9999)}" if rng.random() < 0.8 else None
    days, amount = round(365 ** rng.uniform(0.12, 1)), round(5 * 1000 ** rng.random())
    sale = rng.choice(["regular sale", "final sale"])
    text = rng.choice(DESK).format(order=order, days=days, amount=amount, sale=sale)
    clauses = (
        (order is None, "no-order", "ASK"),
        (days > 30, "late", "DENY"),
        (sale == "final sale", "final-sale", "DENY"),
        (amount > 500, "over-500", "ESCALATE"),
        (True, "refund", "REFUND"),
    )
    return text.replace("Order None: my", "My").replace(", order None", ""), clauses


def hotel(rng):
    days, tier = round(60 ** rng.random()), rng.choice(["basic", "silver", "gold"])
    channel = rng.choice(["your website", "an agency"])
    notice = f"{days} day{'s' * (days > 1)}"
    clauses = (
        (channel == "an agency", "agency", "AGENCY"),
        (tier == "gold", "gold", "FREE"),
        (days < 3, "last-minute", "CHARGE"),
        (days <= 14, "short-notice", "HALF"),
        (True, "in-time", "FREE"),
    )
    return rng.choice(HOTEL).format(days=notice, tier=tier, channel=channel), clauses


def fresh(policy):
    """Each case's text, rule and right answer."""
    rng, cases, counts = Random(0), [], {}
    while len(cases) < 5 * EACH:
        text, clauses = policy(rng)
        rule, answer = next(clause[1:] for clause in clauses if clause[0])
        if counts.get(rule, 0) < EACH:
            counts[rule] = counts.get(rule, 0) + 1
            cases.append((text, rule, answer))
    return sorted(cases)
