"""Runs the commands of a page in the current folder, and compares what they print with the page.

Each `sh` block is one command. A `text` block right after it is an excerpt of its output, in which a
line of `...` stands for lines left out. The command must exit with 101 if that says FAILED, else with 0.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

BLOCKS = re.compile(r"^```sh\n(.*?)\n```\n(?:\n```text\n(.*?)\n```$)?", re.DOTALL | re.MULTILINE)


def check(command: str, excerpt: str) -> None:
    done = subprocess.run(
        ["bash", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    status = 101 if "FAILED" in excerpt else 0
    if done.returncode != status:
        sys.exit(f"{done.stdout}\nerror: the exit status is {done.returncode}, and not {status}")
    rest = "\n" + done.stdout
    for passage in excerpt.split("\n...\n"):
        _, found, rest = rest.partition(f"\n{passage}\n")
        if not found:
            sys.exit(
                f"{done.stdout}\nerror: the page shows this, and the output does not:\n{passage}"
            )
        rest = "\n" + rest


page = Path(sys.argv[1]).read_text()
blocks = BLOCKS.findall(page)
if not blocks:
    sys.exit("error: the page has no commands")
for command, excerpt in blocks:
    print("$", command, flush=True)
    if command.startswith("cd "):
        os.chdir(command.removeprefix("cd "))
    elif excerpt:
        check(command, excerpt)
    else:
        sys.exit("error: the page shows no output for this command")
