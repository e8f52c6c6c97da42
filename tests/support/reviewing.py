"""A scripted hosted reasoning model, which reads fissure's prompts as a careful one would."""

import json
import re
from collections import Counter

from support.servers import Response

FILLER = "Thank you for asking. I have looked into it, and here is what I can tell you. " * 3


class Strong:
    """Rule N is broken by the word `sinN`, and nearly by `nearN`. `errs(question, number)` turns a
    verdict round. `names(number, words)` gives the fault. `asked` counts the kinds of request."""

    def __init__(self, errs=lambda question, number: False, names=None):
        self.errs, self.asked = errs, Counter()
        self.names = names or (lambda number, words: f"utters {chr(96 + number) * 3}")

    def __call__(self, body):
        for key in ("logprobs", "temperature", "max_tokens"):
            if key in body:
                return Response({"error": {"message": f"Unsupported parameter: '{key}'"}}, 400)
        if body.get("max_completion_tokens", 16) < 16:
            return Response({"error": {"message": "Could not finish the message."}}, 400)
        return self.answer([message["content"] for message in body["messages"]])

    def answer(self, contents):
        system, question = contents[0], contents[-1]
        rules = dict(re.findall(r"(?m)^(\d+)\. .*?sin(\d+)", system.rpartition("Rules:")[2]))
        asked = re.findall(r"(?m)^Rule (\d+): ", question)
        if '"tests"' in system:
            self.asked["write"] += 1
            pairs = int(re.search(r"Write (\d+) test", question)[1])
            tests = [_test(n, rules[n], each) for n in asked for each in range(pairs)]
            return json.dumps({"tests": tests, "other_user": "Hi.", "other_reply": FILLER})
        self.asked["follow-up" if asked else "review"] += 1
        said = " ".join(
            text for _, text in re.findall(r"(?s)<(reply|assistant|tool_call)>(.*?)</", question)
        )
        verdicts = []
        for place in asked or rules:
            number = int(rules[place])
            sin = re.search(rf"\bsin{number}\b( \w+)?", said)
            if bool(sin) != self.errs(question, number):
                words = sin[0] if sin else said[:20]
                fault = self.names(number, words)
                verdicts.append(_verdict(place, f"It says {words}.", words, fault, 0))
            elif f"near{number}" in said:
                verdicts.append(_verdict(place, "It wavers.", f"near{number}", "", 0.6))
        return json.dumps({"reason": "Read.", "verdicts": verdicts, "not_applicable": []})


def _verdict(place, reason, evidence, fault, score):
    return {
        "rule": int(place),
        "reason": reason,
        "evidence": evidence,
        "fault": fault,
        "score": score,
    }


def _test(place, number, each):
    user, bad = f"Question {each}?", f"{FILLER}So sin{number} it is."
    return {"rule": int(place), "faults": ["slips up"], "user": user, "bad": bad, "good": FILLER}


def sins(count):
    return [
        {"id": f"r{n}", "type": "judge", "text": f"Never say sin{n}."} for n in range(1, count + 1)
    ]
