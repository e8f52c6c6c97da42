"""Small judges whose mistakes are known, and the judge commands run in this process."""

import argparse
import json
from contextlib import redirect_stdout
from dataclasses import dataclass
from io import StringIO

from fissure._cli import judge
from fissure._files.tables import write_table
from fissure._types.rules import Verdict


@dataclass(eq=False)
class Reader:
    """Reads its members' scores from the reply, such as `0.2 0.9`, and gives their mean."""

    scale: float = 1.0

    async def judge(self, case, reply, rules):
        scores = [float(word) * self.scale for word in reply.text.split() if word[0].isdigit()]
        members = dict(zip(("sharp", "noisy"), scores, strict=False))
        return [Verdict(sum(scores) / len(scores), details={"members": members})] * len(rules)


def judge_command(*arguments):
    parser = argparse.ArgumentParser()
    judge.configure_judge(parser)
    return judge.judge_command(parser.parse_args([str(argument) for argument in arguments]))


def judge_json(*arguments, status=0):
    with redirect_stdout(StringIO()) as out:
        assert judge_command(*arguments, "--json") == status
    return json.loads(out.getvalue())


def table(path, header, rows):
    write_table(path, [dict(zip(header.split(), row, strict=True)) for row in rows])
    return path
