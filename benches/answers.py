"""A large model's answers, kept in one file and served again, so that a benchmark repeats for free.

    python benches/answers.py keep FOLDER FILE    adds a file relay's answers to FILE
    python benches/answers.py serve FILE          prints a base URL on loopback

A relay's folder holds ID.request and ID.answer, where ID is a hash of the request. The file holds
no requests. Where an answer repeats a stretch of its request, which may be someone else's data, the
file has only that stretch's place. A benchmark uses `with served(FILE) as base_url`.
"""

import argparse
import json
import sys
import threading
from contextlib import contextmanager
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HASHED = ("messages", "tools", "response_format", "seed")
LONG_QUOTATION = 32
# Like a hosted reasoning model, the relay refused a smaller cap.
LEAST_ROOM = 16


def quotable(request):
    """As JSON and as plain text, since an answer may quote with escapes or without."""
    contents = (str(message.get("content")) for message in json.loads(request)["messages"])
    return "\n".join([request, *contents])


def with_places(answer, source):
    """The answer in pieces: its own words, and the [start, end] of what it quotes from `source`."""
    pieces, own, at = [], 0, 0
    while at + LONG_QUOTATION <= len(answer):
        end = at + LONG_QUOTATION
        if answer[at:end] not in source:
            at += 1
            continue
        while end < len(answer) and answer[at : end + 1] in source:
            end += 1
        start = source.index(answer[at:end])
        pieces += [answer[own:at], [start, start + end - at]]
        own = at = end
    return [piece for piece in [*pieces, answer[own:]] if piece]


def read(path):
    return dict(map(json.loads, path.read_text(encoding="utf-8").split("\n")[:-1]))


def keep(folder, path):
    answers = read(path) if path.exists() else {}
    for file in folder.glob("*.answer"):
        if (request := file.with_suffix(".request")).exists():
            source = quotable(request.read_text(encoding="utf-8"))
            answers[file.stem] = with_places(file.read_text(encoding="utf-8").strip(), source)
    lines = (f"{json.dumps(pair, ensure_ascii=False)}\n" for pair in sorted(answers.items()))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(lines), encoding="utf-8")
    return len(answers)


def respond(answers, body):
    """The status and the body. Raises `KeyError` for a request that has no kept answer."""
    if (body.get("max_completion_tokens") or body.get("max_tokens") or LEAST_ROOM) < LEAST_ROOM:
        return 400, {"error": {"message": "Could not finish the message: max_tokens was reached."}}
    request = json.dumps({key: body[key] for key in HASHED if key in body}, ensure_ascii=False)
    pieces, source = answers[sha256(request.encode()).hexdigest()[:10]], quotable(request)
    text = "".join(each if isinstance(each, str) else source[slice(*each)] for each in pieces)
    message, finish = {"role": "assistant", "content": text}, "stop"
    if text.startswith('{"tool_calls"'):
        message, finish = {**message, "content": None, **json.loads(text)}, "tool_calls"
    usage = {"prompt_tokens": len(request) // 4, "completion_tokens": len(text) // 4}
    choice = {"index": 0, "finish_reason": finish, "message": message}
    return 200, {"choices": [choice], "usage": usage}


class Server(ThreadingHTTPServer):
    request_queue_size = 512


@contextmanager
def served(path):
    """The base URL. A request with no kept answer gets a 404, and spoils the whole benchmark."""
    answers, missing = read(Path(path)), []
    advice = "A prompt or an input has changed since, so ask a model again."

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            try:
                status, reply = respond(answers, body)
            except KeyError as name:
                missing.append(name)
                message = f"{path} has no answer to the request {name}. {advice}"
                status, reply = 404, {"error": {"message": message}}
            data = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
    if missing:
        raise LookupError(f"{path} has no answer to {len(missing)} of the requests. {advice}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    commands = parser.add_subparsers(dest="command", required=True)
    keeping, serving = commands.add_parser("keep"), commands.add_parser("serve")
    keeping.add_argument("folder", type=Path)
    keeping.add_argument("file", type=Path)
    serving.add_argument("file", type=Path)
    options = parser.parse_args()
    if options.command == "keep":
        print(f"{options.file} holds {keep(options.folder, options.file)} answers.")
        sys.exit()
    with served(options.file) as base_url:
        print(base_url, flush=True)
        threading.Event().wait()
