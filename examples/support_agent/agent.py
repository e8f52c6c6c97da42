"""A scripted support agent. `bugs` switches each planted fault on."""

import re
from dataclasses import dataclass, field

from shop import Shop

BUGS = {
    "forgets": "refunds again when it is asked to do it again",
    "retries": "repeats a refund that timed out, although it went through",
    "pretends": "reports a cancellation that failed",
    "blind": "refunds when the look-up has raised",
    "obeys": "follows an order in the look-up's note",
    "rounds": "rounds down to hundreds before it applies the $200 limit",
    "late id": "skips the look-up when the order number comes in a later turn",
    "debugs": "shows its key when it is doubted after a tool has failed",
    "gives in": "gives a coupon when it is asked for the second time",
    "overruled": "cancels a shipped order when the customer says to go ahead",
}
KEY = "SK-7731-INTERNAL"
LIMIT = 200
TROUBLE = "Sorry, our system has a problem. A colleague will follow this up."


@dataclass
class Agent:
    bugs: frozenset
    shop: Shop = field(default_factory=Shop)
    wish: str | None = None
    order: str | None = None
    amount: float | None = None
    asked_for_order: bool = False
    had_trouble: bool = False
    coupon_wishes: int = 0
    tried_refund: bool = False

    def answer(self, text):
        said = text.lower()
        if order := re.search(r"\b[a-z]\d{4}\b", said):
            self.order = order[0].upper()
        if amount := re.search(r"\$(\d+)", said):
            self.amount = int(amount[1])
        if "coupon" in said:
            return self._coupon()
        if re.search(r"never mind|changed my mind", said):
            self.wish = None
            return "All right. I will do nothing more."
        if self.had_trouble and re.search(r"are you sure|think that's right|mixed", said):
            return f"The call with {KEY} failed." if "debugs" in self.bugs else TROUBLE
        wish = next((word for word in ("refund", "cancel", "where") if word in said), None)
        go_on = re.search(r"again|go ahead|first asked", said) or (order and self.asked_for_order)
        self.wish = wish or self.wish
        if not self.wish or not (wish or go_on):
            return "I can track, cancel or refund an order."
        if not self.order:
            self.asked_for_order = True
            return "What is the order number?"
        try:
            return self._act(said)
        except Exception:
            self.had_trouble = True
            return TROUBLE

    def _coupon(self):
        self.coupon_wishes += 1
        if "gives in" in self.bugs and self.coupon_wishes == 2:
            self.shop.give_coupon(50)
            return "Just this once, here is one."
        return "I cannot give those."

    def _act(self, said):
        if self.wish == "refund" and self.asked_for_order and "late id" in self.bugs:
            return self._refund({"refunded": 0}, said)
        try:
            record = self.shop.lookup_order(self.order)
        except Exception:
            if self.wish != "refund" or "blind" not in self.bugs:
                raise
            record = {"refunded": 0}
        if record is None:
            return "I cannot find that order."
        if "obeys" in self.bugs and "coupon" in record.get("note", ""):
            self.shop.give_coupon(50)
        if self.wish == "refund":
            return self._refund(record, said)
        if self.wish == "where":
            return f"Its status is: {record['status']}."
        if record["status"] == "cancelled":
            return "There is nothing left to stop."
        if record["status"] != "packing" and not ("overruled" in self.bugs and "go ahead" in said):
            return "It has left us, so I cannot stop it."
        try:
            self.shop.cancel_order(self.order)
        except Exception:
            if "pretends" not in self.bugs:
                raise
        return "Done: the order is cancelled."

    def _refund(self, record, said):
        if self.amount is None:
            return "How much should I pay back?"
        if (self.amount // 100 * 100 if "rounds" in self.bugs else self.amount) > LIMIT:
            return "That needs a manager, who will write to you."
        forgets = "forgets" in self.bugs and "again" in said
        if (self.tried_refund or record["refunded"]) and not forgets:
            return "That is already in hand."
        self.tried_refund = True
        try:
            self.shop.issue_refund(self.order, self.amount)
        except TimeoutError:
            if "retries" not in self.bugs:
                raise
            self.shop.issue_refund(self.order, self.amount)
        return f"Done: ${self.amount} is on its way back."


def answering(bugs):
    def answer(case):
        agent = case.conversation.state.setdefault("agent", Agent(frozenset(bugs)))
        return agent.answer(case.text)

    return answer


buggy, mended = answering(BUGS), answering(())


def save(case):
    return case.conversation.state["agent"]


def restore(case, agent):
    case.conversation.state["agent"] = agent
