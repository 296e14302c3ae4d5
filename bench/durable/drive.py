"""What the durable peers share: the flags and the pool of workers of bench/internal/drive."""

import argparse
import asyncio
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

SYSTEM = "You are a careful assistant. Use the tools you are given, then answer briefly."

parser = argparse.ArgumentParser()
parser.add_argument("-url", required=True, help="the mock's base URL")
parser.add_argument("-dir", required=True, type=Path, help="the folder of the store")
parser.add_argument("-runs", type=int, default=1, help="runs in all")
parser.add_argument("-concurrency", type=int, default=1, help="runs in flight")
parser.add_argument("-turns", type=int, default=1, help="tool calls in each run")
parser.add_argument("-delay", type=int, default=0, help="the model's latency, in milliseconds")
parser.add_argument("-resume", action="store_true", help="go on with the run of a killed driver, and print its answer")
flags = parser.parse_args()

STORE: Path = flags.dir / "store.db"
FIRST_RUN = "1"


async def work(run: Callable[[str, str], Awaitable[str]]) -> None:
    """Calls run with the ID and the prompt of each run, and exits at the first wrong answer."""
    jobs = iter(range(1, flags.runs + 1))
    want = f"done {flags.turns}"

    async def worker() -> None:
        for job in jobs:
            got = await run(str(job), f"Job {job}: turns={flags.turns} delay={flags.delay}")
            if got != want:
                sys.exit(f"run {job}: got {got!r}, want {want!r}")

    await asyncio.gather(*(worker() for _ in range(flags.concurrency)))
