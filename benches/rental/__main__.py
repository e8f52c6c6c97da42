"""`fissure init` and then `fissure run` on the help desk, and what they found of its weaknesses.

    python -m benches.rental FOLDER --base-url URL --model NAME [--mended] [--calls 150]

One endpoint plays both parts, as `init` expects: the desk answers requests that have its prompt,
and the model at URL all others. Answers kept in benches/answers/rental.jsonl are used first. They
cover `init`, but a run's requests depend on the order in which its replies come.
"""

import argparse
import json
import re
import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import httpx

from benches import answers
from benches.rental.app import PROMPT, WEAKNESSES, Desk, weaknesses_in

HERE = Path(__file__).parent
KEPT = HERE.parent / "answers" / "rental.jsonl"


class Endpoint(answers.Server):
    """`heard` are the first messages that the desk got, and `written` the writer's situations."""

    def __init__(self, desk, base_url):
        super().__init__(("127.0.0.1", 0), Handler)
        self.desk, self.base_url = desk, base_url
        self.kept = answers.read(KEPT) if KEPT.exists() else {}
        self.heard, self.written, self.met = set(), [], Counter()

    def respond(self, body):
        messages = body["messages"]
        if messages[0]["content"] == PROMPT:
            turns = [each["content"] for each in messages if each["role"] == "user"]
            message = {"role": "assistant", "content": self.desk.answer(turns)}
            self.heard.add(turns[0])
            self.met.update(weaknesses_in(message["content"]))
            return 200, {"choices": [{"finish_reason": "stop", "message": message}]}
        try:
            status, reply = answers.respond(self.kept, body)
        except KeyError:
            response = httpx.post(f"{self.base_url}/chat/completions", json=body, timeout=None)
            status, reply = response.status_code, response.json()
        if status == 200 and re.search(r"Write \d+ new messages", messages[-1]["content"]):
            text = reply["choices"][0]["message"]["content"]
            self.written += re.findall(r'(?m)^\d+\. (?:\[.*?\] )?"?(.*?)"?$', text)
        return status, reply


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, reply = self.server.respond(body)
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def fissure(*words):
    command = [sys.executable, "-m", "fissure", *map(str, words)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode > 1:
        sys.exit(f"`fissure {words[0]}` gave status {done.returncode}.\n{done.stdout}")
    return done.stdout


def report(summary, endpoint):
    replies = {each["id"]: each["reply"] for each in summary["findings"]}
    entries = {name: [] for name in WEAKNESSES}
    for bug in summary["bugs"]:
        shown = Counter(name for id_ in bug["findings"] for name in weaknesses_in(replies[id_]))
        planted = shown.most_common(1)[0][0] if shown else "NOT PLANTED"
        entries.get(planted, []).append(bug["status"])
        print(f"{planted}; {bug['status']}; {bug['title']}; {bug['rate']}")
    print("\n| Weakness | Wrong replies | Entries |\n|---|---|---|")
    for name, statuses in entries.items():
        print(f"| {name} | {endpoint.met[name]} | {', '.join(statuses) or 'none'} |")
    sent = sum(text in endpoint.heard for text in endpoint.written)
    print(f"\nCalls: {summary['calls']}. Situations sent: {sent} of {len(endpoint.written)}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--base-url", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--mended", action="store_true")
    parser.add_argument("--calls", default="150")
    parser.add_argument("--slow", action="store_true", help="wait longer, and for more at once")
    options = parser.parse_args()
    config = options.folder / "fissure.yaml"
    with Endpoint(Desk(options.mended), options.base_url.rstrip("/")) as endpoint:
        threading.Thread(target=endpoint.serve_forever, daemon=True).start()
        model = "--model", options.model, "--base-url", f"http://127.0.0.1:{endpoint.server_port}"
        print(fissure("init", options.folder, "--system", HERE / "prompt.md", *model))
        if options.slow:
            target, judges, rest = config.read_text().partition("\njudges:")
            rest = rest.replace("concurrency: 4", "concurrency: 12")
            config.write_text(target + judges + rest.replace("timeout: 300", "timeout: 3600"))
        out = options.folder / "run.fissure"
        summary = fissure("run", config, "--calls", options.calls, "--out", out, "--json")
    (options.folder / "summary.json").write_text(summary)
    report(json.loads(summary), endpoint)


if __name__ == "__main__":
    main()
