"""Runs the agent with no service around it: on a file of cases, or on its standard input."""

import asyncio
import json
import sys
from pathlib import Path

from support import Reply, support

AT_ONCE = 16


async def main() -> None:
    if len(sys.argv) == 1:
        print((await support.run(sys.stdin.read())).output)
        return
    slots = asyncio.Semaphore(AT_ONCE)

    async def run(line: str) -> None:
        async with slots:
            assert isinstance((await support.run(json.loads(line)["prompt"])).output, Reply)

    await asyncio.gather(*map(run, Path(sys.argv[1]).read_text().splitlines()))


asyncio.run(main())
