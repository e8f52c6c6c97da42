"""MCP servers that start at once and misbehave on request, and an agent's way to call one.

As a program, this file is a server over stdio. It notes its process id, and its child's, in `pids`.
`over_http` is the same server for a `Server`. An order's id says how the server is to fail.
"""

import json
import os
import socket
import subprocess
import sys
import time

TOOLS = ["lookup_order", "issue_refund", "shop.env"]


def result_of(name, arguments):
    order = arguments.get("order_id")
    if name == "shop.env":
        return {"content": [{"type": "text", "text": json.dumps([dict(os.environ), sys.argv])}]}
    if order == "DIE":
        sys.exit(f"no database at {os.environ.get('SHOP')}")
    if order == "HANG":
        time.sleep(600)
    while order == "ENDLESS":
        sys.stdout.write("x" * 2**20)
    text = {"HUGE": "x" * 2**24, "NONE": "No such order."}.get(order)
    if text:
        return {"content": [{"type": "text", "text": text}], "isError": order == "NONE"}
    data = {"id": order, "paid": 40} if name == "lookup_order" else {"result": "ok"}
    return {"content": [{"type": "text", "text": json.dumps(data)}], "structuredContent": data}


def answer(request):
    """In the protocol of 2025, with the tools on two pages."""
    method, params = request["method"], request.get("params", {})
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]
    if method == "initialize":
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
        result["serverInfo"] = {"name": "shop", "version": "1"}
    elif method == "tools/list":
        result = {"tools": tools[1:]} if params.get("cursor") else {"tools": tools[:1]}
        result |= {} if params.get("cursor") else {"nextCursor": "2"}
    elif method == "tools/call":
        result = result_of(params["name"], params["arguments"])
    else:
        return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "No."}}
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


def over_http(request):
    from support.servers import Response

    return answer(request.json) if "id" in request.json else Response(status=202)


def shop(folder, **more):
    return {"command": sys.executable, "args": ["-S", __file__], "cwd": str(folder), **more}


def survivors(folder):
    """Those of the processes that the server has noted which still run."""
    pids = (folder / "pids").read_text().split()
    listed = subprocess.run(["ps", "-o", "stat=,pid=", "-p", ",".join(pids)], capture_output=True)
    return [line for line in listed.stdout.splitlines() if not line.strip().startswith(b"Z")]


def call(port, name, **arguments):
    """The result of a call through the proxy, as an agent with no SDK would make it."""
    from http.client import HTTPConnection

    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    request["params"] = {"name": name, "arguments": arguments}
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/mcp", json.dumps(request), headers)
    response = json.load(connection.getresponse())
    connection.close()
    return response.get("result") or {"isError": True}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for_port(port, process):
    for _ in range(2400):
        assert process.poll() is None
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise TimeoutError


if __name__ == "__main__":
    child = subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    with open("pids", "a") as pids:  # noqa: PTH123
        print(os.getpid(), child.pid, file=pids)
    print("Starting the shop.", flush=True)
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            print(json.dumps(answer(message)), flush=True)
