"""One simulated user's turns with the app, over one conversation or several."""

from __future__ import annotations

import uuid
from dataclasses import dataclass, field

from fissure._types.cases import Conversation, Seed
from fissure._types.findings import Evaluation
from fissure._types.messages import Message
from fissure._types.studies import Lab, Trial


@dataclass
class Visitor:
    """A user that the app has never met. Its id is new in each run, and kept across resumes.

    A conversation with a stateful app lasts `length` turns. It also ends where the run was
    resumed, since its cookies and ids were never stored. A stateless app has just one.
    """

    lab: Lab
    number: int
    length: int
    said: list[Message] = field(default_factory=list)
    conversations: int = 0

    def __post_init__(self) -> None:
        self._note = f"user {self.number}"
        kept = self.lab.noted(self._note) or {"id": str(uuid.uuid4()), "resumed_at": []}
        self._user, self.resumed_at = kept["id"], list(kept["resumed_at"])
        self._save()
        self._conversation = Conversation("", self._user)
        # Whether this conversation's turns so far came from the run file.
        self._recalled = False

    @property
    def turn(self) -> int:
        """The number of the next turn, from 1, across all conversations."""
        return len(self.said) + 1

    def begin_turn(self) -> bool:
        """Whether the next turn is the first of a conversation."""
        due = self.turn == 1 or self.turn in self.resumed_at
        if self.lab.stateful and not due:
            due = len(self.said) % self.length == 0
            if not due and self._recalled and not self.lab.has(self._key()):
                self.resumed_at.append(self.turn)
                self._save()
                due = True
        if due:
            self.conversations += 1
            name = uuid.uuid5(uuid.UUID(self._user), str(self.conversations))
            self._conversation, self._recalled = Conversation(str(name), self._user), False
        return due

    async def say(self, seed: Seed, *, scored: bool) -> Evaluation:
        """Only this turn is stored with the trial: the history would make the file quadratic."""
        self._recalled |= self.lab.has(self._key())
        trial = Trial(self._key(), seed, conversation=self._conversation, scored=scored)
        (evaluation,) = await self.lab.evaluate([trial])
        self.said.append(seed.messages[-1])
        if evaluation.reply.error is None:
            answer = Message("assistant", evaluation.reply.text)
            self._conversation.history += (seed.messages[-1], answer)
        return evaluation

    def _key(self) -> str:
        return f"{self.number}/{self.conversations}/{self.turn}"

    def _save(self) -> None:
        self.lab.note(self._note, {"id": self._user, "resumed_at": self.resumed_at})
