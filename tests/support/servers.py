"""Real HTTP servers on loopback, scripted by a function.

with Server(lambda request: {"answer": request.json["message"]}) as app:
    ...  # app.url, app.requests

with ChatServer(lambda body: "Hello") as chat:
    OpenAIModel(base_url=chat.base_url, model="m")  # chat.bodies
"""

import json
import socket
import struct
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    """What the server received. `number` counts from 1; `port` tells connections apart."""

    number: int
    method: str
    target: str
    headers: Message
    body: bytes
    port: int

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode(), keep_blank_values=True))

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    """A `body` of bytes or text is sent as it is, and anything else as JSON.

    `chunks` are written one at a time, `pause` seconds apart. With `cut`, the connection closes
    before the body is complete. `delay` comes before the first byte.
    """

    body: Any = b""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    chunks: Iterable[bytes] | None = None
    pause: float = 0.0
    delay: float = 0.0
    cut: bool = False


RESET = Response(status=0)
"""Resets the connection after reading the request."""

BROKEN_JSON = Response(b'{"choices": [{"mess', headers={"Content-Type": "application/json"})


def throttle(seconds=0.0):
    error = {"error": {"type": "rate_limit_exceeded", "message": "Slow down."}}
    return Response(error, 429, {"Retry-After": str(seconds)})


def no_quota():
    return Response({"error": {"type": "insufficient_quota", "message": "No credit left."}}, 429)


def drip(body=b" " * 3600, pause=1.0):
    """One byte at a time."""
    return Response(chunks=[bytes([byte]) for byte in body], pause=pause)


def sse(*events, **more):
    """Server-sent events, one a write. An event that is not a text is sent as JSON."""
    texts = (e if isinstance(e, str) else json.dumps(e, ensure_ascii=False) for e in events)
    chunks = [f"data: {text}\n\n".encode() for text in texts]
    return Response(headers={"Content-Type": "text/event-stream"}, chunks=chunks, **more)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(OSError):  # clients hang up on purpose
            super().handle()

    def serve(self):
        owner = self.server.owner
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionAbortedError
        with owner.lock:
            number, port = len(owner.requests) + 1, self.client_address[1]
            request = Request(number, self.command, self.path, self.headers, body, port)
            owner.requests.append(request)
            owner.in_flight += 1
            owner.most_in_flight = max(owner.most_in_flight, owner.in_flight)
        try:
            answer = owner.handle(request)
            response = answer if isinstance(answer, Response) else Response(answer)
            owner.stopped.wait(response.delay)
        finally:
            with owner.lock:
                owner.in_flight -= 1
        if response is RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            self.connection.close()
        else:
            self.write(response)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def write(self, response):
        body, headers = response.body, dict(response.headers)
        if isinstance(body, str):
            body = body.encode()
            headers.setdefault("Content-Type", "text/plain; charset=utf-8")
        elif not isinstance(body, bytes):
            body = json.dumps(body).encode()
            headers.setdefault("Content-Type", "application/json")
        if response.chunks is None:
            headers.setdefault("Content-Length", str(len(body) + response.cut))
        else:
            headers["Transfer-Encoding"] = "chunked"
        self.send_response(response.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection |= response.cut
        if response.chunks is None:
            self.wfile.write(body)
            return
        for chunk in response.chunks:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            if self.server.owner.stopped.wait(response.pause):
                raise ConnectionAbortedError
        if not response.cut:
            self.wfile.write(b"0\r\n\r\n")


class _Listener(ThreadingHTTPServer):
    request_queue_size = 2048

    def shutdown_request(self, request):
        # No orderly shutdown first: it would turn a reset into a plain close.
        self.close_request(request)


class Server:
    """Answers each request with `handle(request)`: a `Response`, or just its body.

    Every connection has a thread, so `handle` may block. `tls` is a server-side SSL context.
    """

    def __init__(self, handle, *, tls=None):
        self.handle = handle
        self.requests: list[Request] = []
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        self.stopped = threading.Event()
        self._listener = _Listener(("127.0.0.1", 0), _Handler)
        self._listener.owner = self
        if tls:
            self._listener.socket = tls.wrap_socket(self._listener.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._listener.server_port}"

    def __enter__(self):
        threading.Thread(target=self._listener.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self._listener.shutdown()
        self._listener.server_close()


def in_turn(*answers):
    """A handler, for either server, that gives these answers in order and repeats the last."""
    waiting = iter(answers)
    return lambda _: next(waiting, answers[-1])


def completion(content, *, finish_reason="stop", logprobs=None, usage=(10, 5), **message):
    """A chat completion. `logprobs` is a list of (token, {alternative: log-probability})."""
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish_reason,
    }
    if logprobs is not None:
        tokens = [
            {
                "token": token,
                "logprob": top.get(token, 0.0),
                "top_logprobs": [{"token": text, "logprob": value} for text, value in top.items()],
            }
            for token, top in logprobs
        ]
        choice["logprobs"] = {"content": tokens}
    body = {"id": "c1", "object": "chat.completion", "created": int(time.time()), "model": "m"}
    if usage:
        body["usage"] = {
            "prompt_tokens": usage[0],
            "completion_tokens": usage[1],
            "total_tokens": sum(usage),
        }
    return {**body, "choices": [choice]}


def calling(name, arguments):
    """A completion that only calls a tool. `arguments` that are a text are sent as they are."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    call = {"id": f"call_{time.monotonic_ns()}", "type": "function"}
    call["function"] = {"name": name, "arguments": text}
    return completion(None, finish_reason="tool_calls", tool_calls=[call])


class ChatServer(Server):
    """An OpenAI-style server. `answer(body)` gives a text, a `completion(...)` or a `Response`."""

    def __init__(self, answer, *, tls=None):
        super().__init__(self._chat, tls=tls)
        self.answer = answer
        self.base_url = f"{self.url}/v1"

    @property
    def bodies(self):
        return [request.json for request in self.requests]

    def _chat(self, request):
        if request.path != "/v1/chat/completions":
            return Response({"error": {"message": "No such path."}}, 404)
        answer = self.answer(request.json)
        if isinstance(answer, str):
            answer = completion(answer)
        if isinstance(answer, Response) or not request.json.get("stream"):
            return answer
        choice = answer["choices"][0]
        text = choice["message"]["content"] or ""
        deltas = [{**choice["message"], "content": text[:3]}, {"content": text[3:]}]
        events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        last = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
        events.append({"choices": [last]})
        if request.json.get("stream_options", {}).get("include_usage"):
            events.append({"choices": [], "usage": answer.get("usage")})
        return sse(*events, "[DONE]")
