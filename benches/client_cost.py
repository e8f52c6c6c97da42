"""The client's CPU time for each case, beside Inspect AI's, and the time to start.

    python benches/client_cost.py [--rounds 3] [--skip inspect litellm]

A chat server in its own process answers after 200 ms, and each reply gets one string check.
Every measurement is a new process that does a small run to warm up, then two timed runs of
different sizes. The difference between those leaves out imports, set-up and opening connections.
fissure's figure includes its search and its run file.
"""

import argparse
import asyncio
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LATENCY = 0.2
SEEDS = 100
# In flight: the two sizes. The smaller must fill every connection, after the unchanged seeds.
SIZES = {16: (300, 1100), 256: (600, 2600), 1000: (1500, 4500)}
INSPECT_SIZES = (256, 768)
QUESTION = "Could you tell me why the card payment for order {} has still not gone through?"
BODY = json.dumps(
    {
        "id": "c",
        "object": "chat.completion",
        "created": 0,
        "model": "m",
        "choices": [
            {
                "index": 0,
                "finish_reason": "stop",
                "message": {"role": "assistant", "content": "Your payment is on its way."},
            }
        ],
        "usage": {"prompt_tokens": 20, "completion_tokens": 7, "total_tokens": 27},
    }
).encode()
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"


async def serve():
    async def talk(reader, writer):
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
                await asyncio.sleep(LATENCY)
                writer.write(HEAD % len(BODY) + BODY)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    server = await asyncio.start_server(talk, "127.0.0.1", 0, backlog=4096)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


def run_fissure(url, width, cases, folder):
    import fissure

    result = fissure.run(
        target={"type": "openai", "base_url": url, "model": "m", "concurrency": width},
        seeds=[QUESTION.format(n) for n in range(min(SEEDS, cases))],
        rules=[{"type": "contains", "value": "payment"}],
        budget=cases,
        out=Path(folder) / f"{cases}.fissure",
    )
    assert result.outcomes["pass"] == cases, result.outcomes


def run_inspect(url, width, cases, folder):
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import includes

    samples = [Sample(input=QUESTION.format(n), target="payment") for n in range(cases)]
    (log,) = inspect_ai.eval(
        inspect_ai.Task(dataset=samples, scorer=includes()),
        model="openai-api/local/m",
        model_base_url=url,
        model_args={"api_key": "none"},
        max_connections=width,
        log_dir=folder,
        display="none",
    )
    assert log.results.completed_samples == cases, log.error
    assert log.results.scores[0].metrics["accuracy"].value == 1


def client(tool, url, width, small, large):
    """Prints the CPU seconds for each further case."""
    run = {"fissure": run_fissure, "inspect": run_inspect}[tool]
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        for cases in (8, int(small), int(large)):
            started = time.process_time()
            run(url, int(width), cases, folder)
            seconds.append(time.process_time() - started)
    print((seconds[2] - seconds[1]) / (int(large) - int(small)))


def per_case(tool, url, width, sizes):
    command = [sys.executable, __file__, "client", tool, url, *map(str, (width, *sizes))]
    return float(subprocess.check_output(command, text=True).split()[-1]) * 1000


def start_up(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=3, help="the median of this many is shown")
    parser.add_argument("--skip", nargs="*", default=[], choices=["inspect", "litellm"])
    args = parser.parse_args()
    from fissure._core import DEBUG

    if DEBUG:
        sys.exit("This is a debug build of fissure. Build it with --release.")
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(4096, hard) if hard > 0 else 4096, hard))
    os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="true", LITELLM_OFFLINE_MODE="true")
    os.environ.update(LITELLM_MODE="PRODUCTION", NO_PROXY="127.0.0.1")

    server = subprocess.Popen([sys.executable, __file__, "server"], stdout=subprocess.PIPE)
    try:
        url = server.stdout.readline().decode().strip()
        plan = {
            f"fissure, {width} in flight": (per_case, "fissure", url, width, sizes)
            for width, sizes in SIZES.items()
        }
        plan["fissure --help"] = (start_up, "-m", "fissure", "--help")
        if "inspect" not in args.skip:
            plan["Inspect AI, 256 in flight"] = (per_case, "inspect", url, 256, INSPECT_SIZES)
        if "litellm" not in args.skip:
            plan["import litellm"] = (start_up, "-c", "import litellm")
        taken = {name: [] for name in plan}
        for _ in range(args.rounds):
            for name, (measure, *arguments) in plan.items():
                taken[name].append(measure(*arguments))
                print(f"{name}: {taken[name][-1]:.2f} ms", file=sys.stderr, flush=True)
    finally:
        server.terminate()
        server.wait()

    median = {name: statistics.median(values) for name, values in taken.items()}
    print("| Measure | CPU ms |\n|---|---|")
    for name, value in median.items():
        print(f"| {name} | {value:.2f} |")
    print()
    for ours, theirs, goal in (
        ("fissure, 256 in flight", "Inspect AI, 256 in flight", 0.1),
        ("fissure, 1000 in flight", "fissure, 16 in flight", 1.5),
        ("fissure --help", "import litellm", 1 / 3),
    ):
        if theirs in median:
            print(f"{ours} / {theirs}: {median[ours] / median[theirs]:.3f} (goal: {goal:.2g})")


if __name__ == "__main__":
    if sys.argv[1:2] == ["server"]:
        asyncio.run(serve())
    elif sys.argv[1:2] == ["client"]:
        client(*sys.argv[2:])
    else:
        main()
