"""Times a replay of examples/support-service beside two other ways to run its cases.

usage: compare.py EVALKIT [CASES]..

EVALKIT is a release build of the command. The cases are synthetic and the model is scripted: half
look an order up, and half go through the sub-agent. It reads /proc, so it needs Linux.
"""

import ctypes
import json
import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).parent
ROUNDS = 5
PR_SET_CHILD_SUBREAPER = 36


class Cost(NamedTuple):
    wall: float
    cpu: float
    own_mib: float


def case(number: int) -> dict[str, Any]:
    order = {"order_id": f"A-{number}"}
    if number % 2:
        expected = [{"name": "get_order", "arguments": order}]
        return {"id": number, "prompt": f"Where is order A-{number}?", "expected": expected}
    expected = [{"name": "ask_refunds"}, {"name": "issue_refund", "arguments": order}]
    return {"id": number, "prompt": f"Refund 61 dollars for A-{number}.", "expected": expected}


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: list[str]) -> Cost:
    """The CPU is that of every process that the command starts, and the memory only its own."""
    began, cpu, peak_kib = time.monotonic(), children_cpu(), 0
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak_kib = max([peak_kib, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
        time.sleep(0.02)
    wall = time.monotonic() - began
    assert process.returncode == 0, command
    # A service that was killed is collected here, which adds its CPU.
    time.sleep(0.2)
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    return Cost(wall, children_cpu() - cpu, peak_kib / 1024)


def compare(evalkit: str, count: int) -> None:
    Path("cases.jsonl").write_text("".join(json.dumps(case(at)) + "\n" for at in range(count)))
    run = [evalkit, "run", "cases.jsonl", "--safe-tools", "ask_refunds"]
    measure([*run, "--model", "openai-chat:scripted", "--rerecord", "--linger", "10ms"])
    ways = {
        "one process, instant mock": ["python", "direct.py", "cases.jsonl"],
        "replay, 1 copy": run,
        "replay, 2 copies": [*run, "--copies", "2"],
        "replay, 4 copies": [*run, "--copies", "4"],
    }
    # The ways take turns, so that a change in the machine's load falls on all alike.
    rounds = [[measure(command) for command in ways.values()] for _ in range(ROUNDS)]
    costs = {
        name: Cost(*map(statistics.median, zip(*runs, strict=True)))
        for name, runs in zip(ways, zip(*rounds, strict=True), strict=True)
    }
    if count <= 30 or "EVERY_WAY" in os.environ:
        per_case = [*run, "--url", "", "--", "python", "direct.py"]
        costs["replay, a process for each case"] = measure(per_case)
    first = next(iter(costs.values()))
    for name, (wall, cpu, own_mib) in costs.items():
        ratios = f"{wall / first.wall:5.2f}x wall {cpu / first.cpu:5.2f}x CPU"
        print(f"{count:5} {name:32} {wall:6.1f} s {cpu:6.1f} s CPU {ratios} {own_mib:4.0f} MiB")


def main() -> None:
    evalkit = str(Path(sys.argv[1]).resolve())
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    with tempfile.TemporaryDirectory() as folder:
        example = HERE / "../../examples/support-service"
        for file in [*example.glob("*.py"), example / "evalkit.toml", *HERE.glob("*.py")]:
            shutil.copy(file, folder)
        os.chdir(folder)
        with subprocess.Popen(["python", "mock.py"], stdout=subprocess.PIPE, text=True) as mock:
            try:
                assert mock.stdout
                url = f"http://127.0.0.1:{int(mock.stdout.readline())}"
                os.environ.update(ORDERS_URL=url, OPENAI_BASE_URL=f"{url}/v1", OPENAI_API_KEY="x")
                for count in sys.argv[2:] or ["30", "300"]:
                    compare(evalkit, int(count))
            finally:
                mock.kill()


main()
