"""Follows a page in the current folder as a reader would, and fails where the page is untrue.

Every fenced block must be one of these, so that nothing on the page goes unchecked:

- `sh` is one command, which runs with no shell.
- `text` is an excerpt of that command's output, in which a line of `...` stands for lines left out.
  The command must exit with 101 if the excerpt says FAILED, and otherwise with 0.
- `diff FILE` is an edit that the reader makes, so it is made here too.
- Any other `LANGUAGE FILE` is an excerpt of that file.
"""

import os
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(r"^```([^\n]*)\n(.*?)\n```$", re.DOTALL | re.MULTILINE)
# One change of a diff: the lines that find its place, and then those that it adds.
CHANGE = re.compile(r"(?:^[^+].*\n)*(?:^\+.*\n)*", re.MULTILINE)


def expect_excerpt(excerpt: str, whole: str, source: str) -> None:
    rest = f"\n{whole}"
    for passage in excerpt.split("\n...\n"):
        _, found, rest = rest.partition(f"\n{passage}\n")
        if not found:
            sys.exit(f"{whole}\nerror: the page shows this, and {source} does not:\n{passage}")
        rest = f"\n{rest}"


def run(command: str, excerpt: str) -> None:
    done = subprocess.run(
        shlex.split(command), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
    )
    status = 101 if "FAILED" in excerpt else 0
    if done.returncode != status:
        sys.exit(f"{done.stdout}\nerror: the exit status is {done.returncode}, and not {status}")
    expect_excerpt(excerpt, done.stdout, "the output")


def edit(file: Path, diff: str) -> None:
    text = "\n" + file.read_text(encoding="utf-8")
    for change in filter(None, CHANGE.findall(diff + "\n")):
        lines = change.splitlines(keepends=True)
        old = "\n" + "".join(line[1:] for line in lines if not line.startswith("+"))
        new = "\n" + "".join(line[1:] for line in lines if not line.startswith("-"))
        if text.count(old) != 1:
            sys.exit(f"error: {file} has these lines {text.count(old)} times, and not once:{old}")
        text = text.replace(old, new)
    file.write_text(text.removeprefix("\n"), encoding="utf-8")


def follow(page: str) -> None:
    blocks = [(fence.split(), body) for fence, body in BLOCK.findall(page)]
    if not any(fence == ["text"] for fence, _ in blocks):
        sys.exit("error: the page shows no output")
    while blocks:
        match blocks.pop(0):
            case ["sh"], command if command.startswith("cd "):
                os.chdir(command.removeprefix("cd "))
            case ["sh"], command if blocks and blocks[0][0] == ["text"]:
                print("$", command, flush=True)
                run(command, excerpt=blocks.pop(0)[1])
            case ["diff", name], diff:
                edit(Path(name), diff)
            case [_, name], excerpt:
                expect_excerpt(excerpt, Path(name).read_text(encoding="utf-8"), name)
            case _, body:
                sys.exit(f"error: this block names no file, and is no command with output:\n{body}")


# The page promises that it needs no model. This port refuses every connection, so an Ollama that
# happens to run on the machine cannot fill a gap in the recordings.
with socket.socket() as closed:
    closed.bind(("127.0.0.1", 0))
    os.environ["OLLAMA_HOST"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
    follow(Path(sys.argv[1]).read_text(encoding="utf-8"))
